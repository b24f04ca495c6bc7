#include "pullback/compiler/codegen/compiled_loop.h"

#include <cstring>
#include <deque>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/compiler/codegen/machine_code.h"
#include "pullback/kernels/gemm/parts.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::codegen {
namespace {

using graph::Role;
using kernels::count_steps;

constexpr int64_t kLongestSection = 4096;
/// The partial sum of a column is not kept in a wider dtype, so it takes only a few rows to limit rounding error. The
/// partial sums are then added pairwise.
constexpr int64_t kRowsPerColumnSum = 32;

/// The estimated time for one point of the loop, where copying one element takes 1.
int64_t cost_of_point(const LoopBody& loop_body) {
  const auto calls = std::ranges::count(loop_body.instructions, Opcode::call, &Instruction::opcode);
  return 1 + std::ssize(loop_body.arrays) / 2 + 8 * calls;
}

}  // namespace

CompiledLoop::CompiledLoop(const graph::Graph& graph, const graph::Loop& loop, bool any_length)
    : columns_(loop.extents.empty() ? 1 : loop.extents.back()), lowered_(lower(graph, loop)) {
  for (const int64_t multiple : {kNarrowestVector, kWidestVector}) {
    if (!any_length && columns_ % multiple == 0) lowered_.loop_body.row_multiple = multiple;
  }
  entry_ = machine_code(loop_body());

  const size_t rank = loop.extents.size();
  row_axes_ = rank > 1 ? Ints(loop.extents.begin(), loop.extents.end() - 1) : Ints{1};
  const auto step = [&](size_t array, size_t axis) {
    return bindings()[array].access.strides[axis] * item_size(loop_body().arrays[array].dtype);
  };
  for (size_t axis = 0; axis < row_axes_.size(); ++axis) {
    for (size_t i = 0; i < bindings().size(); ++i) row_steps_.push_back(rank > 1 ? step(i, axis) : 0);
  }
  for (size_t i = 0; i < bindings().size(); ++i) {
    steps_.push_back(rank > 1 ? step(i, rank - 2) : 0);
    steps_.push_back(rank > 0 ? step(i, rank - 1) : 0);
    value_dtypes_.push_back(graph.values[bindings()[i].access.value].dtype);
    sums_in_place_ &= bindings()[i].role != Role::total_sum && value_dtypes_[i] == loop_body().arrays[i].dtype;
  }

  for (size_t i = 0; i < bindings().size(); ++i) {
    const std::optional<graph::Pick>& pick = bindings()[i].pick;
    if (!pick) continue;
    tables_.push_back(static_cast<int64_t>(i));
    steps_.insert(steps_.end(), {pick->size, pick->stride * item_size(value_dtypes_[i])});
  }

  section_ = loop.needs_whole_rows() ? columns_ : std::min(columns_, kLongestSection);
  items_ = sections_ = count_steps(columns_, section_);
  for (const int64_t extent : row_axes_) items_ *= extent;
  grain_ = kernels::grain_for(section_ * cost_of_point(loop_body()));
  if (loop.has(Role::total_sum)) items_per_sum_ = grain_;
  if (loop.has(Role::column_sum)) items_per_sum_ = kRowsPerColumnSum;
}

// Indices were checked when their op was recorded, but the program may have spoilt them before the backward pass.
void CompiledLoop::enter(std::byte* const* arrays, int64_t rows, int64_t columns) const {
  for (const int64_t table : tables_) {
    const graph::Pick& pick = *bindings()[table].pick;
    const int64_t indices = loop_body().arrays[table].index, least = pick.from_end ? -pick.size : 0;
    for (int64_t row = 0; row < rows; ++row) {
      int64_t index = 0;
      std::memcpy(&index, arrays[indices] + row * steps_[2 * indices], sizeof index);
      check<IndexError>(index >= least && index < pick.size, "index {} is out of bounds for dimension {} with size {}",
                        index, pick.axis, pick.size);
    }
  }
  entry_(arrays, steps_.data(), formula_kernels(), rows, columns);
}

void CompiledLoop::run_items(Arrays first, int64_t begin, int64_t end) const {
  if (begin == 0 && sections_ == 1 && row_axes_.size() == 1) return enter(first.data(), end, columns_);
  const size_t count = first.size();
  Addresses at(count);
  while (begin < end) {
    int64_t row = begin / sections_;
    const int64_t column = begin % sections_ * section_;
    const int64_t rows = sections_ > 1 ? 1 : std::min(end - begin, row_axes_.back() - row % row_axes_.back());
    for (size_t i = 0; i < count; ++i) at[i] = first[i] + column * steps_[2 * i + 1];
    for (size_t axis = row_axes_.size(); row > 0; row /= row_axes_[axis]) {
      const int64_t position = row % row_axes_[--axis];
      for (size_t i = 0; i < count; ++i) at[i] += position * row_steps_[axis * count + i];
    }
    enter(at.data(), rows, std::min(section_, columns_ - column));
    begin += rows;
  }
}

/// Each task adds into its own partial sums, which are reduced at the end. The tasks do not depend on the number of
/// threads, so neither does the result.
void CompiledLoop::run_with_sums(Arrays first) const {
  struct Partials {
    size_t array;
    int64_t length;
    int64_t bytes;  ///< The size of one task's partial sums.
  };
  const int64_t tasks = count_steps(items_, items_per_sum_);
  if (tasks == 1 && sums_in_place_) {
    for (size_t i = 0; i < first.size(); ++i) {
      if (bindings()[i].role != Role::map) std::memset(first[i], 0, columns_ * item_size(value_dtypes_[i]));
    }
    return run_items(first, 0, items_);
  }
  std::vector<Partials> sums;
  std::deque<Scratch<std::byte>> memory;
  for (size_t i = 0; i < first.size(); ++i) {
    if (bindings()[i].role == Role::map) continue;
    const int64_t length = bindings()[i].role == Role::column_sum ? columns_ : 1;
    sums.push_back({i, length, length * item_size(loop_body().arrays[i].dtype)});
    memory.emplace_back(tasks * sums.back().bytes);
  }
  parallel_for(tasks, count_steps(grain_, items_per_sum_), [&](int64_t begin, int64_t end) {
    Addresses own(first.begin(), first.end());
    for (int64_t task = begin; task < end; ++task) {
      for (size_t i = 0; i < sums.size(); ++i) {
        own[sums[i].array] = memory[i].data() + task * sums[i].bytes;
        std::memset(own[sums[i].array], 0, sums[i].bytes);
      }
      run_items({own.data(), own.size()}, task * items_per_sum_, std::min(items_, (task + 1) * items_per_sum_));
    }
  });
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto [array, length, bytes] = sums[i];
    const std::array<int64_t, 2> shape{tasks, length}, into{0, 1}, from{length, 1};
    kernels::reduce(kernels::Reduction::sum, shape, {first[array], value_dtypes_[array], into.data()},
                    {memory[i].data(), loop_body().arrays[array].dtype, from.data()});
  }
}

void CompiledLoop::run(Arrays first) const {
  if (items_per_sum_ > 0) {
    run_with_sums(first);
  } else {
    parallel_for(items_, grain_, [&](int64_t begin, int64_t end) { run_items(first, begin, end); });
  }
}

void CompiledLoop::run_block(Arrays first, const kernels::ResultBlock& block) const {
  Addresses at(first.begin(), first.end());
  for (size_t i = 0; i < at.size(); ++i) at[i] += block.row * steps_[2 * i] + block.column * steps_[2 * i + 1];
  enter(at.data(), block.rows, block.columns);
}

}  // namespace pullback::codegen
