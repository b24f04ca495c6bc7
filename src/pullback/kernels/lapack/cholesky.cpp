// The factorisations of symmetric and Hermitian matrices: Cholesky's, and L D Lᴴ for those that are not positive.
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/kernels/lapack/routine.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

namespace pullback::kernels::lapack {

void cholesky(const MatrixBatch& a, const MatrixBatch& lower, int32_t* info) {
  if (small_matrices::cholesky(a, lower, info)) return;
  const int64_t n = a.rows;
  visit_elements(a, [&]<class T>(T) {
    over_batch(a.count, work_of(a) / 3, [&](int64_t begin, int64_t end) {
      static const Routine<T> potrf("potrf");
      for (int64_t i = begin; i < end; ++i) {
        const Matrix<T> factor = lower.at<T>(i);
        copy_matrix(factor, a.at<T>(i), n, n);
        // LAPACK sees the transpose, whose upper factor is the transpose of the lower factor that is wanted.
        potrf('U', n, factor.data, std::max<int64_t>(n, 1), info + i);
        keep_lower_triangle<T>(lower, i);
        // OpenBLAS takes NaN for a positive number.
        for (int64_t k = 0; k < (info[i] == 0 ? n : info[i]); ++k) {
          if (std::isnan(std::real(element(factor, k, k)))) info[i] = static_cast<int32_t>(k + 1);
        }
      }
    });
  });
}

void ldl_factor(const MatrixBatch& a, bool hermitian, const MatrixBatch& ld, int32_t* pivots, int32_t* info) {
  const int64_t n = a.rows;
  visit_elements(a, [&]<class T>(T) {
    over_batch(a.count, work_of(a) / 3, [&](int64_t begin, int64_t end) {
      static const Routine<T> sytrf("sytrf"), hetrf("sytrf", "hetrf");
      const ColumnMajor<T> factors(n, n);
      int64_t i = begin;
      const auto factorise = with_workspace<T>([&](T* work, int64_t length) {
        (hermitian ? hetrf : sytrf)('L', n, factors.data(), factors.stride(), pivots + i * n, work, length, info + i);
      });
      for (; i < end; ++i) {
        factors.load(a, i);
        for (int64_t column = 1; column < n; ++column) std::fill_n(factors.data() + column * n, column, T{});
        if (factors.is_finite()) {
          factorise();
        } else {
          factors.fill(kNan<T>);
          for (int64_t k = 0; k < n; ++k) pivots[i * n + k] = static_cast<int32_t>(k + 1);
          info[i] = kNotFinite;
        }
        factors.store(ld, i);
        keep_lower_triangle<T>(ld, i);
      }
    });
  });
}

void ldl_solve(const MatrixBatch& ld, const int32_t* pivots, bool hermitian, const MatrixBatch& b,
               const MatrixBatch& x) {
  const int64_t n = ld.rows;
  visit_elements(ld, [&]<class T>(T) {
    over_batch(ld.count, static_cast<double>(n * n) * static_cast<double>(b.columns), [&](int64_t begin, int64_t end) {
      static const Routine<T> sytrs("sytrs"), hetrs("sytrs", "hetrs");
      const ColumnMajor<T> factors(n, n), sides(n, b.columns);
      for (int64_t i = begin; i < end; ++i) {
        factors.load(ld, i);
        sides.load(b, i);
        int32_t info = 0;
        (hermitian ? hetrs : sytrs)(
            'L', n, b.columns, factors.data(), factors.stride(), pivots + i * n, sides.data(), sides.stride(), &info);
        sides.store(x, i);
      }
    });
  });
}

}  // namespace pullback::kernels::lapack
