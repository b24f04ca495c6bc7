#include "pullback/core/op/kernel_support.h"

#include "pullback/kernels/copy.h"

namespace pullback::detail {

Ints broadcast_strides(const Tensor& tensor, size_t rank, std::optional<size_t> axes) {
  const IntList sizes = tensor.sizes().first(axes.value_or(tensor.dim()));
  const IntList own = tensor.strides();
  Ints strides(rank, 0);
  for (size_t back = 1; back <= std::min(rank, sizes.size()); ++back) {
    if (sizes[sizes.size() - back] != 1) strides[rank - back] = own[sizes.size() - back];
  }
  return strides;
}

void copy_elements(const Tensor& target, const Tensor& source) {
  if (target.is_same(source)) return;
  kernels::copy(extents(target), strided(target), strided(source, broadcast_strides(source, target.dim())));
}

Tensor plain_view(const Tensor& tensor, Geometry geometry) {
  return Tensor(make_ref<TensorImpl>(tensor.impl()->storage, std::move(geometry), tensor.dtype(), tensor.device()));
}

Tensor packed_copy(const Tensor& tensor, DType dtype) {
  Tensor copy = allocate_tensor(tensor.shape().copy(), {}, dtype, Device::cpu);
  copy_elements(copy, tensor);
  return copy;
}

Tensor packed(const Tensor& tensor, std::optional<DType> dtype) {
  if (!tensor.defined()) return tensor;
  const DType wanted = dtype.value_or(tensor.dtype());
  return tensor.is_contiguous() && tensor.dtype() == wanted ? tensor : packed_copy(tensor, wanted);
}

Tensor unexpanded(const Tensor& tensor, DType dtype) {
  if (tensor.is_contiguous()) return packed(tensor, dtype);
  Geometry geometry = tensor.geometry();
  for (size_t axis = 0; axis < geometry.shape.size(); ++axis) {
    if (geometry.strides[axis] == 0 && geometry.shape[axis] > 1) geometry.shape[axis] = 1;
  }
  return packed(plain_view(tensor, std::move(geometry)), dtype);
}

}  // namespace pullback::detail
