#include "pullback/ops/pooling_support.h"

#include "pullback/ops/arithmetic.h"
#include "pullback/ops/composing.h"

namespace pullback::detail {

void check_pooled_axes(const Tensor& input, int64_t axes, std::string_view op) {
  check(axes >= 1 && axes <= 3 && (input.dim() == axes + 1 || input.dim() == axes + 2) &&
            !input.shape().last(axes + 1).contains(0),
        "{}: expected a {}-D (unbatched) or {}-D (batched) input in which only the batch may be empty, got shape {}",
        op, axes + 1, axes + 2, input.shape());
}

Tensor averaged_in_floats(std::string_view op, const Tensor& input, FunctionRef<Tensor(const Tensor&)> average) {
  if (input.dtype() != DType::int64) return in_full_precision(op, input, average);
  // A whole quotient may come out a rounding error too small.
  const Tensor means = average(input.to(DType::float64));
  return (means + 1e-7 * sign(means)).to(DType::int64);
}

}  // namespace pullback::detail
