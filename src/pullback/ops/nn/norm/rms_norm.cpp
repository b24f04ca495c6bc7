#include "pullback/ops/nn/norm/rms_norm.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

const Op rms_norm_composites[] = {
    composite<rms_norm>("rms_norm", "Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None")
        .layer(),
};

}  // namespace

Tensor rms_norm(const Tensor& input, ShapeRef normalized_shape, const Tensor& weight, std::optional<double> eps) {
  const int64_t count = std::ssize(normalized_shape);
  check(count > 0 && count <= input.dim() && input.shape().last(count) == normalized_shape,
        "rms_norm: an input of shape {} does not end in the normalized_shape {}", input.shape(), normalized_shape);
  if (weight.defined())
    check(weight.shape() == normalized_shape, "rms_norm: the weight must have shape {}, got {}", normalized_shape,
          weight.shape());
  return in_full_precision("rms_norm", input, [&](const Tensor& x) {
    const double least =
        x.dtype() == DType::float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
    const Tensor unit = x * rsqrt(square(x).mean(trailing_axes(count), true) + eps.value_or(least));
    return weight.defined() ? unit * weight : unit;
  });
}

}  // namespace pullback
