// Most activations have a backward op that makes one pass. That op is linear in the gradient, so it is its own
// pullback.
#include "pullback/ops/activation.h"

#include <numbers>

#include "pullback/ops/arithmetic.h"
#include "pullback/ops/comparison.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/pointwise.h"
#include "pullback/ops/selection.h"
#include "pullback/ops/transcendental.h"

namespace pullback {
namespace {

using namespace detail;

constexpr std::string_view kFromResult = "Tensor grad, Tensor result";
constexpr std::string_view kFromInput = "Tensor grad, Tensor input";
constexpr double kInverseSqrt2Pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

const Op relu_backward_op =
    pointwise<scalar::ReluBackward>("_relu_backward", kFromResult)
        .pullback(0, reads(1), [](auto& c) { return relu_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(), zero_gradient);

const Op relu_op =
    pointwise<scalar::Relu, Promotion::numeric>("relu", kUnary).pullback(0, reads(result()), [](auto& c) {
      return relu_backward_op(c.grad(), c.result());
    });

const Op leak_op =
    pointwise<scalar::Leak>("_leak", "Tensor value, Tensor input, *, Operand slope")
        .pullback(0, reads(1, 2), [](auto& c) { return leak_op(c.grad(), c.input(1), c.input(2)); })
        .pullback(1, reads(), zero_gradient);

const Op tanh_backward_op =
    pointwise<scalar::TanhBackward>("_tanh_backward", kFromResult)
        .pullback(0, reads(1), [](auto& c) { return tanh_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(0, 1), [](auto& c) { return c.grad() * c.input(0) * (-2 * c.input(1)); });

const Op tanh_op = pointwise<scalar::Tanh>("tanh", kUnary).pullback(0, reads(result()), [](auto& c) {
  return tanh_backward_op(c.grad(), c.result());
});

const Op sigmoid_backward_op =
    pointwise<scalar::SigmoidBackward>("_sigmoid_backward", kFromResult)
        .pullback(0, reads(1), [](auto& c) { return sigmoid_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(0, 1), [](auto& c) { return c.grad() * c.input(0) * (1 - 2 * c.input(1)); });

const Op sigmoid_op = pointwise<scalar::Sigmoid>("sigmoid", kUnary).pullback(0, reads(result()), [](auto& c) {
  return sigmoid_backward_op(c.grad(), c.result());
});

const Op silu_backward_op =
    pointwise<scalar::SiluBackward>("_silu_backward", kFromInput)
        .pullback(0, reads(1), [](auto& c) { return silu_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(0, 1), [](auto& c) {
          const Tensor s = sigmoid(c.input(1));
          return c.grad() * c.input(0) * s * (1 - s) * (2 + c.input(1) * (1 - 2 * s));
        });

const Op silu_op = pointwise<scalar::Silu, Promotion::real>("silu", kUnary).layer().pullback(0, reads(0), [](auto& c) {
  return silu_backward_op(c.grad(), c.input(0));
});

const Op softplus_op =
    pointwise<scalar::Softplus>("_softplus", "Tensor input, *, Operand beta, Operand threshold")
        .pullback(0, reads(0, 1, 2), [](auto& c) {
          const Tensor scaled = c.input(0) * c.input(1);
          return c.grad() * where(gt(scaled, c.input(2)), 1, sigmoid(scaled));
        });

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

/// Of x (1 + tanh u) / 2, where u = a (x + b x³).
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

const Op activation_composites[] = {
    composite<gelu>("gelu", "Tensor input, str approximate='none'").layer(),
    composite<leaky_relu>("leaky_relu", "Tensor input, float negative_slope=0.01").layer().in_place(),
    composite<softplus>("softplus", "Tensor input, float beta=1.0, float threshold=20.0").layer(),
};

}  // namespace

Tensor relu(const Tensor& input) { return relu_op(input); }
Tensor tanh(const Tensor& input) { return tanh_op(input); }
Tensor sigmoid(const Tensor& input) { return sigmoid_op(input); }
Tensor silu(const Tensor& input) { return silu_op(input); }
Tensor leaky_relu(const Tensor& input, double negative_slope) {
  check_floating("leaky_relu", input.dtype());
  return leak_op(input, input.detach(), Operand(negative_slope));
}

Tensor gelu(const Tensor& input, std::string_view approximate) {
  check(approximate == "none" || approximate == "tanh", "gelu: approximate must be 'none' or 'tanh', got '{}'",
        approximate);
  return approximate == "none" ? gelu_op(input) : gelu_tanh_op(input);
}

Tensor softplus(const Tensor& input, double beta, double threshold) {
  check_floating("softplus", input.dtype());
  // The exponential of a number below the threshold can overflow a half.
  if (is_half(input.dtype())) return softplus(input.to(DType::float32), beta, threshold).to(input.dtype());
  return softplus_op(input, Operand(beta), Operand(threshold));
}

}  // namespace pullback
