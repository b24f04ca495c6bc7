// `empty`, `zeros`, `ones`, `full`, `eye` and their kin. An option that is left out means the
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
Tensor ones_like(const Tensor& prototype, TensorOptions options = {});

/// Zeros that take no memory, because every stride is 0. They cannot be written to.
Tensor expanded_zeros(ShapeRef shape, TensorOptions options = {});
Tensor eye(SymInt rows, std::optional<SymInt> columns = {}, TensorOptions options = {});

/// A copy of `count` contiguous elements, as a vector.
Tensor copy_of_memory(const void* data, DType dtype, size_t count);

/// The `new_*` functions take the dtype and device of `prototype`. If that is a subclass, so is the result.
Tensor new_zeros(const Tensor& prototype, ShapeRef shape, TensorOptions options = {});
Tensor new_ones(const Tensor& prototype, ShapeRef shape, TensorOptions options = {});
Tensor new_empty(const Tensor& prototype, ShapeRef shape, TensorOptions options = {});
Tensor new_full(const Tensor& prototype, ShapeRef shape, Scalar value, TensorOptions options = {});
Tensor new_empty_strided(const Tensor& prototype, ShapeRef shape, ShapeRef strides, TensorOptions options = {});
/// A tensor without axes, of the default dtype unless another is given.
Tensor scalar_tensor(Scalar value, TensorOptions options = {});
/// `order` lists the axes from the outermost in memory to the innermost.
Tensor empty_permuted(ShapeRef shape, IntList order, TensorOptions options = {});

}  // namespace pullback
