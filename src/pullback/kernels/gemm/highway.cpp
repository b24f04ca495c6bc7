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
void multiply_on_threads(const Product<T>& p, int threads, const FunctionRef<void(const ResultBlock&)>* epilogue) {
  const auto multiply_cell = [&](int64_t row, int64_t column, const ResultGrid& grid) {
    const Product<T> cell = product_columns(product_rows(p, row, grid.cell_rows), column, grid.cell_columns);
    multiply_serially(cell);
    if (epilogue != nullptr) (*epilogue)({row, cell.m, column, cell.n});
  };
  if (threads == 1) {
    multiply_cell(0, 0, {p.m, p.n});
    return;
  }
  const ResultGrid grid = choose_result_grid({p.m, p.n, p.k, kPanelWidth<T>, p.a.column_stride != 1}, threads);
  const int64_t across = count_steps(p.n, grid.cell_columns);
  share_tasks(count_steps(p.m, grid.cell_rows) * across, threads, [&](TaskClaims& cells) {
    while (const auto cell = cells.next()) {
      multiply_cell(*cell / across * grid.cell_rows, *cell % across * grid.cell_columns, grid);
    }
  });
}

bool is_avx2_or_avx512() { return HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3; }

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void highway_gemm(const Product<T>& product, int threads, const FunctionRef<void(const ResultBlock&)>* epilogue) {
  PULLBACK_DISPATCH(multiply_on_threads<T>)(product, threads, epilogue);
}

template void highway_gemm(const Product<float>&, int, const FunctionRef<void(const ResultBlock&)>*);
template void highway_gemm(const Product<double>&, int, const FunctionRef<void(const ResultBlock&)>*);

bool runs_avx2_or_avx512() { return PULLBACK_DISPATCH(is_avx2_or_avx512)(); }

}  // namespace pullback::kernels
#endif
