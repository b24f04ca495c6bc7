#include "pullback/ops/pointwise/surrogate_gradient.h"

#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/where.h"

namespace pullback::detail {
namespace {

const Op stand_in_op = pointwise<scalar::Where>("_stand_in", "Tensor yes, Tensor value, Tensor surrogate")
                           .pullback(2, reads(), pass_gradient);

}  // namespace

Tensor with_derivatives_of(const Tensor& value, const Tensor& surrogate) {
  return stand_in_op(Operand(true), value.detach(), surrogate);
}

Tensor with_zero_gradient(const Tensor& value, const Tensor& input) {
  return input.is_inexact() ? where(*Operand(true), value, input.to(value.dtype())) : value;
}

}  // namespace pullback::detail
