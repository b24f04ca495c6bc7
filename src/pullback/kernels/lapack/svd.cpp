// The singular value decomposition, by divide and conquer.
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/kernels/lapack/routine.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

namespace pullback::kernels::lapack {
namespace {

/// Any basis serves a matrix without elements, for which LAPACK writes nothing.
template <class T>
void fill_with_identities(const MatrixBatch& batch) {
  std::fill_n(static_cast<T*>(batch.data), batch.count * batch.rows * batch.columns, T{});
  for (int64_t i = 0; i < batch.count; ++i) {
    for (int64_t k = 0; k < std::min(batch.rows, batch.columns); ++k) element(batch.at<T>(i), k, k) = 1;
  }
}

}  // namespace

void svd(const MatrixBatch& a, const MatrixBatch& u, void* values, const MatrixBatch& vh, int32_t* info) {
  if (small_matrices::svd(a, u, values, vh, info)) return;
  const int64_t m = a.rows, n = a.columns, k = std::min(m, n), longer = std::max(m, n);
  const char job = u.columns == 0 ? 'N' : u.columns == k && vh.rows == k ? 'S' : 'A';
  // LAPACK would overflow while it computes how much memory it needs.
  lapack_integer(job == 'N' ? 7 * k + longer : 4 * k * k + 7 * k + longer);
  visit_elements(a, [&]<class T>(T) {
    using Real = RealOf<T>;
    if (k == 0) {
      fill_with_identities<T>(u);
      fill_with_identities<T>(vh);
      std::fill_n(info, a.count, 0);
      return;
    }
    const int64_t real_length = job == 'N' ? 7 * k : k * std::max(5 * k + 7, 2 * longer + 2 * k + 1);
    over_batch(a.count, 8 * work_of(a), [&](int64_t begin, int64_t end) {
      static const Routine<T> gesdd("gesdd");
      const ColumnMajor<T> matrix(m, n), left(m, u.columns), right(vh.rows, n);
      const Scratch<Real> reals(kIsComplex<T> ? lapack_integer(real_length) : 1);
      const Scratch<int32_t> integers(8 * k);
      int64_t i = begin;
      const auto spectrum = [&] { return static_cast<Real*>(values) + i * k; };
      const auto decompose = with_workspace<T>([&](T* work, int64_t length) {
        const auto call = [&](auto... rest) {
          gesdd(job, m, n, matrix.data(), matrix.stride(), spectrum(), left.data(), left.stride(), right.data(),
                right.stride(), work, length, rest..., integers.data(), info + i);
        };
        if constexpr (kIsComplex<T>) {
          call(reals.data());
        } else {
          call();
        }
      });
      for (; i < end; ++i) {
        matrix.load(a, i);
        if (matrix.is_finite()) {
          decompose();
        } else {
          info[i] = matrix.all_of([](T value) { return !std::isnan(std::abs(value)); }) ? 0 : kNotFinite;
          std::fill_n(spectrum(), k, kNan<Real>);
          left.fill(kNan<T>);
          right.fill(kNan<T>);
        }
        left.store(u, i);
        right.store(vh, i);
      }
    });
  });
}

}  // namespace pullback::kernels::lapack
