// Triangular systems, the LU factorisation, and what follows from it: solutions, determinants and cofactors.
#include "pullback/base/parallel.h"
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/kernels/lapack/routine.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

namespace pullback::kernels::lapack {
namespace {

/// Overwrites `x` with a⁻¹ x. BLAS sees a row-major matrix as its transpose, so neither operand needs a copy.
template <class T>
void substitute(const Matrix<T>& a, Triangle triangle, const Matrix<T>& x, int64_t n, int64_t columns) {
  static const Routine<T> trsm("trsm"), trsv("trsv");
  if (n == 0 || columns == 0) return;
  const bool a_is_transposed = a.row_stride != 1, x_is_transposed = columns > 1 && x.row_stride != 1;
  const char part = triangle.upper != a_is_transposed ? 'U' : 'L', diagonal = triangle.unit_diagonal ? 'U' : 'N';
  // 'R' is OpenBLAS's option for conjugating without transposing.
  const char form = (kIsComplex<T> && triangle.conjugated ? "RC" : "NT")[a_is_transposed != x_is_transposed ? 1 : 0];
  const int64_t a_stride = std::max(a.row_stride, a.column_stride);
  if (columns == 1) {
    trsv(part, form, diagonal, n, a.data, a_stride, x.data, x.row_stride);
  } else if (x_is_transposed) {
    trsm('R', part, form, diagonal, columns, n, T{1}, a.data, a_stride, x.data, x.row_stride);
  } else {
    trsm('L', part, form, diagonal, n, columns, T{1}, a.data, a_stride, x.data, x.column_stride);
  }
}

/// Multiplies a row-major `x` by Pᵀ, or by P if the exchanges are `undone`.
template <class T>
void exchange_rows(const Matrix<T>& x, const int32_t* pivots, int64_t n, int64_t columns, bool undone) {
  for (int64_t step = 0; step < n; ++step) {
    const int64_t row = undone ? n - 1 - step : step, other = pivots[row] - 1;
    T* const first = x.data + row * columns;
    if (other != row) std::swap_ranges(first, first + columns, x.data + other * columns);
  }
}

double work_of_solving(const MatrixBatch& b) {
  return static_cast<double>(b.rows * b.rows) * static_cast<double>(b.columns);
}

/// The determinant of P.
template <class Real>
Real parity_of(const int32_t* pivots, int64_t n) {
  bool is_odd = false;
  for (int64_t k = 0; k < n; ++k) is_odd ^= pivots[k] != k + 1;
  return is_odd ? -1 : 1;
}

template <class T>
T determinant_of(const Matrix<T>& lu, const int32_t* pivots, int64_t n) {
  T product = parity_of<RealOf<T>>(pivots, n);
  for (int64_t k = 0; k < n; ++k) product *= element(lu, k, k);
  return product + T{};  // Never -0.
}

/// Writes `scale` times the cofactors of the upper triangle of `u`. It is back substitution with every denominator
/// multiplied out, so it holds for a singular matrix too.
template <class T>
void triangular_cofactors(const Matrix<T>& u, int64_t n, T scale, const Matrix<T>& out) {
  for (int64_t j = n - 1; j >= 0; --j) {
    T* const line = &element(out, j, 0);
    std::fill_n(line, n, T{});
    line[j] = scale;
    for (int64_t i = j - 1; i >= 0; --i) {
      for (int64_t k = i + 1; k <= j; ++k) {
        line[i] -= element(u, i, k) * line[k];
        line[k] *= element(u, i, i);
      }
    }
    scale *= element(u, j, j);
  }
}

}  // namespace

void solve_triangular(const MatrixBatch& a, Triangle triangle, const MatrixBatch& b, const MatrixBatch& x) {
  if (small_matrices::solve_triangular(a, triangle, b, x)) return;
  visit_elements(a, [&]<class T>(T) {
    over_batch(a.count, work_of_solving(b) / 2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        copy_matrix(x.at<T>(i), b.at<T>(i), b.rows, b.columns);
        substitute(a.at<T>(i), triangle, x.at<T>(i), b.rows, b.columns);
      }
    });
  });
}

