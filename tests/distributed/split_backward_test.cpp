#include <gtest/gtest.h>

#include "pullback/pullback.h"

namespace pullback::pipelining {
namespace {

TEST(SplitBackward, HalvesGiveTheClosedForm) {
  const Tensor x = randn({3, 4}).requires_grad_(), weight = randn({4, 2}).requires_grad_(), upstream = randn({3, 2});
  autograd::InputHalf half = StageOutputs(matmul(x, weight)).backward_input(upstream, x);
  EXPECT_TRUE(equal(half.grads[0], matmul(upstream, weight.t())));
  EXPECT_FALSE(weight.grad().defined());
  half.rest.run();
  EXPECT_TRUE(equal(weight.grad(), matmul(x.t(), upstream)));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_THROW(half.rest.run(), Error);
}

TEST(SplitBackward, TheInputHalfFreesWhatOnlyItNeeds) {
  const Tensor x = randn({256, 256}).requires_grad_(), weight = randn({256, 256}).requires_grad_();
  const size_t before = allocated_bytes(), matrix = size_t{256} * 256 * sizeof(float);
  const StageOutputs outputs(sin(sin(sin(matmul(x, weight)))).sum());
  EXPECT_EQ((allocated_bytes() - before) / matrix, 3);
  autograd::WeightHalf rest = outputs.backward_input({}, x).rest;
  EXPECT_EQ((allocated_bytes() - before) / matrix, 1);
  rest.run();
  weight.set_grad({});
  EXPECT_EQ((allocated_bytes() - before) / matrix, 0);
}

TEST(SplitBackward, ACheckpointHoldsNoActivationBetweenTheHalves) {
  const Tensor x = randn({256, 256}).requires_grad_(), weight = randn({256, 256}).requires_grad_();
  const size_t before = allocated_bytes(), matrix = size_t{256} * 256 * sizeof(float);
  const auto region = [&](TensorList in) { return Tensors{sin(matmul(sin(sin(in[0])), weight)).sum()}; };
  autograd::WeightHalf rest = StageOutputs(autograd::checkpoint(region, x)).backward_input({}, x).rest;
  EXPECT_EQ((allocated_bytes() - before) / matrix, 1) << "just the gradient that the product has received";
  rest.run();
  EXPECT_TRUE(weight.grad().defined());
}

TEST(Executor, RunsAVOnOneRank) {
  const Tensor first = randn({4}).requires_grad_(), second = randn({4}).requires_grad_();
  const auto scale = [&](TensorList, int microbatch) { return Tensors{first * (microbatch + 1)}; };
  const auto loss = [&](TensorList inputs, int) { return Tensors{(inputs[0] * second).sum()}; };
  Executor pipeline(make_schedule("zb-v", 1, 3), {{0, scale}, {1, loss}});
  EXPECT_EQ(pipeline.step().size(), 3);
  EXPECT_TRUE(all(isclose(first.grad(), 2 * second, 1e-5, 1e-6, false)).item<bool>());
  EXPECT_TRUE(all(isclose(second.grad(), 2 * first, 1e-5, 1e-6, false)).item<bool>());
  EXPECT_THROW(Executor(make_schedule("zb-v", 1, 3), {{0, scale}}), ValueError);
}

}  // namespace
}  // namespace pullback::pipelining
