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
  /// If `any_length`, the code serves rows of every length; otherwise it leaves out the tails that this loop lacks.
  CompiledLoop(const graph::Graph& graph, const graph::Loop& loop, bool any_length);

  const LoopBody& loop_body() const { return lowered_.loop_body; }
  const std::vector<Binding>& bindings() const { return lowered_.bindings; }
  Entry entry() const { return entry_; }

  /// `origins` has, for each binding, the address from which the offsets of its value count.
  void run(std::span<std::byte* const> origins) const;
  /// Runs some of a loop of two axes without folds, on this thread. It must serve any length.
  void run_block(std::span<std::byte* const> origins, const kernels::ResultBlock& block) const;

 private:
  using Addresses = SmallVector<std::byte*, 24>;

  Addresses first_elements(std::span<std::byte* const> origins) const;
  /// An item is a row, or a section of one.
  void run_items(const Addresses& first, int64_t begin, int64_t end) const;
  void run_with_sums(const Addresses& first) const;

  Lowered lowered_;
  std::vector<DType> value_dtypes_;  ///< For each binding. Only that of a sum differs from its array's.
  Entry entry_;
  Ints row_axes_;                   ///< The extents but the last; at least one.
  std::vector<int64_t> row_steps_;  ///< In bytes, for each of those axes and each array.
  std::vector<int64_t> steps_;      ///< As an `Entry` takes them.
  int64_t columns_;
  int64_t section_;   ///< The most columns of an item.
  int64_t sections_;  ///< In a row.
  int64_t items_;
  int64_t grain_;              ///< The fewest items that are worth a thread.
  int64_t items_per_sum_ = 0;  ///< How many share a partial result; 0 if there are none.
};

}  // namespace pullback::codegen
