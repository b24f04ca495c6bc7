#include "pullback/ops/support/channels_last.h"

#include "pullback/core/op/kernel_support.h"

namespace pullback::detail {

bool is_dense_with_channels_last(const Tensor& tensor) {
  const Shape wanted = spatial_strides(tensor.shape(), true);
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.shape(axis) != 1 && tensor.geometry().strides[axis] != wanted[axis]) return false;
  }
  return true;
}

bool has_channels_last(const Tensor& tensor) {
  return tensor.dim() >= 3 && !tensor.is_contiguous() && is_dense_with_channels_last(tensor);
}

bool suggests_channels_last(const Tensor& tensor) {
  if ((tensor.dim() != 4 && tensor.dim() != 5) || tensor.is_contiguous() || tensor.layout() != Layout::strided)
    return false;
  const Shape& strides = tensor.geometry().strides;
  if (strides[1] != 1 || tensor.shape(1) == 1) return false;
  SymInt inner = tensor.shape(1);
  for (int64_t axis = tensor.dim() - 1; axis >= 0; --axis) {
    if (axis == 1 || tensor.shape(axis) == 1) continue;
    if (strides[axis] < inner) return false;
    inner = strides[axis];
  }
  return true;
}

Shape spatial_strides(ShapeRef shape, bool channels_last) {
  if (!channels_last) return contiguous_strides(shape);
  Shape order = shape.copy();
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Shape strides = contiguous_strides(order);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

Tensor packed_spatial(const Tensor& tensor, bool channels_last) {
  if (!channels_last) return packed(tensor);
  if (has_channels_last(tensor)) return tensor;
  Tensor copy =
      allocate_tensor(tensor.shape().copy(), spatial_strides(tensor.shape(), true), tensor.dtype(), Device::cpu);
  copy_elements(copy, tensor);
  return copy;
}

}  // namespace pullback::detail
