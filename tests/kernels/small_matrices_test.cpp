#include "pullback/kernels/small_matrices/small_matrices.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "kernels/configurations.h"

namespace pullback::kernels::small_matrices {
namespace {

/// It fills no whole number of vectors.
constexpr int64_t kMatrixCount = 19;

struct OwnedBatch {
  OwnedBatch(int64_t rows, int64_t columns)
      : elements(kMatrixCount * rows * columns),
        batch{elements.data(), DType::float64, kMatrixCount, rows, columns, rows * columns, columns, 1} {
    std::mt19937 engine(rows * 100 + columns);
    for (double& element : elements) element = std::normal_distribution()(engine);
  }
  double& operator()(int64_t index, int64_t i, int64_t j) {
    return elements[(index * batch.rows + i) * batch.columns + j];
  }

  std::vector<double> elements;
  MatrixBatch batch;
};

/// Expects that `whole` is left diag(weights) right, or left right if there are no weights.
void expect_factors(OwnedBatch& whole, OwnedBatch& left, const std::vector<double>& weights, const MatrixBatch& right) {
  for (int64_t index = 0; index < kMatrixCount; ++index) {
    const Matrix<double> second = right.at<double>(index);
    for (int64_t i = 0; i < whole.batch.rows; ++i) {
      for (int64_t j = 0; j < whole.batch.columns; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < right.rows; ++k) {
          sum += left(index, i, k) * (weights.empty() ? 1 : weights[index * right.rows + k]) *
                 second.data[k * second.row_stride + j * second.column_stride];
        }
        ASSERT_NEAR(sum, whole(index, i, j), 1e-10);
      }
    }
  }
}

TEST(SmallMatrices, FactorsOfSquareMatricesMultiplyBack) {
  for_each_configuration([] {
    for (const int64_t n : {int64_t{1}, int64_t{5}, kLongestSide}) {
      OwnedBatch a(n, n), factor(n, n), sides(n, 3), x(n, 3);
      std::vector<int32_t> info(kMatrixCount), pivots(kMatrixCount * n);
      std::vector<double> values(kMatrixCount * n);
      ASSERT_TRUE(lu_factor(a.batch, factor.batch, pivots.data(), info.data()));
      ASSERT_TRUE(lu_solve(factor.batch, pivots.data(), false, sides.batch, x.batch));
      expect_factors(sides, a, {}, x.batch);

      for (int64_t index = 0; index < kMatrixCount; ++index) {
        for (int64_t i = 0; i < n; ++i) {
          a(index, i, i) += 20;
          for (int64_t j = 0; j < i; ++j) a(index, j, i) = a(index, i, j);
        }
      }
      ASSERT_TRUE(eigh(a.batch, false, values.data(), factor.batch, info.data()));
      expect_factors(a, factor, values, factor.batch.transposed());
      ASSERT_TRUE(cholesky(a.batch, factor.batch, info.data()));
      expect_factors(a, factor, {}, factor.batch.transposed());
      ASSERT_TRUE(solve_triangular(factor.batch, {.upper = false}, sides.batch, x.batch));
      expect_factors(sides, factor, {}, x.batch);
    }
  });
}

TEST(SmallMatrices, FactorsOfTallAndWideMatricesMultiplyBack) {
  for_each_configuration([] {
    for (const int64_t m : {int64_t{3}, kLongestSide}) {
      const int64_t n = 7, k = std::min(m, n);
      OwnedBatch a(m, n), left(m, k), right(k, n);
      std::vector<int32_t> info(kMatrixCount);
      std::vector<double> values(kMatrixCount * k);
      ASSERT_TRUE(qr(a.batch, left.batch, right.batch));
      expect_factors(a, left, {}, right.batch);
      ASSERT_TRUE(svd(a.batch, left.batch, values.data(), right.batch, info.data()));
      expect_factors(a, left, values, right.batch);
    }
  });
}

TEST(SmallMatrices, LeavesLargerMatricesToLapack) {
  const OwnedBatch a(kLongestSide + 1, 2), q(kLongestSide + 1, 2), r(2, 2);
  EXPECT_FALSE(qr(a.batch, q.batch, r.batch));
}

}  // namespace
}  // namespace pullback::kernels::small_matrices
