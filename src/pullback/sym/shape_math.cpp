#include "pullback/sym/shape_math.h"

#include <numeric>

#include "pullback/sym/shape_env.h"

namespace pullback {
namespace {

/// The axes from the smallest stride to the largest; among equals, the last axis first.
Ints axes_by_stride(ShapeRef strides) {
  Ints order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return strides[a] == strides[b] ? a > b : strides[a] < strides[b];
  });
  return order;
}

}  // namespace

bool is_contiguous(ShapeRef shape, ShapeRef strides) {
  SymInt expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return shape.contains(0);
    expected *= shape[axis];
  }
  return true;
}

bool is_dense(ShapeRef shape, ShapeRef strides) {
  SymInt expected = 1;
  for (const int64_t axis : axes_by_stride(strides)) {
    if (shape[axis] != 1 && strides[axis] != expected) return shape.contains(0);
    expected *= shape[axis];
  }
  return true;
}

bool may_overlap(ShapeRef shape, ShapeRef strides) {
  SymInt covered = 1;
  for (const int64_t axis : axes_by_stride(strides)) {
    if (shape[axis] > 1 && strides[axis] < covered) return !shape.contains(0);
    covered += (shape[axis] - 1) * strides[axis];
  }
  return false;
}

Shape dense_strides_like(ShapeRef shape, ShapeRef strides) {
  // An expanded axis (stride 0) says nothing about the order, so it keeps its place.
  Ints order = axes_by_stride(strides);
  const int64_t* next = std::find_if(order.begin(), order.end(), [&](int64_t axis) { return strides[axis] != 0; });
  Shape dense(shape.size());
  SymInt stride = 1;
  for (size_t place = shape.size(); place-- > 0;) {
    const size_t axis = strides[place] == 0 ? place : *next++;
    dense[axis] = stride;
    if (shape[axis] != 0) stride *= shape[axis];
  }
  return dense;
}

SymInt memory_span(ShapeRef shape, ShapeRef strides) {
  if (shape.contains(0)) return 0;
  SymInt span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) span += (shape[axis] - 1) * strides[axis];
  return span;
}

void broadcast_into(Shape& shape, ShapeRef other, std::string_view op) {
  const size_t common = std::min(shape.size(), other.size());
  for (size_t back = 1; back <= common; ++back) {
    const SymInt a = shape[shape.size() - back];
    const SymInt b = other[other.size() - back];
    check(a == 1 || b == 1 || a == b,
          "{}: cannot broadcast {} with {}: the size of tensor a ({}) must match the size of tensor b ({})", op, shape,
          other, a, b);
  }
  while (shape.size() < other.size()) shape.insert(shape.begin(), 1);
  for (size_t back = 1; back <= other.size(); ++back) {
    if (SymInt& size = shape[shape.size() - back]; size == 1) size = other[other.size() - back];
  }
}

bool broadcasts_to(ShapeRef from, ShapeRef to) {
  return from.size() <= to.size() &&
         std::equal(
             from.begin(), from.end(), to.end() - from.size(), [](SymInt a, SymInt b) { return a == 1 || a == b; });
}

std::optional<Shape> reshaped_strides(ShapeRef shape, ShapeRef strides, ShapeRef new_shape) {
  // An exported program asks this again whenever it runs, so the answer is no condition on its sizes.
  std::optional<ShapeEnv::Unguarded> unguarded;
  for (const ShapeRef sizes : {shape, strides}) {
    const auto* symbolic = std::ranges::find_if(sizes, &SymInt::is_symbolic);
    if (symbolic != sizes.end() && !unguarded) unguarded.emplace(*symbolic->expression().env);
  }
  if (is_contiguous(shape, strides)) return contiguous_strides(new_shape);
  // From the innermost axis outwards, each new axis is cut from a run of evenly spaced elements. A run that is too
  // short grows by the next old axis, which must continue it.
  Shape result(new_shape.size());
  size_t unused = shape.size();
  SymInt run = 1;
  SymInt spacing = 1;
  for (size_t axis = new_shape.size(); axis-- > 0;) {
    while (run % new_shape[axis] != 0) {
      if (shape[--unused] == 1) continue;
      if (run == 1) spacing = strides[unused];
      if (strides[unused] != run * spacing) return std::nullopt;
      run *= shape[unused];
    }
    result[axis] = spacing;
    spacing *= new_shape[axis];
    run = run / new_shape[axis];
  }
  return result;
}

Ints wrap_axes(IntList axes, int64_t rank, std::string_view op) {
  Ints wrapped;
  for (const int64_t axis : axes) {
    const int64_t found = wrap_axis(axis, rank);
    check(!IntList(wrapped).contains(found), "{}: dim {} appears multiple times in the list of dims", op, found);
    wrapped.push_back(found);
  }
  return wrapped;
}

}  // namespace pullback
