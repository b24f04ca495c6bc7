#include "pullback/ops/nn/support/spatial.h"

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/support/axes.h"

namespace pullback::detail {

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
