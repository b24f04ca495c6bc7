// The arithmetic on shapes and strides that the layers share.
#pragma once

#include <optional>
#include <string_view>

#include "pullback/sym/shape.h"

namespace pullback {

bool is_contiguous(ShapeRef shape, ShapeRef strides);

/// Whether the elements fill one block of memory, each once, in any order of axes.
bool is_dense(ShapeRef shape, ShapeRef strides);
/// Whether two elements could share an address. It is conservative: false means that they certainly do not.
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

/// Wraps each axis, and refuses one that appears twice.
Ints wrap_axes(IntList axes, int64_t rank, std::string_view op);

}  // namespace pullback
