// Loop nests over strided operands: making them short, and walking any part of them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "pullback/base/small_vector.h"
#include "pullback/kernels/steps.h"
#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// The fewest elements of the cheapest kind of work, such as a copy, that repay the waking of a thread.
inline constexpr int64_t kElementsPerThread = 16384;

/// The grain of a parallel loop whose items each cost as much as copying `elements` elements.
inline int64_t grain_for(int64_t elements) { return kElementsPerThread / std::max<int64_t>(elements, 1) + 1; }

inline void* element_at(const Strided& operand, int64_t offset) {
  return static_cast<std::byte*>(operand.data) + offset * item_size(operand.dtype);
}

inline constexpr size_t kMostOperands = 5;

/// A distance in elements for each operand of a nest.
using Offsets = std::array<int64_t, kMostOperands>;

struct Loop {
  int64_t size = 1;
  Offsets strides = {};

  /// The loop over the pieces of this one. The last piece may be short.
  Loop in_pieces(int64_t piece) const {
    Loop pieces{count_steps(size, piece), strides};
    for (int64_t& stride : pieces.strides) stride *= piece;
    return pieces;
  }
};

/// Innermost first, unlike `Extents`.
using LoopNest = SmallVector<Loop, 6>;

/// Takes the strides of each operand, and leaves out the axes of size 1.
LoopNest make_nest(Extents shape, std::span<const int64_t* const> strides);

/// Orders the loops by the strides of `operand`. Loops along which its stride is 0 go outermost.
void sort_loops(LoopNest& nest, size_t operand);

/// Merges neighbouring loops that every operand walks with a single stride, which keeps the order of the points. Then
/// adds outer loops of size 1 until there are at least `least` loops.
void merge_loops(LoopNest& nest, size_t least);

int64_t count_points(const LoopNest& nest);

/// An odometer over a nest that has points. It starts at the point with the given number.
class Cursor {
 public:
  Cursor(std::span<const Loop> loops, int64_t point) : loops_(loops), indices_(loops.size(), 0) {
    for (size_t i = 0; point > 0; ++i) {
      move(i, point % loops[i].size);
      point /= loops[i].size;
    }
  }

  const Offsets& offsets() const { return offsets_; }
  int64_t index(size_t loop) const { return indices_[loop]; }

  void next() {
    for (size_t i = 0; i < loops_.size(); ++i) {
      if (indices_[i] + 1 < loops_[i].size) return move(i, 1);
      move(i, -indices_[i]);
    }
  }

 private:
  void move(size_t loop, int64_t steps) {
    indices_[loop] += steps;
    for (size_t k = 0; k < kMostOperands; ++k) offsets_[k] += steps * loops_[loop].strides[k];
  }

  std::span<const Loop> loops_;
  SmallVector<int64_t, 6> indices_;
  Offsets offsets_ = {};
};

/// Covers the points [begin, end) with calls of `body(offsets, count)`, each for a run along the innermost loop.
template <class Body>
void for_each_run(const LoopNest& nest, int64_t begin, int64_t end, const Body& body) {
  if (begin == end) return;
  const Loop& inner = nest.front();
  Cursor outer({nest.begin() + 1, nest.end()}, begin / inner.size);
  for (int64_t skipped = begin % inner.size; begin < end; skipped = 0, outer.next()) {
    Offsets offsets = outer.offsets();
    for (size_t k = 0; k < kMostOperands; ++k) offsets[k] += skipped * inner.strides[k];
    const int64_t count = std::min(inner.size - skipped, end - begin);
    body(offsets, count);
    begin += count;
  }
}

}  // namespace pullback::kernels
