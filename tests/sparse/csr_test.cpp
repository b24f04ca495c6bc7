#include "support/tensors.h"

namespace pullback::test {
namespace {

/// [[1, 0, 2], [0, 3, 0]] for the values 1, 2 and 3.
Tensor two_by_three(const Tensor& values) {
  return sparse::csr_tensor(tensor<int64_t>({0, 2, 3}), tensor<int64_t>({0, 2, 1}), values, {2, 3});
}

TEST(Csr, AProductIsDifferentiableInTheValuesAndInTheDenseFactor) {
  const Tensor values = leaf({1, 2, 3}), vector = leaf({1, 10, 100});
  const Tensor product = sparse::mm(two_by_three(values), vector.unsqueeze(1));
  EXPECT_EQ(numbers(product), (Numbers{201, 30}));
  product.sum().backward();
  EXPECT_EQ(numbers(values.grad()), (Numbers{1, 100, 10}));
  EXPECT_EQ(numbers(vector.grad()), (Numbers{1, 3, 2}));
}

TEST(Csr, TheTransposeIsCompressedByItsOwnRows) {
  const Tensor transposed = two_by_three(leaf({1, 2, 3})).t();
  EXPECT_EQ(numbers(sparse::row_starts(transposed)), (Numbers{0, 1, 2, 3}));
  EXPECT_EQ(numbers(sparse::columns(transposed)), (Numbers{0, 1, 0}));
  EXPECT_EQ(numbers(sparse::to_dense(transposed)), (Numbers{1, 0, 0, 3, 2, 0}));
}

TEST(Csr, AColumnBeyondTheMatrixIsRefused) {
  EXPECT_TRUE(throws_with<Error>(
      "out of bounds", [] { sparse::csr_tensor(tensor<int64_t>({0, 1}), tensor<int64_t>({3}), ones({1}), {1, 3}); }));
}

}  // namespace
}  // namespace pullback::test
