#include "pullback/ops/nn/loss/loss_support.h"

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/reduce/reduction_op.h"

namespace pullback::detail {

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

}  // namespace pullback::detail
