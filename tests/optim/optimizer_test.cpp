#include <gtest/gtest.h>

#include "pullback/pullback.h"
#include "support/error_message.h"

namespace pullback::optim {
namespace {

Tensor weight_of(double value) { return full({1}, value, {.dtype = DType::float64}).requires_grad_(); }

void descend_on_square(Optimizer& optimizer, const Tensor& weight, int steps) {
  for (int i = 0; i < steps; ++i) {
    optimizer.zero_grad();
    square(weight).backward();
    optimizer.step();
  }
}

TEST(Sgd, MomentumAddsUpPastGradients) {
  const Tensor weight = weight_of(1);
  Sgd optimizer(weight, {.lr = 0.1, .momentum = 0.5});
  descend_on_square(optimizer, weight, 2);
  EXPECT_DOUBLE_EQ(weight.item<double>(), 0.8 - 0.1 * (0.5 * 2 + 1.6));
}

TEST(AdamW, FirstStepIsTheRateAfterDecayInEachGroup) {
  const Tensor decayed = weight_of(2);
  const Tensor plain = weight_of(2);
  const Tensor unused = weight_of(2);
  AdamW optimizer({decayed, unused}, {.eps = 0, .weight_decay = 0.5});
  optimizer.add_group(plain, {.eps = 0, .weight_decay = 0});
  optimizer.set_lr(0.1);
  optimizer.options(1).lr *= 3;
  (7 * decayed - plain).backward();
  optimizer.step();
  EXPECT_NEAR(decayed.item<double>(), 2 * 0.95 - 0.1, 1e-12);
  EXPECT_NEAR(plain.item<double>(), 2 + 0.3, 1e-12);
  EXPECT_EQ(unused.item<double>(), 2);
  EXPECT_FALSE(optimizer.state_dict().contains("1.step"));
}

template <class Kind, class Options>
void expect_exact_resumption(const Options& options) {
  const Tensor weight = weight_of(1);
  Kind original(weight, options);
  descend_on_square(original, weight, 3);
  const Tensor twin = weight_of(weight.item<double>());
  Kind restored(twin, options);
  restored.load_state_dict(original.state_dict());
  descend_on_square(original, weight, 3);
  descend_on_square(restored, twin, 3);
  EXPECT_EQ(twin.item<double>(), weight.item<double>());
}

TEST(Optimizer, RestoredStateContinuesExactly) {
  expect_exact_resumption<AdamW>(AdamOptions{.lr = 0.1});
  expect_exact_resumption<Sgd>(SgdOptions{.lr = 0.1, .momentum = 0.9});
}

TEST(Optimizer, RefusesStateThatDoesNotFit) {
  AdamW optimizer(weight_of(1));
  const auto refuses = [&](const StateDict& state, std::string_view message) {
    return throws_with<ValueError>(message, [&] { optimizer.load_state_dict(state); });
  };
  EXPECT_TRUE(refuses({{"0.step", zeros({})}}, "0.exp_avg is missing"));
  EXPECT_TRUE(refuses({{"1.step", zeros({})}}, "no place for the tensor 1.step"));
  EXPECT_TRUE(optimizer.state_dict().empty());
}

TEST(Optimizer, RefusesRepeatedAndComputedTensors) {
  const Tensor weight = weight_of(1);
  EXPECT_TRUE(throws_with<ValueError>("twice", [&] { Sgd({weight, weight}); }));
  EXPECT_TRUE(throws_with<ValueError>("leaf", [&] { Sgd(weight * 2); }));
}

TEST(Optimizer, AGroupThatDoesNotExistIsAnIndexError) {
  Sgd optimizer(weight_of(1));
  EXPECT_THROW(optimizer.options(1), IndexError);
}

}  // namespace
}  // namespace pullback::optim
