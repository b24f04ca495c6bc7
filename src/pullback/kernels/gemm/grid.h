// How a product is cut into cells for threads.
#pragma once

#include <cstdint>

namespace pullback::kernels {

struct GridProblem {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t panel_width;  ///< Cells are a multiple of it wide.
  bool copies_a;
  bool may_split_sums = false;
  bool copies_b = true;
};

/// Each cell is a product of its own, which packs its operands into its own core's cache and waits for no other.
struct ResultGrid {
  int64_t cell_rows;
  int64_t cell_columns;
  int64_t cell_terms;  ///< If these are not all the terms, the cells' partial sums are added afterwards.
};

/// Depends on nothing but its arguments, so the order of each sum does not depend on which thread gets which cell.
ResultGrid choose_result_grid(const GridProblem& problem, int threads);

}  // namespace pullback::kernels
