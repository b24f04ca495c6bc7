// What a user of LibTorch types.
#include <array>
#include <span>

#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(Spellings, TensorsComeFromNestedListsAndSpans) {
  const Tensor matrix = tensor({{1.0F, 2.0F, 3.0F}, {4.0F, 5.0F, 6.0F}});
  EXPECT_TRUE(matrix.equal(arange(1.0, 7.0).view({2, 3})));
  EXPECT_EQ(tensor({{{1, 2}}, {{3, 4}}}).shape(), (Shape{2, 1, 2}));
  EXPECT_EQ(tensor({{1.0}, {2.0}}).shape(), (Shape{2, 1}));
  EXPECT_EQ(tensor({1, 2}, {.dtype = DType::float32}).dtype(), DType::float32);
  EXPECT_EQ(tensor(2.5).dim(), 0);
  const std::array values{1.0, 2.0, 3.0};
  EXPECT_EQ(numbers(tensor(std::span(values).last(2))), (Numbers{2, 3}));
  EXPECT_EQ(numbers(tensor(std::vector<bool>{true, false})), (Numbers{1, 0}));
  EXPECT_EQ(tensor(std::vector<Numbers>{}).shape(), (Shape{0, 0}));
  EXPECT_THROW(tensor({{1, 2}, {3}}), ValueError);
}

TEST(Spellings, ComparisonsAreElementwise) {
  const Tensor t = tensor({-1.0, 0.0, 2.0});
  EXPECT_EQ(numbers(t > 0), (Numbers{0, 0, 1}));
  EXPECT_EQ(numbers(0 >= t), (Numbers{1, 1, 0}));
  EXPECT_EQ(numbers(t == t.abs()), (Numbers{0, 1, 1}));
  EXPECT_EQ(numbers((t != 0) & ~(t < 0.5)), (Numbers{0, 0, 1}));
}

TEST(Spellings, MethodsChain) {
  const Tensor t = tensor({{1.0, 2.0}, {3.0, -4.0}});
  EXPECT_EQ(t.pow(2).max().item<double>(), 16);
  EXPECT_EQ(numbers(t.matmul(t).min(1).values), (Numbers{-6, -9}));
  EXPECT_TRUE(near(t.exp().log(), t));
  EXPECT_DOUBLE_EQ(t.var({}, false).item<double>(), 7.25);
  EXPECT_EQ(numbers(t.clone().relu_().pow_(2).clamp_(1, 5).masked_fill_(t == 2, 7)), (Numbers{1, 7, 5, 1}));
}

TEST(Spellings, OpsTakeTheDefaultsOfPython) {
  const Tensor t = tensor({{1.0, 2.0}, {3.0, 5.0}});
  EXPECT_EQ(median(t).item<double>(), 2);
  EXPECT_EQ(quantile(t, 0.5).item<double>(), 2.5);
  EXPECT_EQ(numbers(trapezoid(t)), (Numbers{1.5, 4}));
  EXPECT_EQ(numbers(cov(t)), (Numbers{0.5, 1, 1, 2}));
  EXPECT_EQ(numbers(hsplit(t, 2)[1]), (Numbers{2, 5}));
  EXPECT_EQ(numbers(special::hermite_polynomial_h(t[0], 2)), (Numbers{2, 14}));
  EXPECT_EQ(new_ones(t, {1}).dtype(), DType::float64);
}

TEST(Spellings, ComplexNumbersAreOperands) {
  using namespace std::complex_literals;
  const Tensor z = tensor({3.0 + 4.0i}).requires_grad_();
  (z * 1.0i).abs().sum().backward();
  EXPECT_TRUE(near(view_as_real(z.grad()), tensor({{0.6, 0.8}})));
}

}  // namespace
}  // namespace pullback::test
