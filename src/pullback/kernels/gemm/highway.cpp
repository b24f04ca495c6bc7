// Shares a product among threads, and picks the kernels of the best instruction set.
#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/gemm/highway.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <limits>

#include "pullback/base/parallel.h"
#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/blocked-inl.h"
#include "pullback/kernels/gemm/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// The result is cut into a grid with one cell for each thread. Threads share nothing that they write, so they never
/// wait for each other, and each packs its operands into its own cache.
struct ThreadGrid {
  int64_t cell_rows;
  int64_t cell_columns;
};

/// The grid whose largest cell is done soonest.
template <class T>
ThreadGrid choose_grid(const Product<T>& p, int threads) {
  // What it costs to bring an element to the tiles, in multiply-adds.
  constexpr int64_t kCopyCost = 12;
  const int64_t a_cost = p.a.column_stride == 1 ? kCopyCost / 4 : kCopyCost;
  ThreadGrid best{};
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int down = 1; down <= threads; ++down) {
    const int64_t rows = count_steps(p.m, down);
    const int64_t columns = pad_to(count_steps(p.n, threads / down), kPanelWidth<T>);
    const int64_t cost = rows * columns + rows * a_cost + columns * kCopyCost;
    if (cost < least) {
      least = cost;
      best = {rows, columns};
    }
  }
  return best;
}

template <class T>
void multiply_cell(const Product<T>& p) {
  if (is_row_product(p)) {
    multiply_row(p);
  } else {
    multiply_blocked(p);
  }
}

template <class T>
void multiply_on_threads(const Product<T>& p, int threads) {
  if (threads == 1) {
    multiply_cell(p);
    return;
  }
  const ThreadGrid grid = choose_grid(p, threads);
  const int64_t across = count_steps(p.n, grid.cell_columns);
  parallel_for(count_steps(p.m, grid.cell_rows) * across, 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t i = index / across * grid.cell_rows;
      const int64_t j = index % across * grid.cell_columns;
      Product<T> cell = p;
      cell.m = std::min(grid.cell_rows, p.m - i);
      cell.n = std::min(grid.cell_columns, p.n - j);
      cell.a = corner(p.a, i, 0);
      cell.b = corner(p.b, 0, j);
      cell.out += i * p.out_row_stride + j;
      if (p.bias != nullptr) cell.bias += j;
      multiply_cell(cell);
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
