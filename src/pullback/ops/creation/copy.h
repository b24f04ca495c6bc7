// Copies of a tensor: `clone`, `contiguous`, conversions with `to`, `copy_`, `fill_`, and reading a value with `item`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor clone(const Tensor& input, MemoryFormat format = MemoryFormat::preserve);
/// The input itself if it already has the format.
Tensor contiguous(const Tensor& input, MemoryFormat format = MemoryFormat::contiguous);
/// The input itself if nothing changes and `copy` is false.
Tensor to(const Tensor& input, TensorOptions options, MemoryFormat format = MemoryFormat::preserve, bool copy = false);
bool is_contiguous(const Tensor& input, MemoryFormat format);

/// A new tensor like `prototype` that holds `source`, broadcast and converted.
Tensor copy(const Tensor& prototype, const Operand& source);

class Op;

/// `copy`, for a single value.
Tensor fill(const Tensor& prototype, const Operand& value);
Tensor type_as(const Tensor& input, const Tensor& other);

namespace detail {

/// The strides of a new tensor shaped like `prototype` in the given format.
Shape strides_for(const Tensor& prototype, MemoryFormat format);

/// Converts a single value to the dtype and device of `target`, to which it will be written. A number must fit that
/// dtype.
Tensor as_element_of(const Tensor& target, const Tensor& value);

/// `copy(prototype, source, non_blocking)`, for passes that make copies of their own.
const Op& copy_primitive();

}  // namespace detail
}  // namespace pullback
