#include "pullback/ops/nn/activation/sigmoid.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

const Op sigmoid_backward_op =
    pointwise<scalar::SigmoidBackward>("_sigmoid_backward", kFromResult)
        .takes_complex()
        .pullback(0, reads(1), [](auto& c) { return sigmoid_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(0, 1), [](auto& c) { return c.grad() * c.input(0) * (1 - 2 * c.input(1)); });

const Op sigmoid_op =
    pointwise<scalar::Sigmoid>("sigmoid", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
      return sigmoid_backward_op(c.grad(), c.result());
    });

const Op softplus_op =
    pointwise<scalar::Softplus>("_softplus", "Tensor input, *, Operand beta, Operand threshold")
        .pullback(0, reads(0, 1, 2), [](auto& c) {
          const Tensor scaled = c.input(0) * c.input(1);
          return c.grad() * where(gt(scaled, c.input(2)), 1, sigmoid(scaled));
        });

const Op hardsigmoid_op =
    pointwise<scalar::Hardsigmoid, Promotion::real>("hardsigmoid", kUnary).layer().pullback(0, reads(0), [](auto& c) {
      return gradient_between(c.grad(), c.input(0), -3, 3) / 6;
    });

const Op sigmoid_composites[] = {
    composite<softplus>("softplus", "Tensor input, float beta=1.0, float threshold=20.0").layer(),
    composite<logsigmoid>("logsigmoid", "Tensor input").layer(),
    composite<softsign>("softsign", "Tensor input").layer(),
};

}  // namespace

Tensor sigmoid(const Tensor& input) { return sigmoid_op(input); }

Tensor softplus(const Tensor& input, double beta, double threshold) {
  check_floating("softplus", input.dtype());
  // The exponential of a number below the threshold can overflow a half.
  if (is_half(input.dtype())) return softplus(input.to(DType::float32), beta, threshold).to(input.dtype());
  return softplus_op(input, Operand(beta), Operand(threshold));
}

Tensor logsigmoid(const Tensor& input) {
  // Beyond 40, softplus is the identity to the last bit of a float64.
  return in_full_precision("logsigmoid", input, [](const Tensor& x) { return -softplus(-x, 1, 40); });
}

Tensor softsign(const Tensor& input) { return input / (abs(input) + 1); }

Tensor hardsigmoid(const Tensor& input) { return hardsigmoid_op(input); }

}  // namespace pullback
