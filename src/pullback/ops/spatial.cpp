#include "pullback/ops/spatial.h"

#include "pullback/core/kernel_support.h"
#include "pullback/ops/arithmetic.h"
#include "pullback/ops/composing.h"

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

Tensor along_channels(const Tensor& vector, int64_t rank) { return laid_along(vector, 0, rank - 1); }

Tensor scale_channels(const Tensor& input, const Tensor& scale, const Tensor& shift) {
  const Tensor scaled = scale.defined() ? input * along_channels(scale, input.dim()) : input;
  return shift.defined() ? scaled + along_channels(shift, input.dim()) : scaled;
}

Ints axes_beside_channels(int64_t rank) {
  Ints axes = {0};
  for (int64_t axis = 2; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

Ints for_each_spatial_axis(IntList values, int64_t axes, int64_t least, std::string_view op, std::string_view setting) {
  check(values.size() <= 1 || std::ssize(values) == axes, "{}: {} must be one number or {} of them, got {}", op,
        setting, axes, ShapeRef(values));
  for (const int64_t value : values)
    check(value >= least, "{}: {} must be at least {}, got {}", op, setting, least, ShapeRef(values));
  return values.size() > 1 ? owned(values) : Ints(axes, values.empty() ? least : values[0]);
}

}  // namespace pullback::detail
