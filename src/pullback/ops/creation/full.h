// `empty`, `zeros`, `ones`, `full`, `eye`, and tensors from a list of numbers. An option that is left out means the
// default dtype and the CPU, or for the `*_like` functions, those of the prototype.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor empty(ShapeRef shape, TensorOptions options = {});
Tensor empty_strided(ShapeRef shape, ShapeRef strides, TensorOptions options = {});
Tensor zeros(ShapeRef shape, TensorOptions options = {});
Tensor ones(ShapeRef shape, TensorOptions options = {});
/// The dtype follows the value's kind unless it is given.
Tensor full(ShapeRef shape, Scalar value, TensorOptions options = {});

Tensor empty_like(const Tensor& prototype, TensorOptions options = {}, MemoryFormat format = MemoryFormat::preserve);
Tensor full_like(const Tensor& prototype, Scalar value, TensorOptions options = {},
                 MemoryFormat format = MemoryFormat::preserve);
Tensor zeros_like(const Tensor& prototype, TensorOptions options = {});
/// Zeros with the dtype and device of `prototype`. If that is a subclass, so is the result.
Tensor new_zeros(const Tensor& prototype, ShapeRef shape);
Tensor ones_like(const Tensor& prototype, TensorOptions options = {});

/// Zeros that take no memory, because every stride is 0. They cannot be written to.
Tensor expanded_zeros(ShapeRef shape, TensorOptions options = {});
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
