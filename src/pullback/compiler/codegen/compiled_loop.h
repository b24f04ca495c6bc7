// Runs generated code over a loop nest, on the thread pool.
#pragma once

#include <span>

#include "pullback/compiler/codegen/llvm_text.h"
#include "pullback/compiler/codegen/lower.h"
#include "pullback/kernels/gemm/gemm.h"

namespace pullback::codegen {

/// A loop body bound to the sizes and strides of one loop. No result depends on the number of threads.
class CompiledLoop {
 public:
  /// If `any_length` is set, the code serves rows of every length. Otherwise it omits the remainder loops that this
  /// loop's row length does not need.
  CompiledLoop(const graph::Graph& graph, const graph::Loop& loop, bool any_length);

  const LoopBody& loop_body() const { return lowered_.loop_body; }
  const std::vector<Binding>& bindings() const { return lowered_.bindings; }
  Entry entry() const { return entry_; }

  /// The address of each binding's first element.
  using Arrays = std::span<std::byte* const>;

  void run(Arrays first) const;
  /// Runs the loop over one block of a matrix product's result, on this thread. The loop must have two axes and no
  /// reductions, and must have been compiled with `any_length`.
  void run_block(Arrays first, const kernels::ResultBlock& block) const;

 private:
  using Addresses = SmallVector<std::byte*, 32>;

  void enter(std::byte* const* arrays, int64_t rows, int64_t columns) const;
  /// Runs a range of items. An item is the unit of parallel work: a row, or a section of a long row.
  void run_items(Arrays first, int64_t begin, int64_t end) const;
  void run_with_sums(Arrays first) const;

  Entry entry_;
  Ints row_axes_;                   ///< All extents except the last; never empty.
  std::vector<int64_t> row_steps_;  ///< In bytes, for each of those axes and each array.
  std::vector<int64_t> steps_;      ///< As an `Entry` takes them.
  int64_t columns_;
  int64_t section_;   ///< The most columns in one item.
  int64_t sections_;  ///< The number of items in a row.
  int64_t items_;
  int64_t grain_;              ///< The fewest items that are worth a thread.
  int64_t items_per_sum_ = 0;  ///< How many items add to one partial sum; 0 if the loop has no column or total sum.
  bool sums_in_place_ = true;  ///< Whether a single task can add straight into the results.
  Ints tables_;                ///< The arrays whose rows an index picks.
  Lowered lowered_;
  std::vector<DType> value_dtypes_;  ///< The dtype of each binding's value. It differs from the array's only for a sum.
};

}  // namespace pullback::codegen
