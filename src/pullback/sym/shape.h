// Lists of sizes, and the arithmetic on them that every layer shares.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pullback/base/error.h"
#include "pullback/base/list_ref.h"
#include "pullback/base/small_vector.h"
#include "pullback/sym/sym_int.h"

namespace pullback {

inline constexpr size_t kMostAxes = 64;

/// Sizes or strides.
using Shape = SmallVector<SymInt, 5>;
using IntList = ListRef<int64_t>;
using Ints = SmallVector<int64_t, 6>;

/// A borrowed list of sizes or strides, which may also be plain integers.
class ShapeRef : public ListRef<SymInt> {
 public:
  using ListRef::ListRef;
  ShapeRef(ListRef<SymInt> sizes) : ListRef(sizes) {}
  ShapeRef(IntList numbers);
  ShapeRef(const std::vector<int64_t>& numbers) : ShapeRef(IntList(numbers)) {}

  Shape copy() const { return {begin(), end()}; }
  /// Throws if a size is symbolic.
  IntList numbers() const {
    for (const SymInt size : *this) check(!size.is_symbolic(), "the size {} is symbolic, but a number is needed", size);
    return {reinterpret_cast<const int64_t*>(data()), size()};
  }
};

std::string to_string(ShapeRef shape);
inline std::string to_string(const Shape& shape) { return to_string(ShapeRef(shape)); }

SymInt element_count(ShapeRef shape);
Shape contiguous_strides(ShapeRef shape);
bool is_contiguous(ShapeRef shape, ShapeRef strides);

/// Whether the elements fill one block of memory, each once, in any order of axes.
bool is_dense(ShapeRef shape, ShapeRef strides);
/// False only if every element is sure to have a place of its own.
bool may_overlap(ShapeRef shape, ShapeRef strides);
/// Strides without gaps that order the axes as `strides` does.
Shape dense_strides_like(ShapeRef shape, ShapeRef strides);
/// The distance from the first element to one past the last; 0 if there is none.
SymInt memory_span(ShapeRef shape, ShapeRef strides);

/// Grows `shape` to its broadcast with `other`.
void broadcast_into(Shape& shape, ShapeRef other, std::string_view op);
bool broadcasts_to(ShapeRef from, ShapeRef to);

/// The strides under which the same memory has `new_shape`, if there are any.
std::optional<Shape> reshaped_strides(ShapeRef shape, ShapeRef strides, ShapeRef new_shape);

/// Counts a negative axis from the end. A zero-dimensional tensor accepts 0 and -1.
inline int64_t wrap_axis(int64_t axis, int64_t rank) {
  const int64_t bound = std::max<int64_t>(rank, 1);
  check<IndexError>(
      axis >= -bound && axis < bound, "Dimension out of range (expected to be in range of [{}, {}], but got {})",
      -bound, bound - 1, axis);
  return axis < 0 ? axis + bound : axis;
}

/// Wraps each axis, and refuses one that appears twice.
Ints wrap_axes(IntList axes, int64_t rank, std::string_view op);

}  // namespace pullback
