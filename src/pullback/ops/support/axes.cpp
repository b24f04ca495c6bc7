#include "pullback/ops/support/axes.h"

namespace pullback::detail {

Ints trailing_axes(int64_t count) {
  Ints axes;
  for (int64_t axis = -count; axis < 0; ++axis) axes.push_back(axis);
  return axes;
}

Shape leading_sizes_and(const Tensor& tensor, int64_t kept, ShapeRef rest) {
  Shape shape(tensor.shape().begin(), tensor.shape().begin() + kept);
  shape.append(rest.begin(), rest.end());
  return shape;
}

Tensor laid_along(const Tensor& vector, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[wrap_axis(axis, rank)] = vector.shape(0);
  return vector.view(shape);
}

}  // namespace pullback::detail
