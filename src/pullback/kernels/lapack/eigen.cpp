// Eigenvalues and eigenvectors.
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/kernels/lapack/routine.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

namespace pullback::kernels::lapack {
namespace {

/// For a real matrix, LAPACK gives a conjugate pair of vectors as the real and imaginary parts of the first.
template <class Real>
void store_conjugate_pairs(const Matrix<Real>& parts, const Real* imaginary_values, int64_t n,
                           const Matrix<std::complex<Real>>& vectors) {
  for (int64_t column = 0; column < n; ++column) {
    const bool is_pair = imaginary_values[column] != 0 && column + 1 < n;
    for (int64_t row = 0; row < n; ++row) {
      const std::complex<Real> value(element(parts, row, column), is_pair ? element(parts, row, column + 1) : 0);
      element(vectors, row, column) = value;
      if (is_pair) element(vectors, row, column + 1) = std::conj(value);
    }
    if (is_pair) ++column;
  }
}

}  // namespace

void eigh(const MatrixBatch& a, bool upper, void* values, const MatrixBatch& vectors, int32_t* info) {
  if (small_matrices::eigh(a, upper, values, vectors, info)) return;
  const int64_t n = a.rows;
  const char job = vectors.columns > 0 ? 'V' : 'N', part = upper ? 'U' : 'L';
  const int64_t real_length = lapack_integer(1 + 6 * n + 2 * n * vectors.columns), integer_length = 3 + 5 * n;
  visit_elements(a, [&]<class T>(T) {
    using Real = RealOf<T>;
    over_batch(a.count, 4 * work_of(a), [&](int64_t begin, int64_t end) {
      static const Routine<T> syevd("syevd", "heevd");
      const ColumnMajor<T> matrix(n, n);
      const Scratch<Real> reals(kIsComplex<T> ? real_length : 1);
      const Scratch<int32_t> integers(integer_length);
      int64_t i = begin;
      const auto spectrum = [&] { return static_cast<Real*>(values) + i * n; };
      const auto decompose = with_workspace<T>([&](T* work, int64_t length) {
        if constexpr (kIsComplex<T>) {
          syevd(job, part, n, matrix.data(), matrix.stride(), spectrum(), work, length, reals.data(), real_length,
                integers.data(), integer_length, info + i);
        } else {
          syevd(job, part, n, matrix.data(), matrix.stride(), spectrum(), work, length, integers.data(), integer_length,
                info + i);
        }
      });
      for (; i < end; ++i) {
        matrix.load(a, i);
        // The other triangle may hold anything.
        for (int64_t k = 0; k < n; ++k)
          std::fill_n(matrix.data() + k * n + (upper ? k + 1 : 0), upper ? n - k - 1 : k, T{});
        if (matrix.is_finite()) {
          decompose();
        } else {
          matrix.fill(kNan<T>);
          std::fill_n(spectrum(), n, kNan<Real>);
          info[i] = kNotFinite;
        }
        matrix.store(vectors, i);
      }
    });
  });
}

void eig(const MatrixBatch& a, void* values, const MatrixBatch& vectors, int32_t* info) {
  const int64_t n = a.rows;
  const char job = vectors.columns > 0 ? 'V' : 'N';
  visit_elements(a, [&]<class T>(T) {
    using Real = RealOf<T>;
    using Complex = std::complex<Real>;
    over_batch(a.count, 10 * work_of(a), [&](int64_t begin, int64_t end) {
      static const Routine<T> geev("geev");
      const ColumnMajor<T> matrix(n, n), found(n, vectors.columns);
      const Scratch<Real> reals(2 * n + 1);
      int64_t i = begin;
      const auto spectrum = [&] { return static_cast<Complex*>(values) + i * n; };
      const auto decompose = with_workspace<T>([&](T* work, int64_t length) {
        T unused{};
        if constexpr (kIsComplex<T>) {
          geev('N', job, n, matrix.data(), matrix.stride(), spectrum(), &unused, 1, found.data(), found.stride(), work,
               length, reals.data(), info + i);
        } else {
          geev('N', job, n, matrix.data(), matrix.stride(), reals.data(), reals.data() + n, &unused, 1, found.data(),
               found.stride(), work, length, info + i);
        }
      });
      for (; i < end; ++i) {
        matrix.load(a, i);
        info[i] = kNotFinite;
        if (matrix.is_finite()) decompose();
        if (info[i] != 0) {
          std::fill_n(spectrum(), n, kNan<Complex>);
          std::fill_n(vectors.at<Complex>(i).data, n * vectors.columns, kNan<Complex>);
        } else if constexpr (kIsComplex<T>) {
          found.store(vectors, i);
        } else {
          for (int64_t k = 0; k < n; ++k) spectrum()[k] = {reals[k], reals[n + k]};
          store_conjugate_pairs(found.matrix(), reals.data() + n, vectors.columns, vectors.at<Complex>(i));
        }
      }
    });
  });
}

}  // namespace pullback::kernels::lapack
