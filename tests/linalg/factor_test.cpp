#include <cmath>

#include "support/tensors.h"

namespace pullback::test {
namespace {

/// Calls `test` with batches of two matrices, in a real and a complex dtype.
void for_each_kind(SymInt rows, SymInt columns, FunctionRef<void(const Tensor&)> test) {
  const Tensor parts = random_doubles({2, rows, columns, 2});
  test(parts.select(-1, 0));
  test(view_as_complex(parts));
}

testing::AssertionResult same_matrices(const Tensor& actual, const Tensor& expected) {
  return near(abs(actual - expected), zeros(actual.shape(), {.dtype = DType::float64}), 1e-8);
}

constexpr std::array<std::array<int64_t, 2>, 7> kMatrixSizes = {
    {{0, 0}, {0, 3}, {3, 0}, {1, 1}, {5, 3}, {30, 70}, {70, 30}}};

TEST(Factorisations, OfAnyShapeMultiplyBack) {
  for (const auto& [rows, columns] : kMatrixSizes) {
    for_each_kind(rows, columns, [](const Tensor& a) {
      const auto [p, l, u] = linalg::lu(a);
      EXPECT_TRUE(same_matrices(matmul(p, matmul(l, u)), a));
      for (const auto mode : {linalg::QrMode::reduced, linalg::QrMode::complete}) {
        const auto [q, r] = linalg::qr(a, mode);
        EXPECT_TRUE(same_matrices(matmul(q, r), a));
      }
      const auto [reflectors, tau] = linalg::geqrf(a);
      EXPECT_TRUE(same_matrices(linalg::ormqr(reflectors, tau, triu(reflectors)), a));
      const auto [left, s, right] = linalg::svd(a, false);
      EXPECT_TRUE(same_matrices(matmul(left * s.unsqueeze(-2), right), a));
      EXPECT_TRUE(near(linalg::svd(a).s, s));
      EXPECT_TRUE(near(linalg::svdvals(a), s));
    });
  }
}

TEST(Factorisations, EveryDriverOfLeastSquaresAgreesWithThePseudoinverse) {
  for (const auto& [rows, columns] : kMatrixSizes) {
    for_each_kind(rows, columns, [](const Tensor& a) {
      const Tensor b = random_doubles({2, a.shape(1), 4}).to(a.dtype());
      for (const std::string_view driver : {"gels", "gelsy", "gelsd", "gelss"})
        EXPECT_TRUE(same_matrices(linalg::lstsq(a, b, {}, driver).solution, matmul(linalg::pinv(a), b))) << driver;
    });
  }
}

TEST(Factorisations, OfSquareMatricesSolveAndDiagonalise) {
  for (const int64_t n : {0, 1, 4, 40}) {
    for_each_kind(n, n, [&](const Tensor& a) {
      const Tensor identity = eye(n, {}, a.options()), positive = matmul(a, adjoint(a)) + identity;
      EXPECT_TRUE(same_matrices(matmul(a, linalg::inv(a)), identity));
      EXPECT_TRUE(same_matrices(matmul(positive, linalg::cholesky_solve(a, linalg::cholesky(positive))), a));
      const linalg::PackedLdl ldl = linalg::ldl_factor(a + adjoint(a), true);
      EXPECT_TRUE(same_matrices(matmul(a + adjoint(a), linalg::ldl_solve(ldl.ld, ldl.pivots, a, true)), a));
      for (const auto& [values, vectors] : {linalg::eigh(positive), linalg::eig(positive)})
        EXPECT_TRUE(same_matrices(matmul(positive.to(vectors.dtype()), vectors), vectors * values.unsqueeze(-2)));
      EXPECT_TRUE(near(linalg::slogdet(positive).logabsdet, log(linalg::eigvalsh(positive)).sum(-1)));
      EXPECT_TRUE(same_matrices(matmul(linalg::matrix_exp(a / 4), linalg::matrix_exp(a / -4)), identity));
    });
  }
}

TEST(Factorisations, ASingularMatrixHasNoInverseButItsDeterminantHasAGradient) {
  const Tensor a = leaf({1, 2, 2, 4});
  EXPECT_THROW(linalg::inv(a.view({2, 2})), LinAlgError);
  linalg::det(a.view({2, 2})).backward();
  EXPECT_EQ(numbers(a.grad()), (Numbers{4, -2, -2, 1}));
}

TEST(Factorisations, RefuseNan) {
  const Tensor a = full({3, 3}, std::nan(""));
  EXPECT_THROW(linalg::cholesky(a), LinAlgError);
  EXPECT_THROW(linalg::eigh(a), LinAlgError);
  EXPECT_THROW(linalg::eig(a), LinAlgError);
  EXPECT_THROW(linalg::svd(a), LinAlgError);
  EXPECT_THROW(linalg::lstsq(a, a), LinAlgError);
}

}  // namespace
}  // namespace pullback::test
