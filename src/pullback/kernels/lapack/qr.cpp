// The QR factorisation, by Householder reflections.
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/kernels/lapack/routine.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

namespace pullback::kernels::lapack {

void qr(const MatrixBatch& a, const MatrixBatch& q, const MatrixBatch& r) {
  if (small_matrices::qr(a, q, r)) return;
  const int64_t m = a.rows, n = a.columns, steps = std::min(m, n), applied = std::min(steps, q.columns);
  visit_elements(a, [&]<class T>(T) {
    over_batch(a.count, 2 * work_of(a), [&](int64_t begin, int64_t end) {
      static const Routine<T> geqrf("geqrf"), orgqr("orgqr", "ungqr");
      const ColumnMajor<T> factors(m, std::max(n, q.columns)), scales(steps, 1);
      int32_t info = 0;
      const auto reflect = with_workspace<T>([&](T* work, int64_t length) {
        geqrf(m, n, factors.data(), factors.stride(), scales.data(), work, length, &info);
      });
      const auto form_q = with_workspace<T>([&](T* work, int64_t length) {
        orgqr(m, q.columns, applied, factors.data(), factors.stride(), scales.data(), work, length, &info);
      });
      for (int64_t i = begin; i < end; ++i) {
        factors.load(a, i);
        if (steps > 0) reflect();
        factors.store(r, i);
        for (int64_t row = 1; row < r.rows; ++row) std::fill_n(r.at<T>(i).data + row * n, std::min(row, n), T{});
        if (q.columns == 0) continue;
        form_q();
        factors.store(q, i);
      }
    });
  });
}

void geqrf(const MatrixBatch& a, const MatrixBatch& reflectors, void* scales) {
  const int64_t steps = std::min(a.rows, a.columns);
  if (steps == 0) return;
  visit_elements(a, [&]<class T>(T) {
    over_batch(a.count, work_of(a), [&](int64_t begin, int64_t end) {
      static const Routine<T> routine("geqrf");
      const ColumnMajor<T> factors(a.rows, a.columns);
      int64_t i = begin;
      int32_t info = 0;
      const auto reflect = with_workspace<T>([&](T* work, int64_t length) {
        routine(a.rows, a.columns, factors.data(), factors.stride(), static_cast<T*>(scales) + i * steps, work, length,
                &info);
      });
      for (; i < end; ++i) {
        factors.load(a, i);
        reflect();
        factors.store(reflectors, i);
      }
    });
  });
}

}  // namespace pullback::kernels::lapack
