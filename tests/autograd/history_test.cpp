#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(History, AWriteThroughOneViewReachesTheBaseAndItsOtherViews) {
  const Tensor x = leaf({1, 2, 3, 4}), scale = leaf({10});
  const Tensor base = x.clone();
  const Tensor row = base.view({2, 2})[0];
  base.view({2, 2}).t()[1] *= scale;
  (base.sum() + 100 * row.sum()).backward();
  EXPECT_EQ(numbers(x.grad()), (Numbers{101, 1010, 1, 10}));
  EXPECT_EQ(scale.grad().item<double>(), 206);
}

TEST(History, AnExpandedViewOfAWrittenBaseSumsItsGradient) {
  const Tensor x = leaf({1, 2});
  const Tensor base = zeros({2}, x.options());
  const Tensor repeated = base.expand({3, 2});
  base.copy_(x * x);
  repeated.sum().backward();
  EXPECT_EQ(numbers(x.grad()), (Numbers{6, 12}));
}

TEST(History, AWriteToASavedTensorOrALeafIsRefused) {
  const Tensor x = leaf({1, 2});
  const Tensor y = exp(x);
  y.detach()[0].zero_();
  EXPECT_TRUE(throws_with<Error>("modified by an inplace operation", [&] { y.sum().backward(); }));
  EXPECT_TRUE(throws_with<Error>("a view of a leaf", [&] { x[0] += 1; }));
}

TEST(SavedTensors, OnlyWhatAWantedGradientReadsIsKept) {
  const Tensor weight = random_doubles({2, 3});
  const Tensor hidden = random_doubles({50, 3}).requires_grad_() + 1;
  EXPECT_EQ(linear(hidden, weight).grad_fn()->saved_bytes(), 6 * sizeof(double));
}

TEST(Checkpoint, SavesNothingInsideAndGivesTheSameGradientWithDropout) {
  int runs = 0;
  const auto block = [&](TensorList in) {
    ++runs;
    return Tensors{tanh(dropout(in[0] * in[0]))};
  };
  const Tensor x = random_doubles({64}).requires_grad_();
  manual_seed(3);
  const Tensor expected = autograd::grad(block(x)[0].sum(), x)[0];
  manual_seed(3);
  const Tensor y = autograd::checkpoint(block, x)[0];
  EXPECT_EQ(y.grad_fn()->saved_bytes(), 0U);
  EXPECT_TRUE(near(autograd::grad(y.sum(), x)[0], expected));
  EXPECT_EQ(runs, 3);
}

TEST(ForwardMode, TangentsFlowThroughABackwardPass) {
  const Tensor x = leaf({0.5, 1});
  const autograd::DualLevel level;
  const Tensor dual = autograd::make_dual(x, tensor({1.0, -1.0}));
  const Tensor gradient = autograd::grad(exp(dual).sum(), dual)[0];
  EXPECT_TRUE(near(autograd::unpack_dual(gradient).tangent, exp(x) * tensor({1.0, -1.0})));
}

}  // namespace
}  // namespace pullback::test
