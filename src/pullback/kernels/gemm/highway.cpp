// Shares a product among threads, and picks the kernels of the best instruction set.
#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/gemm/highway.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/blocked-inl.h"
#include "pullback/kernels/gemm/grid.h"
#include "pullback/kernels/gemm/tasks.h"
#include "pullback/kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

template <class T>
void multiply_on_threads(const Product<T>& p, int threads) {
  if (threads == 1) {
    multiply_serially(p);
    return;
  }
  const ResultGrid grid = choose_result_grid({p.m, p.n, p.k, kPanelWidth<T>, p.a.column_stride != 1}, threads);
  const int64_t across = count_steps(p.n, grid.cell_columns);
  share_tasks(count_steps(p.m, grid.cell_rows) * across, threads, [&](TaskClaims& cells) {
    while (const auto cell = cells.next()) {
      const Product<T> rows = product_rows(p, *cell / across * grid.cell_rows, grid.cell_rows);
      multiply_serially(product_columns(rows, *cell % across * grid.cell_columns, grid.cell_columns));
    }
  });
}

bool is_tuned_target() { return HWY_TARGET == HWY_AVX2; }

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void highway_gemm(const Product<T>& product, int threads) {
  PULLBACK_DISPATCH(multiply_on_threads<T>)(product, threads);
}

template void highway_gemm(const Product<float>&, int);
template void highway_gemm(const Product<double>&, int);

bool highway_gemm_is_tuned() { return PULLBACK_DISPATCH(is_tuned_target)(); }

}  // namespace pullback::kernels
#endif
