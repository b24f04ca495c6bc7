#include "pullback/ops/pointwise/where.h"

#include "pullback/ops/creation/copy.h"
#include "pullback/ops/pointwise/pointwise_op.h"

namespace pullback {
namespace {

using namespace detail;

const Op where_op =
    pointwise<scalar::Where>("_where", "Tensor condition, Operand input, Operand other")
        .takes_complex()
        .pullback(1, reads(0), [](auto& c) { return where(c.input(0), c.grad(), 0); })
        .pullback(2, reads(0), [](auto& c) { return where(c.input(0), 0, c.grad()); });

const Op where_composites[] = {
    composite<where>("where", "Tensor condition, Operand input, Operand other"),
    composite<masked_fill>("masked_fill", "Tensor input, Tensor mask, Operand value").in_place(),
};

}  // namespace

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  check(condition.dtype() == DType::boolean, "where: the condition must be a bool tensor, got {}", condition.dtype());
  return where_op(condition, input, other);
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  check(mask.dtype() == DType::boolean, "masked_fill: the mask must be a bool tensor, got {}", mask.dtype());
  check(value->dim() == 0, "masked_fill: the value must have no dimensions, got shape {}", value->shape());
  return where(mask, as_element_of(input, *value), input).contiguous();
}

}  // namespace pullback
