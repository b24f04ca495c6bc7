#include "pullback/ops/reduce/norm.h"

#include <cmath>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/axes.h"

namespace pullback {
namespace {

using namespace detail;

Tensor norm(const Tensor& input, std::optional<double> order, IntList axes, bool keepdim, std::optional<DType> dtype) {
  return vector_norm(input, order.value_or(2), axes, keepdim, dtype);
}

const Op norm_composites[] = {
    composite<renorm>("renorm", "Tensor input, float p, int dim, float maxnorm").in_place(),
    composite<vector_norm>(
        "_vector_norm", "Tensor x, float ord=2, int[]? dim=None, bool keepdim=False, *, DType? dtype=None"),
    composite<norm>("norm", "Tensor input, float? p=None, int[]? dim=None, bool keepdim=False, *, DType? dtype=None"),
};

}  // namespace

Tensor vector_norm(const Tensor& input, double order, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const DType given = dtype.value_or(input.dtype()), result = real_dtype(given);
  check(is_complex(given) == input.is_complex(), "vector_norm: a tensor of {} cannot have its norm taken in {}",
        input.dtype(), given);
  const Tensor wide = in_compute_dtype(input.to(given), "vector_norm");
  // The squares of float32 can overflow or vanish where their root would not.
  if (order == 2) return flat_at_zero_pow(sum_of_squares(wide, axes, keepdim, DType::float64), 0.5).to(result);
  if (order == 1) return sum(abs(wide), axes, keepdim, result);
  if (order == 0) return sum(sign(abs(where(isnan(wide), 1, wide))), axes, keepdim, result);
  if (std::isinf(order)) return (order > 0 ? amax : amin)(abs(wide), axes, keepdim).to(result);
  return flat_at_zero_pow(sum(flat_at_zero_pow(abs(wide), order), axes, keepdim), 1 / order).to(result);
}

Tensor renorm(const Tensor& input, double p, int64_t axis, double limit) {
  check(input.dim() >= 2 && p > 0 && limit >= 0,
        "renorm: expected at least 2 dimensions, p > 0 and maxnorm >= 0, got shape {}, {} and {}", input.shape(), p,
        limit);
  const Tensor norms = vector_norm(movedim(input, axis, 0).flatten(1), p, 1);
  return input * laid_along(where(gt(norms, limit), limit / (norms + 1e-7), 1), axis, input.dim());
}

Tensor norm(const Tensor& input, double order, IntList axes, bool keepdim) {
  return vector_norm(input, order, axes, keepdim);
}

}  // namespace pullback
