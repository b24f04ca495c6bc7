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
void multiply_floats(const Product<float>& p, int threads) { multiply_on_threads(p, threads); }
void multiply_doubles(const Product<double>& p, int threads) { multiply_on_threads(p, threads); }

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_doubles);
HWY_EXPORT(is_tuned_target);

bool highway_gemm_is_tuned() { return HWY_DYNAMIC_DISPATCH(is_tuned_target)(); }

void highway_gemm(const Product<float>& product, int threads) {
  HWY_DYNAMIC_DISPATCH(multiply_floats)(product, threads);
}
void highway_gemm(const Product<double>& product, int threads) {
  HWY_DYNAMIC_DISPATCH(multiply_doubles)(product, threads);
}

}  // namespace pullback::kernels
#endif
