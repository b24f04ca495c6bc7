#include "pullback/ops/shape/diagonal.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/shape/as_strided.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

Geometry diagonal_of(const Geometry& whole, int64_t offset, int64_t rows, int64_t columns) {
  Geometry line{{}, {}, whole.offset};
  for (int64_t axis = 0; axis < std::ssize(whole.shape); ++axis) {
    if (axis == rows || axis == columns) continue;
    line.shape.push_back(whole.shape[axis]);
    line.strides.push_back(whole.strides[axis]);
  }
  const SymInt first_row = std::max<SymInt>(-SymInt(offset), 0);
  const SymInt first_column = std::max<SymInt>(offset, 0);
  line.shape.push_back(
      std::max<SymInt>(std::min(whole.shape[rows] - first_row, whole.shape[columns] - first_column), 0));
  line.strides.push_back(whole.strides[rows] + whole.strides[columns]);
  if (line.shape.back() > 0) line.offset += first_row * whole.strides[rows] + first_column * whole.strides[columns];
  return line;
}

Tensor on_diagonal(const Tensor& values, ShapeRef shape, int64_t offset, int64_t rows, int64_t columns) {
  return diagonal_scatter(expanded_zeros(shape, values.options()), values, offset, rows, columns);
}

const Op diagonal_op =
    primitive("_diagonal", "Tensor input, int offset, Axis dim1, Axis dim2")
        .view([](const Tensor& input, int64_t offset, int64_t rows, int64_t columns) {
          return diagonal_of(input.geometry(), offset, rows, columns);
        })
        .pullback(0, reads(), [](const Derivation& c) {
          return on_diagonal(c.grad(), c.shape(0), c.arg<int64_t>(1), c.arg<int64_t>(2), c.arg<int64_t>(3));
        });

const Op diagonal_composites[] = {
    composite<fill_diagonal_>("fill_diagonal_", "Tensor input, Scalar fill_value, bool wrap=False"),
    composite<diagonal_scatter>("diagonal_scatter", "Tensor input, Tensor src, int offset=0, int dim1=0, int dim2=1"),
    composite<diagonal>("diagonal", "Tensor input, int offset=0, int dim1=0, int dim2=1"),
    composite<diag_embed>("diag_embed", "Tensor input, int offset=0, int dim1=-2, int dim2=-1"),
    composite<diag>("diag", "Tensor input, int diagonal=0"),
};

}  // namespace

Tensor diagonal(const Tensor& input, int64_t offset, int64_t axis1, int64_t axis2) {
  const Ints axes = wrap_axes({axis1, axis2}, input.dim(), "diagonal");
  // Which side is the shorter one decides the result's shape, so an exported program must check it.
  if (input.sym_numel().is_symbolic()) diagonal_of(input.geometry(), offset, axes[0], axes[1]);
  return diagonal_op(input, offset, axes[0], axes[1]);
}

Tensor diag_embed(const Tensor& input, int64_t offset, int64_t axis1, int64_t axis2) {
  const SymInt side = input.shape(-1) + std::max<SymInt>(offset, -SymInt(offset));
  const Ints axes = wrap_axes({axis1, axis2}, input.dim() + 1, "diag_embed");
  Shape shape = ShapeRef(input.shape().first(input.dim() - 1)).copy();
  shape.insert(shape.begin() + std::min(axes[0], axes[1]), side);
  shape.insert(shape.begin() + std::max(axes[0], axes[1]), side);
  return on_diagonal(input, shape, offset, axes[0], axes[1]);
}

Tensor diag(const Tensor& input, int64_t offset) {
  check(input.dim() == 1 || input.dim() == 2, "diag: expected a vector or a matrix, got shape {}", input.shape());
  return input.dim() == 1 ? diag_embed(input, offset) : diagonal(input, offset).clone();
}

Tensor diagonal_scatter(const Tensor& input, const Tensor& values, int64_t offset, int64_t rows, int64_t columns) {
  check(input.dim() >= 2, "diagonal_scatter: the input must have at least 2 dimensions, got shape {}", input.shape());
  const Ints axes = wrap_axes({rows, columns}, input.dim(), "diagonal_scatter");
  const Shape strides = contiguous_strides(input.shape());
  const Geometry line = diagonal_of({input.shape().copy(), strides, 0}, offset, axes[0], axes[1]);
  check(values.shape() == line.shape, "diagonal_scatter: the source has shape {}, but the diagonal {}", values.shape(),
        line.shape);
  return write_view_op(input, strides, line.shape, line.strides, line.offset, values);
}

Tensor fill_diagonal_(const Tensor& input, Scalar value, bool wrap) {
  check(input.dim() >= 2, "fill_diagonal_: the input must have at least 2 dimensions, got shape {}", input.shape());
  check(input.dim() == 2 || std::ranges::count(input.shape(), input.shape(0)) == input.dim(),
        "fill_diagonal_: all dimensions must have one size, got shape {}", input.shape());
  for (SymInt row = 0; row < input.shape(0); row += input.shape(1) + 1) {
    Tensor line = slice(input, 0, row, {});
    while (line.dim() > 1) line = diagonal(line);
    line.fill_(value);
    if (!wrap) break;
  }
  return input;
}

}  // namespace pullback
