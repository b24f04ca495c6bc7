#include <gtest/gtest.h>

#include <cmath>

#include "pullback/pullback.h"

namespace pullback::nn {
namespace {

TEST(Rnn, ContinuesFromItsFinalState) {
  for (const Cell cell : {Cell::tanh, Cell::lstm, Cell::gru}) {
    const Rnn layer(cell, 3, 4, {.layers = 2});
    const Tensor input = randn({5, 2, 3});
    const RecurrentResult start = layer(input.narrow(0, 0, 2));
    EXPECT_TRUE(
        allclose(layer(input.narrow(0, 2, 3), start.state).output, layer(input).output.narrow(0, 2, 3), 1e-5, 1e-6));
  }
}

TEST(Rnn, NamesItsParametersAsPyTorchDoes) {
  const StateDict state = Rnn(Cell::lstm, 3, 4, {.layers = 2, .bidirectional = true}).state_dict();
  EXPECT_EQ(state.size(), 16);
  EXPECT_TRUE(state.at("weight_ih_l1_reverse").shape() == (Shape{16, 8}));
}

TEST(MultiheadAttention, CausalOutputsIgnoreLaterPositions) {
  const MultiheadAttention layer(8, 2);
  const Tensor x = randn({4, 1, 8}), head = x.narrow(0, 0, 2);
  EXPECT_TRUE(allclose(layer(x, x, x, {.causal = true}).output.narrow(0, 0, 2),
                       layer(head, head, head, {.causal = true}).output, 1e-5, 1e-6));
}

TEST(BatchNorm, SavesItsStatisticsButDoesNotTrainThem) {
  const BatchNorm trained(1);
  trained(tensor({1.0F, 3.0F}).view({2, 1}));
  EXPECT_EQ(trained.parameters().size(), 2);
  BatchNorm loaded(1);
  loaded.load_state_dict(trained.state_dict());
  EXPECT_FLOAT_EQ(loaded.running_mean.item<float>(), 0.2F);
  EXPECT_EQ(loaded.batches.item<int64_t>(), 1);
}

TEST(Norms, GiveUnitMeanSquares) {
  const Tensor input = 5 * randn({3, 4, 6});
  EXPECT_NEAR(square(RmsNorm({6})(input)).mean().item<double>(), 1, 1e-4);
  EXPECT_NEAR(square(GroupNorm(2, 4)(input)).mean().item<double>(), 1, 1e-4);
}

TEST(AdaptiveOptimizers, TakeTheFirstStepOfTheirRule) {
  const auto after_step = []<class Optimizer>(std::type_identity<Optimizer>) {
    const Tensor weight = zeros({1, 1}).requires_grad_();
    Optimizer optimizer(weight);
    (2 * weight).sum().backward();
    optimizer.step();
    return weight.item<double>();
  };
  EXPECT_NEAR(after_step(std::type_identity<optim::Rmsprop>()), -0.1, 1e-6);
  EXPECT_NEAR(after_step(std::type_identity<optim::Adadelta>()), -std::sqrt(1e-5), 1e-6);
  EXPECT_NEAR(after_step(std::type_identity<optim::Muon>()), -1e-3, 4e-4);
}

TEST(Rmsprop, RefusesToReadItsVelocityAsAMean) {
  optim::Rmsprop optimizer(Tensors{ones({2}).requires_grad_()}, {.momentum = 0.9});
  optimizer.options() = {.centered = true};
  EXPECT_THROW(optimizer.step(), ValueError);
}

}  // namespace
}  // namespace pullback::nn
