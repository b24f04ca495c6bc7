#include "pullback/ops/pointwise/floating_point.h"

#include <cmath>

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

struct FloatFormat {
  int digits;
  int least_exponent;  ///< The exponent of the smallest positive number.
  double largest;
};

constexpr FloatFormat float_format(DType dtype) {
  if (dtype == DType::float16) return {11, -24, 0x1.ffcp15};
  if (dtype == DType::bfloat16) return {8, -133, 0x1.fep127};
  if (dtype == DType::float32) return {24, -149, std::numeric_limits<float>::max()};
  return {53, -1074, std::numeric_limits<double>::max()};
}

double neighbour(double from, double towards, FloatFormat format) {
  const double nudged = std::nextafter(from, towards);
  if (from == towards || !std::isfinite(nudged)) return nudged;
  if (std::isinf(from)) return std::copysign(format.largest, from);
  const int spacing = nudged == 0 ? format.least_exponent : std::ilogb(nudged) - format.digits + 1;
  return from + std::copysign(std::ldexp(1.0, std::max(spacing, format.least_exponent)), towards - from);
}

template <DType dtype>
double neighbour_in(double from, double towards) {
  return neighbour(from, towards, float_format(dtype));
}

void write_neighbours(const Call& call, TensorList out) {
  visit_dtype(out[0].dtype(), [&]<class T>(T) {
    if constexpr (is_floating(dtype_of<T>)) map_elements<neighbour_in<dtype_of<T>>>(call, out[0]);
  });
}

const Op nextafter_op =
    mapping<Promotion::real>("nextafter", kTwoTensors, write_neighbours)
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(), zero_gradient);

const Op copysign_op =
    each_element<[](double x, double y) { return std::copysign(x, y); }>("copysign", kTensorFirst)
        .pullback(0, reads(0, result()), [](auto& c) { return c.grad() * (sign(c.input(0)) * sign(c.result())); })
        .pullback(1, reads(), zero_gradient);

double binary_exponent(double x) { return x == 0 || !std::isfinite(x) ? 0 : std::logb(x) + 1; }
double binary_mantissa(double x) { return std::ldexp(x, -static_cast<int>(binary_exponent(x))); }

const Op exponent_op = each_element<binary_exponent>("_exponent");

const Op mantissa_op = each_element<binary_mantissa>("_mantissa").pullback(0, reads(0), [](auto& c) {
  return c.grad() / pow(2, exponent_op(c.input(0)));
});

/// Multiplies in three steps, because the power of two may be out of range although the product is not. Three steps
/// span all of float64.
Tensor times_power_of_two(const Tensor& input, const Tensor& other) {
  const auto [x, given] = promote_to_floating(input, other);
  if (x.is_complex()) return x * pow(2, given);
  const auto bounded = [](const Tensor& power) { return clamp(power, -1022, 1023); };
  const Tensor exponent = given.to(DType::float64), first = bounded(exponent.detach());
  const Tensor second = bounded(exponent.detach() - first), last = bounded(exponent - first - second);
  return (x.to(DType::float64) * pow(2, first) * pow(2, second) * pow(2, last)).to(x.dtype());
}

const Op floating_point_composites[] = {
    composite<signbit>("signbit", kUnary),
    composite<isposinf>("isposinf", kUnary),
    composite<isneginf>("isneginf", kUnary),
    composite<nan_to_num>("nan_to_num", "Tensor input, float? nan=None, float? posinf=None, float? neginf=None")
        .in_place(),
    composite<frexp>("frexp", kUnary).result_names("mantissa exponent"),
    composite<ldexp>("ldexp", kTwoTensors).in_place(),
};

}  // namespace

Tensor copysign(const Tensor& magnitude, const Operand& sign) { return copysign_op(magnitude, sign); }

Tensor nextafter(const Tensor& input, const Tensor& towards) { return nextafter_op(input, towards); }

Tensor signbit(const Tensor& input) { return lt(copysign_op(Operand(1), input.detach()), 0); }

Tensor isposinf(const Tensor& input) { return ge(input, kInf); }

Tensor isneginf(const Tensor& input) { return le(input, -kInf); }

Tensor nan_to_num(const Tensor& input, std::optional<double> nan, std::optional<double> high,
                  std::optional<double> low) {
  if (input.is_complex()) return as_complex(nan_to_num(view_as_real(input), nan, high, low));
  if (!input.is_floating_point()) return input.clone();
  const double largest = float_format(input.dtype()).largest;
  const Tensor bounded = where(eq(input, -kInf), low.value_or(-largest), input);
  return where(isnan(input), nan.value_or(0), where(eq(input, kInf), high.value_or(largest), bounded));
}

std::pair<Tensor, Tensor> frexp(const Tensor& input) {
  check(input.is_floating_point(), "frexp: the input must have a floating point dtype, got {}", input.dtype());
  return TensorPair{mantissa_op(input), exponent_op(input).to(DType::int32)};
}

Tensor ldexp(const Tensor& input, const Tensor& exponent) { return times_power_of_two(input, exponent); }

}  // namespace pullback
