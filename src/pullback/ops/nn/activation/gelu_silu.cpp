#include "pullback/ops/nn/activation/gelu_silu.h"

#include <numbers>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

constexpr double kInverseSqrt2Pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

const Op silu_backward_op =
    pointwise<scalar::SiluBackward>("_silu_backward", kFromInput)
        .pullback(0, reads(1), [](auto& c) { return silu_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(0, 1), [](auto& c) {
          const Tensor s = sigmoid(c.input(1));
          return c.grad() * c.input(0) * s * (1 - s) * (2 + c.input(1) * (1 - 2 * s));
        });

const Op silu_op =
    pointwise<scalar::Silu, Promotion::real>("silu", kUnary)
        .complex_form([](const Tensor& input) { return input * sigmoid(input); })
        .layer()
        .pullback(0, reads(0), [](auto& c) { return silu_backward_op(c.grad(), c.input(0)); });

const Op gelu_backward_op =
    pointwise<scalar::GeluBackward>("_gelu_backward", kFromInput)
        .pullback(0, reads(1), [](auto& c) { return gelu_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(0, 1), [](auto& c) {
          const Tensor x2 = square(c.input(1));
          return c.grad() * c.input(0) * (kInverseSqrt2Pi * exp(-0.5 * x2) * (2 - x2));
        });

const Op gelu_op = pointwise<scalar::Gelu, Promotion::real>("_gelu", kUnary).pullback(0, reads(0), [](auto& c) {
  return gelu_backward_op(c.grad(), c.input(0));
});

/// The second derivative of x (1 + tanh u) / 2, where u = a (x + b x³).
Tensor gelu_tanh_second_derivative(const Tensor& x) {
  constexpr double a = 2 * kInverseSqrt2Pi;
  constexpr double b = 0.044715;
  const Tensor x2 = square(x);
  const Tensor t = tanh(a * x * (1 + b * x2));
  const Tensor slope = a * (1 + 3 * b * x2);
  return (1 - square(t)) * (slope + 3 * a * b * x2 - x * t * square(slope));
}

const Op gelu_tanh_backward_op =
    pointwise<scalar::GeluTanhBackward>("_gelu_tanh_backward", kFromInput)
        .pullback(0, reads(1), [](auto& c) { return gelu_tanh_backward_op(c.grad(), c.input(1)); })
        .pullback(
            1, reads(0, 1), [](auto& c) { return c.grad() * c.input(0) * gelu_tanh_second_derivative(c.input(1)); });

const Op gelu_tanh_op =
    pointwise<scalar::GeluTanh, Promotion::real>("_gelu_tanh", kUnary).pullback(0, reads(0), [](auto& c) {
      return gelu_tanh_backward_op(c.grad(), c.input(0));
    });

const Op hardswish_backward_op =
    pointwise<scalar::HardswishBackward>("_hardswish_backward", kFromInput)
        .pullback(0, reads(1), [](auto& c) { return hardswish_backward_op(c.grad(), c.input(1)); })
        .pullback(
            1, reads(0, 1), [](auto& c) { return gradient_between(c.grad() * c.input(0) / 3, c.input(1), -3, 3); });

const Op hardswish_op =
    pointwise<scalar::Hardswish, Promotion::real>("hardswish", kUnary).layer().pullback(0, reads(0), [](auto& c) {
      return hardswish_backward_op(c.grad(), c.input(0));
    });

const Op gelu_silu_composites[] = {
    composite<gelu>("gelu", "Tensor input, str approximate='none'").layer(),
    composite<mish>("mish", "Tensor input").layer().in_place(),
    composite<glu>("glu", "Tensor input, int dim=-1").layer(),
};

}  // namespace

Tensor silu(const Tensor& input) { return silu_op(input); }

Tensor gelu(const Tensor& input, std::string_view approximate) {
  check(approximate == "none" || approximate == "tanh", "gelu: approximate must be 'none' or 'tanh', got '{}'",
        approximate);
  return approximate == "none" ? gelu_op(input) : gelu_tanh_op(input);
}

Tensor detail::silu_backward(const Tensor& grad, const Tensor& input) { return silu_backward_op(grad, input); }

Tensor detail::gelu_tanh_backward(const Tensor& grad, const Tensor& input) {
  return gelu_tanh_backward_op(grad, input);
}

Tensor mish(const Tensor& input) {
  return in_full_precision("mish", input, [](const Tensor& x) { return x * tanh(softplus(x)); });
}

Tensor hardswish(const Tensor& input) { return hardswish_op(input); }

Tensor glu(const Tensor& input, int64_t axis) {
  check(
      input.dim() > 0 && input.shape(axis) % 2 == 0, "glu: axis {} of shape {} cannot be halved", axis, input.shape());
  return in_full_precision("glu", input, [&](const Tensor& x) {
    const Tensors halves = split_with_sizes(x, Shape(2, x.shape(axis) / 2), axis);
    return halves[0] * sigmoid(halves[1]);
  });
}

}  // namespace pullback
