#include "pullback/kernels/gemm/grid.h"

#include <initializer_list>
#include <limits>

#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {
namespace {

// What it costs to bring an element of an operand to the tiles, in multiply-adds.
constexpr int64_t kPackedElementCost = 6;
constexpr int64_t kStreamedElementCost = 2;
// What it costs to add an element of a partial sum that another core has made, and to start the threads for that.
constexpr int64_t kPartialSumCost = 48;
constexpr int64_t kSecondLoopCost = 1 << 16;
constexpr int64_t kLeastCellTerms = 128;

struct PricedGrid {
  ResultGrid grid;
  double cell_cost;
};

/// Of the grids with at most `cells` cells, the one whose largest cell is done soonest.
PricedGrid cheapest_grid(const GridProblem& p, int64_t cells) {
  const int64_t a_cost = p.copies_a ? kPackedElementCost : kStreamedElementCost;
  const int64_t b_cost = p.copies_b ? kPackedElementCost : 0;
  const int64_t most_layers = p.may_split_sums ? std::clamp<int64_t>(p.k / kLeastCellTerms, 1, cells) : 1;
  PricedGrid best = {{}, std::numeric_limits<double>::infinity()};
  for (int64_t layers = 1; layers <= most_layers; ++layers) {
    if (cells % layers != 0 && layers != most_layers) continue;
    const int64_t terms = layers == 1 ? p.k : pad_to(count_steps(p.k, layers), 16), each = cells / layers;
    // Only the widest grid for each number of rows can be the best.
    for (int64_t down = 1; down <= each; down = each / (each / down) + 1) {
      const int64_t across = each / down;
      const int64_t rows = count_steps(p.m, each / across), columns = pad_to(count_steps(p.n, across), p.panel_width);
      const int64_t used = std::min(columns, p.n);
      double cost = static_cast<double>(rows * used + rows * a_cost + used * b_cost) * terms;
      if (layers > 1) cost += static_cast<double>(rows * used * kPartialSumCost + kSecondLoopCost);
      if (cost < best.cell_cost) best = {{rows, columns, terms}, cost};
    }
  }
  return best;
}

}  // namespace

ResultGrid choose_result_grid(const GridProblem& problem, int threads) {
  // Several cells for each thread let a fast core make up for a slow one. That is worth up to 1% of extra packing, but
  // only for large cells: small ones gain more from finding their operands in the cache where the last kernel left
  // them.
  constexpr double kLeastSpareCellWork = 1 << 23;
  const PricedGrid coarse = cheapest_grid(problem, threads);
  for (const int64_t each : {8, 6, 4, 3}) {
    if (coarse.cell_cost / each < kLeastSpareCellWork) continue;
    const PricedGrid fine = cheapest_grid(problem, each * threads);
    if (fine.cell_cost * each <= 1.01 * coarse.cell_cost) return fine.grid;
  }
  return coarse.grid;
}

}  // namespace pullback::kernels
