#include "pullback/ops/pointwise/arithmetic.h"

#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/view_as_real.h"

namespace pullback {
namespace {

using namespace detail;

const Op neg_op =
    pointwise<scalar::Neg, Promotion::numeric>("neg", kUnary)
        .takes_complex()
        .linear_in(0)
        .pullback(0, reads(), [](auto& c) { return -c.grad(); });

const Op abs_op =
    pointwise<scalar::Abs>("abs", kUnary)
        .complex_form([](const Tensor& input) { return modulus(input); })
        .pullback(0, reads(0), [](auto& c) { return c.grad() * sign(c.input(0)); });

const Op sign_op = pointwise<scalar::Sign>("sign", kUnary).pullback(0, reads(), zero_gradient);

const Op square_op =
    pointwise<scalar::Square, Promotion::counting>("square", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
      return c.grad() * c.input(0) * 2;
    });

const Op cube_op = pointwise<scalar::Cube>("_cube", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() * square(c.input(0)) * 3;
});

const Op reciprocal_op =
    pointwise<scalar::Reciprocal>("reciprocal", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
      return -c.grad() * square(c.result());
    });

const Op add_op =
    pointwise<scalar::Add>("add", kBinary)
        .takes_complex()
        .linear_in(0, 1)
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(), pass_gradient);

const Op add_scaled_op =
    pointwise<scalar::AddScaled>("add", "Operand input, Operand other, *, Operand alpha")
        .takes_complex()
        .linear_in(0, 1)
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(2), [](auto& c) { return c.grad() * c.input(2); })
        .pullback(2, reads(1), [](auto& c) { return c.grad() * c.input(1); });

const Op sub_op =
    pointwise<scalar::Sub, Promotion::numeric>("sub", kBinary)
        .takes_complex()
        .linear_in(0, 1)
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(), [](auto& c) { return -c.grad(); });

const Op mul_op =
    pointwise<scalar::Mul>("mul", kBinary)
        .takes_complex()
        .linear_in(0)
        .linear_in(1)
        .pullback(0, reads(1), [](auto& c) { return c.grad() * c.input(1); })
        .pullback(1, reads(0), [](auto& c) { return c.grad() * c.input(0); });

const Op div_op =
    pointwise<scalar::Div>("div", kBinary)
        .takes_complex()
        .linear_in(0)
        .pullback(0, reads(1), [](auto& c) { return c.grad() / c.input(1); })
        .pullback(1, reads(0, 1), [](auto& c) { return -c.grad() * (c.input(0) / c.input(1) / c.input(1)); });

// x^0 is constant in x, and 0^y constant in y >= 0. The formulas would give NaN there, so they get harmless operands.
const Op pow_op =
    pointwise<scalar::Pow>("_pow", kBinary)
        .takes_complex()
        .pullback(0, reads(0, 1),
                  [](auto& c) {
                    const Tensor &base = c.input(0), &exponent = c.input(1);
                    const Tensor flat =
                        exponent.impl()->is_number ? eq(exponent, 0) : logical_and(eq(exponent, 0), eq(base, 0));
                    return c.grad() * (exponent * pow(base, where(flat, 0, add(exponent, -1.0))));
                  })
        .pullback(1, reads(0, 1, result()), [](auto& c) {
          const Tensor flat = logical_and(eq(c.input(0), 0), ge(real(c.input(1)), 0));
          return c.grad() * c.result() * log(where(flat, ones_like(c.result()), c.input(0)));
        });

const Op addcmul_op =
    pointwise<scalar::Addcmul>("addcmul", "Tensor input, Tensor tensor1, Tensor tensor2, *, Operand value=1")
        .takes_complex()
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(2, 3), [](auto& c) { return c.grad() * c.input(2) * c.input(3); })
        .pullback(2, reads(1, 3), [](auto& c) { return c.grad() * c.input(1) * c.input(3); })
        .pullback(3, reads(1, 2), [](auto& c) { return c.grad() * c.input(1) * c.input(2); });

const Op addcdiv_op =
    pointwise<scalar::Addcdiv>("addcdiv", "Tensor input, Tensor tensor1, Tensor tensor2, *, Operand value=1")
        .takes_complex()
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(2, 3), [](auto& c) { return c.grad() / c.input(2) * c.input(3); })
        .pullback(
            2, reads(1, 2, 3), [](auto& c) { return -c.grad() * (c.input(1) / c.input(2) / c.input(2)) * c.input(3); })
        .pullback(3, reads(1, 2), [](auto& c) { return c.grad() * c.input(1) / c.input(2); });

const Op lerp_op =
    pointwise<scalar::Lerp>("lerp", "Tensor input, Tensor end, Operand weight")
        .takes_complex()
        .pullback(0, reads(2), [](auto& c) { return c.grad() * (1 - c.input(2)); })
        .pullback(1, reads(2), [](auto& c) { return c.grad() * c.input(2); })
        .pullback(2, reads(0, 1), [](auto& c) { return c.grad() * (c.input(1) - c.input(0)); });

