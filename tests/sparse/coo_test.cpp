#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(Sparse, AnEmbeddingsGradientHoldsOnlyTheRowsThatWereUsed) {
  const Tensor weight = random_doubles({6, 2}).requires_grad_();
  for (int pass = 0; pass < 2; ++pass) embedding(tensor<int64_t>({4, 1, 4, 0}), weight, 0, true).sum().backward();
  const Tensor gradient = sparse::coalesce(weight.grad());
  EXPECT_EQ(numbers(sparse::entries(gradient).indices), (Numbers{1, 4}));
  EXPECT_EQ(numbers(sparse::values(gradient)), (Numbers{2, 2, 4, 4}));
}

TEST(Sparse, GradientsPassThroughConstructionAndConversion) {
  const Tensor values = leaf({1, 2, 3});
  const Tensor dense = sparse::to_dense(sparse::coo_tensor(tensor<int64_t>({2, 0, 2}).view({1, 3}), values, {3}));
  EXPECT_EQ(numbers(dense), (Numbers{2, 0, 4}));
  square(dense).sum().backward();
  EXPECT_EQ(numbers(values.grad()), (Numbers{8, 4, 8}));
}

TEST(Sparse, AnUnsupportedOpSaysSo) {
  EXPECT_TRUE(throws_with<Error>("exp is not supported", [] { exp(sparse::to_sparse(ones({2}))); }));
}

}  // namespace
}  // namespace pullback::test
