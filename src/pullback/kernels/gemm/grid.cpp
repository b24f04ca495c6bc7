#include "pullback/kernels/gemm/grid.h"

#include <initializer_list>
#include <limits>

#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {
namespace {

// What it costs to bring an element of an operand to the tiles, in multiply-adds.
constexpr int64_t kPackedElementCost = 6;
constexpr int64_t kStreamedElementCost = 2;

struct PricedGrid {
  ResultGrid grid;
  int64_t cell_cost;  ///< For each term of the sums.
};

/// Of the grids with at most `cells` cells, the one whose largest cell is done soonest.
PricedGrid cheapest_grid(const GridProblem& p, int64_t cells) {
  const int64_t a_cost = p.copies_a ? kPackedElementCost : kStreamedElementCost;
  PricedGrid best = {{}, std::numeric_limits<int64_t>::max()};
  for (int64_t across = 1; across <= cells; ++across) {
    const int64_t rows = count_steps(p.m, cells / across);
    const int64_t columns = pad_to(count_steps(p.n, across), p.panel_width);
    const int64_t cost = rows * columns + rows * a_cost + columns * kPackedElementCost;
    if (cost < best.cell_cost) best = {{rows, columns}, cost};
  }
  return best;
}

}  // namespace

ResultGrid choose_result_grid(const GridProblem& problem, int threads) {
  // Several cells for each thread let a fast core make up for a slow one. That is worth up to 1% of extra packing, but
  // only for large cells: small ones gain more from finding their operands in the cache where the last kernel left
  // them.
  constexpr int64_t kLeastSpareCellWork = 1 << 23;
  const PricedGrid coarse = cheapest_grid(problem, threads);
  for (const int64_t each : {8, 6, 4, 3}) {
    if (coarse.grid.cell_rows * coarse.grid.cell_columns / each < kLeastSpareCellWork / problem.k) continue;
    const PricedGrid fine = cheapest_grid(problem, each * threads);
    if (fine.cell_cost * each <= coarse.cell_cost + coarse.cell_cost / 100) return fine.grid;
  }
  return coarse.grid;
}

}  // namespace pullback::kernels