Tensor power_in_double(const Tensor& input, const Tensor& exponent) {
  const DType widest = input.is_complex() || exponent.is_complex() ? DType::complex128 : DType::float64;
  return pow(to(input, {.dtype = widest}, MemoryFormat::preserve, true), exponent.to(widest));
}

constexpr std::string_view kFactorFirst = "Tensor input, Scalar value, Tensor tensor1, Tensor tensor2";

template <const Op& op>
Tensor factor_first(const Tensor& input, Scalar value, const Tensor& first, const Tensor& second) {
  return op(input, first, second, Operand(value));
}

const Op arithmetic_composites[] = {
    composite<sub>("sub", "Operand input, Operand other, *, Scalar alpha").in_place(),
    composite<rsub>("rsub", "Tensor input, Operand other, *, Scalar alpha=1"),
    composite<pow>("pow", "Tensor input, Operand exponent").in_place(),
    composite<pow>("pow", "Operand input, Tensor exponent"),
    composite<power_in_double>("float_power", "Tensor input, Operand exponent"),
    composite<power_in_double>("float_power", "Operand input, Tensor exponent"),
    // Older optimizers give the factor first.
    composite("add", "Tensor input, Scalar alpha, Tensor other",
              [](const Tensor& input, Scalar alpha, const Tensor& other) { return add(input, other, alpha); })
        .in_place(),
    composite("sub", "Tensor input, Scalar alpha, Tensor other",
              [](const Tensor& input, Scalar alpha, const Tensor& other) { return sub(input, other, alpha); })
        .in_place(),
    composite<factor_first<addcmul_op>>("addcmul", kFactorFirst).in_place(),
    composite<factor_first<addcdiv_op>>("addcdiv", kFactorFirst).in_place(),
    composite<positive>("positive", kUnary),
};

bool is_one(Scalar number) { return number.to<std::complex<double>>() == 1.0; }

}  // namespace

Tensor neg(const Tensor& input) { return neg_op(input); }
Tensor abs(const Tensor& input) { return abs_op(input); }
Tensor sign(const Tensor& input) { return sign_op(input); }
Tensor square(const Tensor& input) { return square_op(input); }
Tensor reciprocal(const Tensor& input) { return reciprocal_op(input); }
Tensor mul(const Operand& input, const Operand& other) { return mul_op(input, other); }
Tensor div(const Operand& input, const Operand& other) { return div_op(input, other); }
Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight) { return lerp_op(input, end, weight); }

Tensor add(const Operand& input, const Operand& other, Scalar alpha) {
  return is_one(alpha) ? add_op(input, other) : add_scaled_op(input, other, Operand(alpha));
}

Tensor sub(const Operand& input, const Operand& other, Scalar alpha) {
  return is_one(alpha) ? sub_op(input, other) : add_scaled_op(input, other, -*Operand(alpha));
}

Tensor pow(const Operand& input, const Operand& exponent) {
  if (const std::optional<Scalar> number = number_in(*exponent); number && !exponent->is_complex()) {
    const auto power = number->to<double>();
    if (input->is_inexact()) {
      if (power == 2) return square(*input);
      if (power == 3) return cube_op(*input);
      if (power == 0.5) return sqrt(*input);
      if (power == -0.5) return rsqrt(*input);
      if (power == -1) return reciprocal(*input);
    } else if (input->dtype() == DType::boolean && number->dtype() == DType::boolean) {
      return add_op(input, Operand(power == 0));  // The sum of bools is their "or".
    } else {
      check(power >= 0 || is_floating(number->dtype()), "pow: integers to negative integer powers are not allowed");
    }
  }
  // The pullback takes the logarithm of the conjugated base. A negative real base is its own conjugate, and would leave
  // that on the wrong side of the branch cut.
  if (exponent->is_complex() && !input->is_complex())
    return pow_op(input->to(result_type({input, exponent})), exponent);
  return pow_op(input, exponent);
}

Tensor addcmul(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value) {
  return addcmul_op(input, a, b, Operand(value));
}
Tensor addcdiv(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value) {
  return addcdiv_op(input, a, b, Operand(value));
}

const Tensor& Tensor::add_(const Operand& other, Scalar alpha) const {
  return is_one(alpha) ? add_op.in_place(*this, other) : add_scaled_op.in_place(*this, other, Operand(alpha));
}
const Tensor& Tensor::sub_(const Operand& other) const { return sub_op.in_place(*this, other); }
const Tensor& Tensor::mul_(const Operand& other) const { return mul_op.in_place(*this, other); }
const Tensor& Tensor::div_(const Operand& other) const { return div_op.in_place(*this, other); }

Tensor float_power(const Operand& input, const Operand& exponent) { return power_in_double(*input, *exponent); }

Tensor positive(const Tensor& input) {
  check(input.dtype() != DType::boolean, "positive: bool tensors are not supported");
  return input;
}

Tensor rsub(const Tensor& input, const Operand& other, Scalar alpha) { return sub(other, input, alpha); }

}  // namespace pullback
