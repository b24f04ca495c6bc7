#include "pullback/ops/composing.h"

#include "pullback/ops/arithmetic.h"
#include "pullback/ops/comparison.h"
#include "pullback/ops/copy.h"
#include "pullback/ops/creation.h"
#include "pullback/ops/index.h"
#include "pullback/ops/pointwise.h"
#include "pullback/ops/requirements.h"
#include "pullback/ops/selection.h"
#include "pullback/ops/slice.h"

namespace pullback::detail {
namespace {

const Op stand_in_op = pointwise<scalar::Where>("_stand_in", "Tensor yes, Tensor value, Tensor surrogate")
                           .pullback(2, reads(), pass_gradient);

}  // namespace

DType accumulator_dtype(const Tensor& input, std::optional<DType> wanted) {
  if (!wanted && input.dtype() == DType::uint64)
    require_all(le(input, INT64_MAX), "a uint64 value is too large for an int64 sum or product; pass dtype=uint64");
  return wanted.value_or(input.is_floating_point() ? input.dtype() : DType::int64);
}

Tensor as_floating(const Tensor& input) { return input.is_floating_point() ? input : input.to(default_dtype()); }

TensorPair as_floating(const Tensor& a, const Tensor& b) {
  const DType common = result_type({a, b});
  const TensorOptions options{.dtype = is_floating(common) ? common : default_dtype()};
  return {to(a, options, MemoryFormat::preserve, a.impl()->is_number),
          to(b, options, MemoryFormat::preserve, b.impl()->is_number)};
}

Shape leading_sizes_and(const Tensor& tensor, int64_t kept, ShapeRef rest) {
  Shape shape(tensor.shape().begin(), tensor.shape().begin() + kept);
  shape.append(rest.begin(), rest.end());
  return shape;
}

Tensor positions_for(const Tensor& model, SymInt count) { return arange(count, {.device = model.device()}); }

Tensor axis_positions(const Tensor& model, int64_t axis) {
  return laid_along(positions_for(model, model.shape(axis)), axis, model.dim());
}

Tensor laid_along(const Tensor& vector, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[wrap_axis(axis, rank)] = vector.shape(0);
  return vector.view(shape);
}

Tensor trimmed(const Tensor& input, int64_t axis, SymInt front, SymInt back) {
  return slice(input, axis, front, std::max<SymInt>(input.shape(axis) - back, 0));
}

Tensor checked_slices(std::string_view op, const Tensor& input, int64_t axis, const Tensor& positions,
                      const Tensor& source) {
  Shape shape = input.shape().copy();
  shape[axis] = positions.sym_numel();
  Tensor slices = source.dim() == 0 ? source.unsqueeze(0) : source;
  check(positions.dim() <= 1 && slices.shape() == shape,
        "{}: a source of shape {} does not fit an index of shape {} in dimension {} of {}", op, source.shape(),
        positions.shape(), axis, input.shape());
  return slices;
}

Tensor totals_by_position(const Tensor& positions, const Tensor& weights, SymInt count) {
  // In pieces, because indices are int64 and terms float64, which may be many times as wide as what is given.
  const SymInt piece = std::max<SymInt>(1 << 20, 8 * count);
  Tensor totals = expanded_zeros(count, {weights.defined() ? DType::float64 : DType::int64, positions.device()});
  for (SymInt first = 0; first < positions.shape(0); first += piece) {
    const auto part = [&](const Tensor& whole) { return slice(whole, 0, first, first + piece); };
    const Tensor terms = weights.defined() ? part(weights).to(DType::float64) : ones({}, totals.options());
    totals = index_put(totals, part(positions), terms, true);
  }
  return totals;
}

Tensor prediction_errors(const Tensor& input, const Tensor& target) {
  if (input.dtype() == DType::boolean) return input.to(target.dtype()) - target;
  return input - (target.dtype() == DType::boolean ? target.to(input.dtype()) : target);
}

Tensor reduced_loss(const Tensor& losses, std::string_view reduction) {
  if (reduction == "none") return losses;
  check<ValueError>(reduction == "mean" || reduction == "sum",
                    "{} is not a valid value for reduction; use 'mean', 'sum' or 'none'", reduction);
  return reduction == "mean" ? losses.mean() : losses.sum();
}

Tensor with_derivatives_of(const Tensor& value, const Tensor& surrogate) {
  return stand_in_op(Operand(true), value.detach(), surrogate);
}

Tensor with_zero_gradient(const Tensor& value, const Tensor& input) {
  return input.is_floating_point() ? where(*Operand(true), value, input.to(value.dtype())) : value;
}

}  // namespace pullback::detail
