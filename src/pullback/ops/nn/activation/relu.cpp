#include "pullback/ops/nn/activation/relu.h"

#include <cmath>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/bitwise.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/random/drawn_like.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

// These differ at NaN, where a ReLU passes the gradient on and a leaky one scales it.
Tensor one_where_open(const Tensor& result) { return logical_not(le(result, 0)).to(result.dtype()); }
Tensor one_where_positive(const Tensor& input) { return gt(input, 0).to(input.dtype()); }

const Op relu_backward_op =
    pointwise<scalar::ReluBackward>("_relu_backward", kFromResult)
        .stand_in(reads(1), one_where_open)
        .pullback(0, reads(1), [](auto& c) { return relu_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(), zero_gradient);

const Op relu_op =
    pointwise<scalar::Relu, Promotion::numeric>("relu", kUnary)
        .stand_in(reads(result()), one_where_open)
        .pullback(0, reads(result()), [](auto& c) { return relu_backward_op(c.grad(), c.result()); });

const Op leak_op =
    pointwise<scalar::Leak>("_leak", "Tensor value, Tensor input, *, Operand slope")
        .stand_in(reads(1), one_where_positive)
        .pullback(0, reads(1, 2), [](auto& c) { return leak_op(c.grad(), c.input(1), c.input(2)); })
        .pullback(1, reads(), zero_gradient);

// The same, for a value that has the signs of `input` and a slope that keeps them. It need not save what it overwrites.
const Op leak_keeping_signs_op =
    pointwise<scalar::Leak>("_leak_keeping_signs", "Tensor value, Tensor input, *, Operand slope")
        .stand_in(reads(result()), one_where_positive)
        .pullback(0, reads(result(), 2), [](auto& c) { return leak_op(c.grad(), c.result().detach(), c.input(2)); })
        .pullback(1, reads(), zero_gradient);

// At exactly 0, the first derivative is that of the exponential branch, and the second that of the linear branch.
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

const Op hardtanh_backward_op =
    pointwise<scalar::HardtanhBackward>("_hardtanh_backward", "Tensor grad, Tensor input, *, Operand low, Operand high")
        .pullback(0, reads(1, 2, 3),
                  [](auto& c) { return hardtanh_backward_op(c.grad(), c.input(1), c.input(2), c.input(3)); })
        .pullback(1, reads(), zero_gradient);

const Op hardtanh_op =
    pointwise<scalar::Hardtanh>("_hardtanh", "Tensor input, *, Operand low, Operand high")
        .pullback(0, reads(0, 1, 2), [](auto& c) {
          return hardtanh_backward_op(c.grad(), c.input(0), c.input(1), c.input(2));
        });

void check_limits(Scalar low, Scalar high) {
  check<ValueError>(low.to<double>() <= high.to<double>(), "hardtanh: min_val {} is greater than max_val {}",
                    low.to<double>(), high.to<double>());
}

// These in-place forms let their primitive write to the input, where a composite's own would copy its result there.

Tensor leaky_relu_in_place(const Tensor& input, double negative_slope) {
  check_floating("leaky_relu_", input.dtype());
  const Op& op = negative_slope >= 0 ? leak_keeping_signs_op : leak_op;
  return op.in_place(input, input.detach(), Operand(negative_slope));
}

Tensor celu_in_place(const Tensor& input, double alpha) {
  if (!input.is_floating_point() || is_half(input.dtype()) || alpha == 0) return input.copy_(celu(input, alpha));
  return exponential_unit_op.in_place(input, Operand(alpha), Operand(alpha));
}

Tensor elu_in_place(const Tensor& input, double alpha) {
  if (!input.is_floating_point() || is_half(input.dtype())) return input.copy_(elu(input, alpha));
  return exponential_unit_op.in_place(input, Operand(alpha), Operand(1.0));
}

// The gradient reads a clone of the input, because PyTorch lets a program overwrite the result.
Tensor hardtanh_in_place(const Tensor& input, Scalar low, Scalar high) {
  if (!input.is_floating_point()) return input.copy_(hardtanh(input, low, high));
  check_limits(low, high);
  return hardtanh_op.in_place(input, Operand(low.to<double>()), Operand(high.to<double>()));
}

constexpr std::string_view kWithSlope = "Tensor input, float negative_slope=0.01";
constexpr std::string_view kWithAlpha = "Tensor input, float alpha=1.0";
constexpr std::string_view kWithLimits = "Tensor input, Scalar min_val=-1, Scalar max_val=1";

const Op relu_composites[] = {
    composite<leaky_relu>("leaky_relu", kWithSlope).layer(),
    composite<leaky_relu_in_place>("leaky_relu_", kWithSlope).layer(),
    composite<elu>("elu", kWithAlpha).layer(),
    composite<elu_in_place>("elu_", kWithAlpha).layer(),
    composite<celu>("celu", kWithAlpha).layer(),
    composite<celu_in_place>("celu_", kWithAlpha).layer(),
    composite<selu>("selu", "Tensor input").layer().in_place(),
    composite<hardtanh>("hardtanh", kWithLimits).layer(),
    composite<hardtanh_in_place>("hardtanh_", kWithLimits).layer(),
    composite<relu6>("relu6", "Tensor input").layer(),
    composite("relu6_", "Tensor input", [](const Tensor& input) { return hardtanh_in_place(input, 0, 6); }).layer(),
    composite<threshold>("threshold", "Tensor input, Scalar threshold, Scalar value").layer().in_place(),
    composite<prelu>("prelu", "Tensor input, Tensor weight"),
    composite<rrelu>("rrelu", "Tensor input, float lower=0.125, float upper=0.3333333333333333, bool training=False")
        .layer()
        .in_place(),
};

}  // namespace

Tensor relu(const Tensor& input) { return relu_op(input); }
Tensor leaky_relu(const Tensor& input, double negative_slope) {
  check_floating("leaky_relu", input.dtype());
  return leak_op(input, input.detach(), Operand(negative_slope));
}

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

Tensor hardtanh(const Tensor& input, Scalar low, Scalar high) {
  check(input.dtype() != DType::boolean, "hardtanh: not implemented for bool");
  check_limits(low, high);
  if (!input.is_floating_point()) {
    check(input.dtype() != DType::uint8 || low.to<int64_t>() >= 0, "hardtanh: uint8 cannot have a negative limit");
    return clamp(input, low.to<int64_t>(), high.to<int64_t>());
  }
  return hardtanh_op(input, Operand(low.to<double>()), Operand(high.to<double>()));
}

Tensor detail::gradient_between(const Tensor& grad, const Tensor& input, double low, double high) {
  return hardtanh_backward_op(grad, input, Operand(low), Operand(high));
}

Tensor relu6(const Tensor& input) { return hardtanh(input, 0, 6); }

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
    return where(gt(x, 0), x, x * (lower + (upper - lower) * detail::rand_in_parts(x)));
  });
}

}  // namespace pullback
