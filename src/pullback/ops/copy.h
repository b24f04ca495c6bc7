// Copies, conversions between dtypes, devices and memory formats, and reading a value.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor clone(const Tensor& input, MemoryFormat format = MemoryFormat::preserve);
/// The input itself if it already has the format.
Tensor contiguous(const Tensor& input, MemoryFormat format = MemoryFormat::contiguous);
/// The input itself if nothing changes and `copy` is false.
Tensor to(const Tensor& input, TensorOptions options, MemoryFormat format = MemoryFormat::preserve, bool copy = false);
bool is_contiguous(const Tensor& input, MemoryFormat format);

/// A new tensor like `model` that holds `source`, broadcast and converted.
Tensor copy(const Tensor& model, const Operand& source);

class Op;

namespace detail {

/// The strides of a new tensor shaped like `model` in the given format.
Shape strides_for(const Tensor& model, MemoryFormat format);

/// `copy(model, source, non_blocking)`, for passes that make copies of their own.
const Op& copy_primitive();

}  // namespace detail
}  // namespace pullback
