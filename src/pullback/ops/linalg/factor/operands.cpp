#include "pullback/ops/linalg/factor/operands.h"

#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/require.h"
#include "pullback/sym/shape_math.h"

namespace pullback::detail {
namespace {

std::optional<kernels::MatrixBatch> batch_in_place(const Tensor& matrices) {
  const int64_t rows = matrices.size(-2), columns = matrices.size(-1);
  const SymInt count = element_count(batch_of(matrices));
  if (matrices.is_contiguous() || matrices.numel() == 0) {
    return {{matrices.data_ptr(), matrices.dtype(), count.value(), rows, columns, rows * columns,
             std::max<int64_t>(columns, 1), 1}};
  }
  const std::optional<Shape> merged =
      count == 1 ? Shape{0}
                 : reshaped_strides(
                       batch_of(matrices), ShapeRef(matrices.geometry().strides).first(matrices.dim() - 2), {count});
  const int64_t column_stride = columns > 1 ? matrices.stride(-1) : 1;
  const int64_t row_stride = rows > 1 ? matrices.stride(-2) : columns;
  if (!merged || !((column_stride == 1 && row_stride >= columns) || (row_stride == 1 && column_stride >= rows)))
    return std::nullopt;
  return {{matrices.data_ptr(), matrices.dtype(), count.value(), rows, columns, (*merged)[0].value(), row_stride,
           column_stride}};
}

}  // namespace

Tensor checked_matrices(std::string_view op, const Tensor& a) {
  check(a.dim() >= 2, "{}: the input must have at least 2 dimensions, got shape {}", op, a.shape());
  check(a.is_inexact(), "{}: expected a floating point or complex tensor, got {}", op, a.dtype());
  if (a.is_complex() || is_float_or_double(a.dtype())) return a;
  check<NotImplementedError>(is_autocasting(), "{}: not implemented for {}; convert to float32", op, a.dtype());
  return a.to(DType::float32);
}

Tensor checked_square(std::string_view op, const Tensor& a) {
  Tensor matrices = checked_matrices(op, a);
  check(a.shape(-1) == a.shape(-2), "{}: expected batches of square matrices, got shape {}", op, a.shape());
  return matrices;
}

Tensor checked_sides(std::string_view op, const Tensor& a, const Tensor& b, bool left) {
  Tensor sides = checked_matrices(op, b);
  check(a.dtype() == sides.dtype(), "{}: both operands must have the same dtype, got {} and {}", op, a.dtype(),
        sides.dtype());
  check(a.shape(left ? -2 : -1) == b.shape(left ? -2 : -1), "{}: shapes {} and {} do not fit the equation {} = B", op,
        a.shape(), b.shape(), left ? "AX" : "XA");
  return sides;
}

bool holds_vectors(const Tensor& a, const Tensor& b) {
  return b.dim() == 1 || b.shape() == a.shape().first(a.dim() - 1);
}

ShapeRef batch_of(const Tensor& matrices) { return matrices.shape().first(matrices.dim() - 2); }

Shape batch_and(const Tensor& matrices, ShapeRef rest) { return leading_sizes_and(matrices, matrices.dim() - 2, rest); }

Tensor expand_batch(const Tensor& input, ShapeRef batch, int64_t kept) {
  Shape shape = batch.copy();
  shape.append(input.shape().end() - kept, input.shape().end());
  return input.shape() == shape ? input : input.expand(shape);
}

Shape common_batch(std::string_view op, const Tensor& a, const Tensor& b) {
  Shape batch = batch_of(a).copy();
  broadcast_into(batch, batch_of(b), op);
  return batch;
}

Tensor solve_broadcasting(std::string_view op, const Tensor& a, const Tensor& b, bool left,
                          FunctionRef<Tensor(ShapeRef, const Tensor&)> solve) {
  if (a.dim() > 2 || b.dim() == 2) {
    const Shape batch = common_batch(op, a, b);
    return solve(batch, expand_batch(b, batch));
  }
  if (!left) return solve({}, b.flatten(0, -2)).reshape(b.shape());
  const Tensor rows_first = movedim(b, -2, 0);
  return movedim(solve({}, rows_first.flatten(1)).reshape(rows_first.shape()), 0, -2).contiguous();
}

AsBatch::AsBatch(const Tensor& matrices) {
  std::optional<kernels::MatrixBatch> found = batch_in_place(matrices);
  if (!found) {
    held_ = packed_copy(matrices, matrices.dtype());
    found = batch_in_place(held_);
  }
  batch_ = *found;
}

Tensor times(const Tensor& a, const Tensor& b) {
  const Autocast off(std::nullopt);
  return matmul(a, b);
}

Tensor identities_like(const Tensor& matrices) {
  return eye(matrices.shape(-1), {}, matrices.options()).expand(matrices.shape());
}

Tensor diagonal_mask(const Tensor& matrices) {
  return eye(matrices.shape(-1), {}, {DType::boolean, matrices.device()});
}

Tensor mirrored_lower(const Tensor& matrices) {
  const SymInt n = matrices.shape(-1);
  return where(tril(ones({n, n}, {DType::boolean, matrices.device()})), matrices, adjoint(matrices));
}

Tensor plus_tangent(const Tensor& a, const Tensor& b) {
  if (a.defined() && b.defined()) return a + b;
  return a.defined() ? a : b;
}

Tensor zero_safe_quotient(const Tensor& numerator, const Tensor& denominator) {
  return numerator / where(logical_and(eq(numerator, 0), eq(denominator, 0)), 1, denominator);
}

void require_no_phase_gradient(const Tensor& projections) {
  const Tensor values = projections.detach();
  require_all(
      logical_not(gt(abs(imag(values)), 1e-2 + 1e-2 * abs(real(values)))),
      "linalg: complex eigenvectors and singular vectors are defined only up to a phase, and the loss depends on "
      "that phase, so its gradient is ill-defined");
}

bool is_recorded(const Tensor& input) { return is_grad_enabled() && input.requires_grad(); }

}  // namespace pullback::detail
