#include "pullback/ops/rectifiers.h"

#include <cmath>

#include "pullback/core/op_builder.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"
#include "pullback/ops/pointwise.h"
#include "pullback/ops/spatial.h"

namespace pullback {
namespace {

using namespace detail;

// At 0, the slope is that of the exponential and the curvature that of the line.
const Op exponential_unit_backward_op =
    pointwise<scalar::ExponentialUnitBackward>(
        "_exponential_unit_backward", "Tensor grad, Tensor input, *, Operand alpha, Operand width")
        .pullback(0, reads(1, 2, 3),
                  [](auto& c) { return exponential_unit_backward_op(c.grad(), c.input(1), c.input(2), c.input(3)); })
        .pullback(1, reads(0, 1, 2, 3), [](auto& c) {
          const Tensor &x = c.input(1), &alpha = c.input(2), &width = c.input(3);
          return exponential_unit_backward_op(where(ge(x, 0), 0, c.grad() * c.input(0) / width), x, alpha, width);
        });

const Op exponential_unit_op =
    pointwise<scalar::ExponentialUnit>("_exponential_unit", "Tensor input, *, Operand alpha, Operand width")
        .pullback(0, reads(0, 1, 2), [](auto& c) {
          return exponential_unit_backward_op(c.grad(), c.input(0), c.input(1), c.input(2));
        });

Tensor exponential_unit(const Tensor& x, double alpha, double width) {
  return exponential_unit_op(x, Operand(alpha), Operand(width));
}

const Op rectifier_composites[] = {
    composite<elu>("elu", "Tensor input, float alpha=1.0").layer().in_place(),
    composite<celu>("celu", "Tensor input, float alpha=1.0").layer().in_place(),
    composite<selu>("selu", "Tensor input").layer().in_place(),
    composite<mish>("mish", "Tensor input").layer().in_place(),
    composite<logsigmoid>("logsigmoid", "Tensor input").layer(),
    composite<softsign>("softsign", "Tensor input").layer(),
    composite<tanhshrink>("tanhshrink", "Tensor input").layer(),
    composite<hardtanh>("hardtanh", "Tensor input, Scalar min_val=-1, Scalar max_val=1").layer().in_place(),
    composite<relu6>("relu6", "Tensor input").layer().in_place(),
    composite<hardsigmoid>("hardsigmoid", "Tensor input").layer().in_place(),
    composite<hardswish>("hardswish", "Tensor input").layer().in_place(),
    composite<hardshrink>("hardshrink", "Tensor input, float lambd=0.5"),
    composite<softshrink>("softshrink", "Tensor input, float lambd=0.5").layer(),
    composite<threshold>("threshold", "Tensor input, Scalar threshold, Scalar value").layer().in_place(),
    composite<prelu>("prelu", "Tensor input, Tensor weight"),
    composite<rrelu>("rrelu", "Tensor input, float lower=0.125, float upper=0.3333333333333333, bool training=False")
        .layer()
        .in_place(),
    composite<glu>("glu", "Tensor input, int dim=-1").layer(),
};

}  // namespace

Tensor elu(const Tensor& input, double alpha) {
  return in_full_precision("elu", input, [&](const Tensor& x) { return exponential_unit(x, alpha, 1); });
}

Tensor celu(const Tensor& input, double alpha) {
  check(alpha != 0, "celu: alpha must not be 0");
  return in_full_precision("celu", input, [&](const Tensor& x) { return exponential_unit(x, alpha, alpha); });
}

Tensor selu(const Tensor& input) {
  constexpr double kAlpha = 1.6732632423543772, kScale = 1.0507009873554805;
  return in_full_precision("selu", input, [](const Tensor& x) { return kScale * exponential_unit(x, kAlpha, 1); });
}

Tensor mish(const Tensor& input) {
  return in_full_precision("mish", input, [](const Tensor& x) { return x * tanh(softplus(x)); });
}

Tensor logsigmoid(const Tensor& input) {
  // Beyond 40, softplus is the identity to the last bit of a float64.
  return in_full_precision("logsigmoid", input, [](const Tensor& x) { return -softplus(-x, 1, 40); });
}

Tensor softsign(const Tensor& input) { return input / (abs(input) + 1); }
Tensor tanhshrink(const Tensor& input) { return input - tanh(input); }

Tensor hardtanh(const Tensor& input, Scalar low, Scalar high) {
  check(input.dtype() != DType::boolean, "hardtanh: not implemented for bool");
  check<ValueError>(low.to<double>() <= high.to<double>(), "hardtanh: min_val {} is greater than max_val {}",
                    low.to<double>(), high.to<double>());
  if (!input.is_floating_point()) {
    check(input.dtype() != DType::uint8 || low.to<int64_t>() >= 0, "hardtanh: uint8 cannot have a negative limit");
    return clamp(input, low.to<int64_t>(), high.to<int64_t>());
  }
  return where(le(input, low), low, where(ge(input, high), high, input));
}

Tensor relu6(const Tensor& input) { return hardtanh(input, 0, 6); }

Tensor hardsigmoid(const Tensor& input) {
  return in_full_precision("hardsigmoid", input, [](const Tensor& x) { return relu6(x + 3) / 6; });
}

Tensor hardswish(const Tensor& input) {
  return in_full_precision("hardswish", input, [](const Tensor& x) { return x * hardsigmoid(x); });
}

Tensor hardshrink(const Tensor& input, double lambda) {
  return in_full_precision("hardshrink", input, [&](const Tensor& x) { return where(le(abs(x), lambda), 0, x); });
}

Tensor softshrink(const Tensor& input, double lambda) {
  check(lambda >= 0 && (input.dtype() != DType::float32 || lambda <= std::numeric_limits<float>::max()),
        "softshrink: lambda must be at least 0 and fit {}, got {}", input.dtype(), lambda);
  return in_full_precision(
      "softshrink", input, [&](const Tensor& x) { return where(le(abs(x), lambda), 0, x - sign(x) * lambda); });
}

Tensor threshold(const Tensor& input, Scalar limit, Scalar value) {
  if (input.is_floating_point()) return where(le(input, limit), value, input);
  check<NotImplementedError>(input.dtype() != DType::boolean, "threshold: not implemented for bool");
  return where(le(input, limit.to<int64_t>()), value.to<int64_t>(), input);
}

Tensor prelu(const Tensor& input, const Tensor& slopes) {
  if (is_autocasting()) return in_half(prelu, input, slopes);
  check(input.is_floating_point() && slopes.dtype() == input.dtype(),
        "prelu: the input and the weight must have one floating dtype, got {} and {}", input.dtype(), slopes.dtype());
  const bool shared = slopes.sym_numel() == 1;
  check(slopes.dim() <= 1 && (shared || (input.dim() >= 2 && slopes.shape(0) == input.shape(1))),
        "prelu: expected one weight, or one for each channel of {}, got shape {}", input.shape(), slopes.shape());
  return where(gt(input, 0), input, input * (shared ? slopes.reshape({}) : along_channels(slopes, input.dim())));
}

Tensor rrelu(const Tensor& input, double lower, double upper, bool training) {
  check(std::isfinite(upper - lower) && lower <= upper,
        "rrelu: expected finite bounds with lower <= upper, got {} and {}", lower, upper);
  return in_full_precision("rrelu", input, [&](const Tensor& x) {
    if (!training) return leaky_relu(x, (lower + upper) / 2);
    return where(gt(x, 0), x, x * (lower + (upper - lower) * rand(x.shape(), x.options())));
  });
}

Tensor glu(const Tensor& input, int64_t axis) {
  check(
      input.dim() > 0 && input.shape(axis) % 2 == 0, "glu: axis {} of shape {} cannot be halved", axis, input.shape());
  return in_full_precision("glu", input, [&](const Tensor& x) {
    const Tensors halves = split_with_sizes(x, Shape(2, x.shape(axis) / 2), axis);
    return halves[0] * sigmoid(halves[1]);
  });
}

}  // namespace pullback