void lu_factor(const MatrixBatch& a, const MatrixBatch& lu, int32_t* pivots, int32_t* info) {
  if (small_matrices::lu_factor(a, lu, pivots, info)) return;
  const int64_t steps = std::min(a.rows, a.columns);
  visit_elements(a, [&]<class T>(T) {
    over_batch(a.count, work_of(a) / 3, [&](int64_t begin, int64_t end) {
      static const Routine<T> getrf("getrf");
      const ColumnMajor<T> factors(a.rows, a.columns);
      for (int64_t i = begin; i < end; ++i) {
        int32_t* const exchanges = pivots + i * steps;
        factors.load(a, i);
        getrf(a.rows, a.columns, factors.data(), factors.stride(), exchanges, info + i);
        factors.store(lu, i);
        // A search for the largest of some NaNs may end anywhere.
        for (int64_t k = 0; k < steps; ++k)
          exchanges[k] = static_cast<int32_t>(std::clamp<int64_t>(exchanges[k], k + 1, a.rows));
      }
    });
  });
}

void lu_solve(const MatrixBatch& lu, const int32_t* pivots, bool transposed, const MatrixBatch& b,
              const MatrixBatch& x) {
  if (small_matrices::lu_solve(lu, pivots, transposed, b, x)) return;
  const int64_t n = b.rows, columns = b.columns;
  const MatrixBatch factors = transposed ? lu.transposed() : lu;
  visit_elements(lu, [&]<class T>(T) {
    over_batch(lu.count, work_of_solving(b), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Matrix<T> solution = x.at<T>(i);
        copy_matrix(solution, b.at<T>(i), n, columns);
        if (!transposed) exchange_rows(solution, pivots + i * n, n, columns, false);
        substitute(factors.at<T>(i), {.upper = false, .unit_diagonal = !transposed}, solution, n, columns);
        substitute(factors.at<T>(i), {.upper = true, .unit_diagonal = transposed}, solution, n, columns);
        if (transposed) exchange_rows(solution, pivots + i * n, n, columns, true);
      }
    });
  });
}

void det(const MatrixBatch& lu, const int32_t* pivots, void* out) {
  const int64_t n = lu.rows;
  visit_elements(lu, [&]<class T>(T) {
    parallel_for(lu.count, grain_for(n), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) static_cast<T*>(out)[i] = determinant_of(lu.at<T>(i), pivots + i * n, n);
    });
  });
}

void slogdet(const MatrixBatch& lu, const int32_t* pivots, void* signs, void* logarithms) {
  const int64_t n = lu.rows;
  visit_elements(lu, [&]<class T>(T) {
    using Real = RealOf<T>;
    parallel_for(lu.count, grain_for(16 * n), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        T sign = parity_of<Real>(pivots + i * n, n);
        double logarithm = 0;
        for (int64_t k = 0; k < n; ++k) {
          const T pivot = element(lu.at<T>(i), k, k);
          const Real magnitude = std::abs(pivot);
          logarithm += std::log(magnitude);
          if constexpr (kIsComplex<T>) {
            sign *= magnitude == 0 ? T{} : pivot / magnitude;
          } else {
            sign *= static_cast<T>((pivot > 0) - (pivot < 0));
          }
        }
        static_cast<T*>(signs)[i] = sign + T{};  // Never -0.
        static_cast<Real*>(logarithms)[i] = static_cast<Real>(logarithm);
      }
    });
  });
}

// The cofactors of P L U are det(P) P L⁻ᵀ times those of U, which are det(U) U⁻ᵀ if that is a number.
void cofactors(const MatrixBatch& lu, const int32_t* pivots, const MatrixBatch& out) {
  const int64_t n = lu.rows;
  visit_elements(lu, [&]<class T>(T) {
    over_batch(lu.count, work_of(lu), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Matrix<T> result = out.at<T>(i), transposed = lu.transposed().at<T>(i);
        const int32_t* const exchanges = pivots + i * n;
        if (const T determinant = determinant_of(lu.at<T>(i), exchanges, n); determinant != T{}) {
          std::fill_n(result.data, n * n, T{});
          for (int64_t k = 0; k < n; ++k) element(result, k, k) = determinant;
          substitute(transposed, {.upper = false}, result, n, n);
        } else {
          triangular_cofactors<T>(lu.at<T>(i), n, parity_of<RealOf<T>>(exchanges, n), result);
        }
        substitute(transposed, {.upper = true, .unit_diagonal = true}, result, n, n);
        exchange_rows(result, exchanges, n, n, true);
      }
    });
  });
}

}  // namespace pullback::kernels::lapack
