#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(Gradcheck, PassesRightDerivativesInEveryMode) {
  const Tensor a = random_doubles({2, 3}).requires_grad_(), b = random_doubles({3}).requires_grad_();
  const auto function = [](TensorList x) { return x[0].matmul(x[1]).tanh(); };
  EXPECT_TRUE(
      autograd::gradcheck(function, {a, b}, {.batched_reverse = true, .forward = true, .batched_forward = true}));
}

TEST(Gradcheck, CatchesAWrongRuleAndRestoresTheInput) {
  const autograd::CustomFunction wrong(
      "Wrong", [](autograd::Context&, TensorList x) { return Tensors{x[0] * 2}; },
      [](autograd::Context&, TensorList grad) { return Tensors{grad[0] * 3}; });
  const Tensor x = leaf({1, 2});
  EXPECT_THROW(autograd::gradcheck([&](TensorList given) { return wrong(given); }, x), autograd::GradcheckError);
  EXPECT_EQ(numbers(x), (Numbers{1, 2}));
}

}  // namespace
}  // namespace pullback::test
