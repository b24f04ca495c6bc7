#include "pullback/sym/shape_env.h"
#include "pullback/sym/shape_math.h"
#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(SymInt, EqualProductsAreOneExpressionAndDivideExactly) {
  ShapeEnv env;
  const SymInt a = env.symbol("a", 3), b = env.symbol("b", 5);
  EXPECT_EQ((a * 4 * b).identity(), (b * (2 * a) * 2).identity());
  EXPECT_EQ((a * b * 6 / (b * 2)).identity(), (a * 3).identity());
  EXPECT_TRUE(env.guards().empty());
}

TEST(SymInt, AComparisonLeavesAGuardUnlessItAlwaysHolds) {
  ShapeEnv env;
  const SymInt n = env.symbol("n", 8);
  EXPECT_TRUE(n * 2 > 1 && n != 0 && n != 1);
  EXPECT_TRUE(env.guards().empty());
  EXPECT_FALSE(n < 5);
  EXPECT_EQ(n.value(), 8);
  ASSERT_EQ(env.guards().size(), 2U);
  EXPECT_EQ(to_string(env.guards()[0]), "n >= 5");
  EXPECT_EQ(to_string(env.guards()[1]), "n == 8");
}

TEST(SymInt, OverflowIsAnError) {
  EXPECT_TRUE(throws_with<Error>("overflow", [] { empty({int64_t{1} << 40, int64_t{1} << 40}); }));
}

TEST(ShapeRules, SizesStaySymbolicThroughAForwardAndABackwardPass) {
  ShapeEnv env;
  const SymInt batch = env.symbol("batch", 3), length = env.symbol("length", 7);
  const TensorOptions meta{.device = Device::meta};
  const Tensor x = empty({batch, length, 16}, meta).requires_grad_();
  const Tensor weight = empty({10, 16}, meta).requires_grad_();
  const Tensor logits = linear(gelu(layer_norm(x, {16})), weight).flatten(0, 1);
  EXPECT_EQ(to_string(logits.shape()), to_string(Shape{batch * length, 10}));
  cross_entropy(logits, empty({batch * length}, {DType::int64, Device::meta})).backward();
  EXPECT_EQ(to_string(x.grad().shape()), "[batch, length, 16]");
  EXPECT_EQ(to_string(weight.grad().shape()), "[10, 16]");
  for (const ShapeGuard& guard : env.guards())
    EXPECT_FALSE(guard.op == SymOp::equal && guard.holds) << to_string(guard);
}

TEST(Shape, AViewExistsExactlyWhenTheMergedAxesAreEvenlySpaced) {
  EXPECT_EQ(reshaped_strides({4, 6}, {12, 2}, {2, 2, 3, 2}), (Shape{24, 12, 4, 2}));
  EXPECT_EQ(reshaped_strides({4, 6}, {12, 2}, {3, 8}), (Shape{16, 2}));
  EXPECT_EQ(reshaped_strides({4, 6}, {1, 4}, {24}), std::nullopt);
}

}  // namespace
}  // namespace pullback::test
