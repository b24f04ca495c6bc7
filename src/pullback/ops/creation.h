// Ops that make tensors from nothing. Options left out mean the default dtype and the CPU or, for `*_like`, the
// model's.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor empty(ShapeRef shape, TensorOptions options = {});
Tensor empty_strided(ShapeRef shape, ShapeRef strides, TensorOptions options = {});
Tensor zeros(ShapeRef shape, TensorOptions options = {});
Tensor ones(ShapeRef shape, TensorOptions options = {});
/// The dtype follows the value's kind unless it is given.
Tensor full(ShapeRef shape, Scalar value, TensorOptions options = {});

Tensor empty_like(const Tensor& model, TensorOptions options = {}, MemoryFormat format = MemoryFormat::preserve);
Tensor full_like(const Tensor& model, Scalar value, TensorOptions options = {},
                 MemoryFormat format = MemoryFormat::preserve);
Tensor zeros_like(const Tensor& model, TensorOptions options = {});
/// With the dtype and device of `model`, and of its kind if it is a subclass.
Tensor new_zeros(const Tensor& model, ShapeRef shape);
Tensor ones_like(const Tensor& model, TensorOptions options = {});

/// Zeros that take no memory, because every stride is 0. They cannot be written to.
Tensor expanded_zeros(ShapeRef shape, TensorOptions options = {});

/// 0, 1, ... as int64 unless another dtype is given.
Tensor arange(SymInt count, TensorOptions options = {});
Tensor arange(Scalar start, Scalar end, Scalar step = 1, TensorOptions options = {});
Tensor arange(std::floating_point auto end, TensorOptions options = {}) { return arange(0.0, end, 1, options); }
Tensor linspace(double start, double end, SymInt steps, TensorOptions options = {});
Tensor eye(SymInt rows, std::optional<SymInt> columns = {}, TensorOptions options = {});

/// A copy of `count` contiguous elements, as a vector.
Tensor copy_of_memory(const void* data, DType dtype, size_t count);

/// A vector holding a copy of `values`: `tensor({1.0F, 2.0F})`.
template <class T>
Tensor tensor(std::initializer_list<T> values) {
  return copy_of_memory(values.begin(), dtype_of<T>, values.size());
}
template <class T>
Tensor tensor(const std::vector<T>& values) {
  return copy_of_memory(values.data(), dtype_of<T>, values.size());
}

}  // namespace pullback
