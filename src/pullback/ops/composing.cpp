#include "pullback/ops/composing.h"

#include <span>

#include "pullback/core/kernel_support.h"
#include "pullback/ops/copy.h"
#include "pullback/ops/creation.h"
#include "pullback/ops/pointwise.h"
#include "pullback/ops/selection.h"
#include "pullback/ops/slice.h"

namespace pullback::detail {
namespace {

const Op require_op =
    primitive("_require", "Tensor conditions, str message")
        .shape([](const Tensor& conditions) { return TensorMeta{conditions.shape().copy(), DType::boolean}; })
        .kernel([](const Tensor& out, const Tensor& conditions, std::string_view message) {
          copy_elements(out, conditions);
          check(std::ranges::all_of(std::span(out.data<bool>(), out.numel()), std::identity()), "{}", message);
        })
        .checks_values()
        .batching(Batching::leading);

const Op stand_in_op = pointwise<scalar::Where>("_stand_in", "Tensor yes, Tensor value, Tensor surrogate")
                           .pullback(2, reads(), pass_gradient);

}  // namespace

Tensor as_floating(const Tensor& input) { return input.is_floating_point() ? input : input.to(default_dtype()); }

TensorPair as_floating(const Tensor& a, const Tensor& b) {
  const DType common = result_type({a, b});
  const TensorOptions options{.dtype = is_floating(common) ? common : default_dtype()};
  return {to(a, options, MemoryFormat::preserve, a.impl()->is_number),
          to(b, options, MemoryFormat::preserve, b.impl()->is_number)};
}

Tensor axis_positions(const Tensor& model, int64_t axis) {
  return laid_along(arange(model.shape(axis), {.device = model.device()}), axis, model.dim());
}

Tensor laid_along(const Tensor& vector, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[wrap_axis(axis, rank)] = vector.shape(0);
  return vector.view(shape);
}

Tensor trimmed(const Tensor& input, int64_t axis, SymInt front, SymInt back) {
  return slice(input, axis, front, std::max<SymInt>(input.shape(axis) - back, 0));
}

void require_all(const Tensor& conditions, std::string_view message) { require_op(conditions, message); }

Tensor with_derivatives_of(const Tensor& value, const Tensor& surrogate) {
  return stand_in_op(Operand(true), value.detach(), surrogate);
}

Tensor with_zero_gradient(const Tensor& value, const Tensor& input) {
  return input.is_floating_point() ? where(*Operand(true), value, input.to(value.dtype())) : value;
}

}  // namespace pullback::detail
