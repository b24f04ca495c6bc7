// Lists of sizes and axes.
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

/// Counts a negative axis from the end. A zero-dimensional tensor accepts 0 and -1.
inline int64_t wrap_axis(int64_t axis, int64_t rank) {
  const int64_t bound = std::max<int64_t>(rank, 1);
  check<IndexError>(
      axis >= -bound && axis < bound, "Dimension out of range (expected to be in range of [{}, {}], but got {})",
      -bound, bound - 1, axis);
  return axis < 0 ? axis + bound : axis;
}

}  // namespace pullback
