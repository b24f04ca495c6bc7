// Reads and writes at positions given by index arrays: gather, scatter, advanced indexing and embeddings.
#pragma once

#include <string_view>

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// Positions along one axis of the indexed operand, one for each point of the loop nest.
struct IndexArray {
  const int64_t* data;
  const int64_t* strides;  ///< The strides of `data` over the loop nest.
  int64_t axis;            ///< Its number in the indexed operand, for the error message.
  int64_t axis_size;
  int64_t axis_stride;
};

struct Indices {
  std::span<const IndexArray> arrays;
  bool from_end;        ///< Whether -1 names the last element; if not, it is out of bounds.
  std::string_view op;  ///< Opens the message of the IndexError that a bad index throws.
  /// True if two points can hit the same element only when they differ just along axes where the indexed operand's
  /// stride is 0. Threads may then split the other axes.
  bool keeps_lines_apart = false;
  /// Whether `scatter` checks all indices before it writes, which a target that nobody has seen yet does not need.
  bool checks_first = true;
};

/// out[p] = source[p + indices(p)] for each point p of `shape`, where `source.strides` is over the loop nest (0 along
/// the axes that only the indices follow). The two dtypes are equal.
void gather(Extents shape, const Strided& out, const Strided& source, const Indices& indices);

/// What becomes of an element when a value arrives. `max` and `min` propagate NaN, and take no complex numbers.
enum class Combine : uint8_t { replace, add, max, min };

/// Combines target[p + indices(p)] with values[p]. Writes to one element land in the order of the loop nest, for any
/// number of threads. Halves are summed in float32 and rounded once. The two dtypes are equal.
void scatter(Extents shape, const Strided& target, const Strided& values, const Indices& indices, Combine combine);

/// Writes the coordinates of the first `count` true elements of a contiguous mask with at least one axis, in order.
void list_positions(Extents shape, const bool* mask, int64_t count, int64_t* coordinates);

}  // namespace pullback::kernels
