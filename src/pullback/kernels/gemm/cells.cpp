#include "pullback/kernels/gemm/cells.h"

#include <type_traits>
#include <vector>

#include "pullback/base/scratch.h"
#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/grid.h"
#include "pullback/kernels/gemm/tasks.h"

namespace pullback::kernels {
namespace {

/// Fewer rows could not keep a tile's multiply-adds busy.
constexpr int64_t kLeastRowsPerThread = 6;

template <class T>
void add_elements(const T* from, int64_t count, T* to) {
#pragma omp simd
  for (int64_t j = 0; j < count; ++j) to[j] = static_cast<T>(to[j] + from[j]);
}

/// Computes the rows in [first, end), of which only `nonzero` are not zeros in a. One of the others is computed too,
/// and its result serves them all. So they get just what they would have got, even if b is not finite.
template <class T, class B>
void multiply_nonzero_rows(const Product<T, B>& p, int64_t first, int64_t end, Picks nonzero, CellKernel<T, B> kernel) {
  size_t place = 0;
  while (place < nonzero.size() && nonzero[place] == first + static_cast<int64_t>(place)) ++place;
  const int64_t zero_row = first + static_cast<int64_t>(place);
  if (zero_row == end) return kernel(product_rows(p, first, end - first), {});

  std::vector<int32_t> rows(nonzero.begin(), nonzero.end());
  rows.insert(rows.begin() + place, static_cast<int32_t>(zero_row));
  T* const computed = p.out + zero_row * p.out_row_stride;
  const Scratch<T> common(p.n);
  if (p.accumulate) {
    std::copy_n(computed, p.n, common.data());
    std::fill_n(computed, p.n, static_cast<T>(-0.0F));  // Adding to this changes nothing, not even the sign of a zero.
  }
  kernel(p, {.rows = rows});
  if (p.accumulate) std::swap_ranges(computed, computed + p.n, common.data());

  for (int64_t i = p.accumulate ? zero_row : zero_row + 1; i < end; ++i) {
    T* const out = p.out + i * p.out_row_stride;
    if (place < nonzero.size() && nonzero[place] == i) {
      ++place;
    } else if (p.accumulate) {
      add_elements(common.data(), p.n, out);
    } else {
      std::copy_n(computed, p.n, out);
    }
  }
}

template <class T, class B>
class Cells {
 public:
  Cells(const Product<T, B>& p, const Needed& needed, CellKernel<T, B> kernel, int threads, const Epilogue* epilogue)
      : p_(p), needed_(needed), kernel_(kernel), threads_(threads), epilogue_(epilogue) {}

  void run() {
    using Sum = std::conditional_t<std::is_floating_point_v<T>, T, float>;
    const int64_t m = needed_.rows.empty() ? p_.m : std::ssize(needed_.rows);
    if (threads_ == 1) return run_cell(p_, needed_, {0, m, 0, p_.n}, m, true);
    const ResultGrid grid = choose_result_grid(
        {.m = m,
         .n = p_.n,
         .k = p_.k,
         .panel_width = panel_bytes() / int64_t{sizeof(Sum)},
         .copies_a = p_.a.column_stride != 1 || !std::is_same_v<T, Sum>,
         .may_split_sums = std::is_same_v<T, Sum>,
         .copies_b = !std::is_same_v<B, Sum> || p_.m < kLeastRowsPerThread * threads_ || !is_b_better_unpacked(p_)},
        threads_);
    const int64_t across = count_steps(p_.n, grid.cell_columns), area = across * count_steps(m, grid.cell_rows);
    const int64_t layers = count_steps(p_.k, grid.cell_terms);
    const Scratch<T> partial_sums((layers - 1) * p_.m * p_.n);
    share_tasks(area * layers, threads_, [&](TaskClaims& cells) {
      while (const auto cell = cells.next()) {
        const int64_t row = *cell % area / across * grid.cell_rows, column = *cell % across * grid.cell_columns;
        auto [layer, own] = product_layer(p_, needed_, *cell / area * grid.cell_terms, grid.cell_terms);
        if (*cell >= area) {
          layer.out = &partial_sums[(*cell / area - 1) * p_.m * p_.n];
          layer.out_row_stride = p_.n;
          layer.accumulate = false;
        }
        run_cell(
            layer, own, {row, std::min(grid.cell_rows, m - row), column, std::min(grid.cell_columns, p_.n - column)}, m,
            layers == 1);
      }
    });
    if (layers > 1) add_partial_sums(partial_sums.data(), layers - 1);
  }

 private:
  /// The block counts only the `m` needed rows. Each also stands for the rows of zeros that follow it.
  void run_cell(const Product<T, B>& layer, const Needed& own, ResultBlock block, int64_t m, bool is_final) const {
    const Product<T, B> columns = product_columns(layer, block.column, block.columns);
    if (own.rows.empty()) {
      kernel_(product_rows(columns, block.row, block.rows), own);
    } else {
      const int64_t first = block.row == 0 ? 0 : own.rows[block.row];
      const int64_t end = block.row + block.rows == m ? p_.m : own.rows[block.row + block.rows];
      multiply_nonzero_rows(columns, first, end, own.rows.subspan(block.row, block.rows), kernel_);
      block.row = first;
      block.rows = end - first;
    }
    if (is_final && epilogue_ != nullptr) (*epilogue_)(block);
  }

  void add_partial_sums(const T* sums, int64_t count) const {
    constexpr int64_t kAddedPerThread = 1 << 13;
    parallel_for(p_.m, count_steps(kAddedPerThread, count * p_.n), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t layer = 0; layer < count; ++layer)
          add_elements(sums + (layer * p_.m + i) * p_.n, p_.n, p_.out + i * p_.out_row_stride);
      }
      if (epilogue_ != nullptr) (*epilogue_)({begin, end - begin, 0, p_.n});
    });
  }

  const Product<T, B>& p_;
  const Needed& needed_;
  CellKernel<T, B> kernel_;
  int threads_;
  const Epilogue* epilogue_;
};

}  // namespace

template <class T, class B>
void multiply_in_cells(const Product<T, B>& product, const Needed& needed, CellKernel<T, B> kernel, int threads,
                       const Epilogue* epilogue) {
  Cells<T, B>(product, needed, kernel, threads, epilogue).run();
}

#define PULLBACK_INSTANTIATE(T, B) \
  template void multiply_in_cells(const Product<T, B>&, const Needed&, CellKernel<T, B>, int, const Epilogue*)
PULLBACK_INSTANTIATE(float, float);
PULLBACK_INSTANTIATE(double, double);
PULLBACK_INSTANTIATE(BFloat16, BFloat16);
PULLBACK_INSTANTIATE(Float16, Float16);
PULLBACK_INSTANTIATE(float, BFloat16);
PULLBACK_INSTANTIATE(float, Float16);
#undef PULLBACK_INSTANTIATE

}  // namespace pullback::kernels
