#include "pullback/ops/pointwise/rounding.h"

#include <cmath>

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/pointwise_op.h"

namespace pullback {
namespace {

using namespace detail;

const Op floor_op = pointwise<scalar::Floor>("floor", kUnary).pullback(0, reads(), zero_gradient);
const Op ceil_op = pointwise<scalar::Ceil>("ceil", kUnary).pullback(0, reads(), zero_gradient);
const Op trunc_op = pointwise<scalar::Trunc>("trunc", kUnary).pullback(0, reads(), zero_gradient);
const Op round_op = pointwise<scalar::Round>("round", kUnary).pullback(0, reads(), zero_gradient);

const Op floor_divide_op =
    pointwise<scalar::FloorDivide>("floor_divide", kBinary)
        .pullback(0, reads(), zero_gradient)
        .pullback(1, reads(), zero_gradient);

const Op trunc_divide_op =
    pointwise<scalar::TruncDivide>("_trunc_divide", kBinary)
        .pullback(0, reads(), zero_gradient)
        .pullback(1, reads(), zero_gradient);

const Op remainder_op =
    pointwise<scalar::Remainder>("remainder", kTensorFirst)
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(0, 1), [](auto& c) { return -c.grad() * floor_divide(c.input(0), c.input(1)); });

const Op fmod_op =
    pointwise<scalar::Fmod>("fmod", kTensorFirst)
        .pullback(0, reads(), pass_gradient)
        .pullback(1, reads(0, 1), [](auto& c) { return -c.grad() * trunc_divide(c.input(0), c.input(1)); });

Tensor div_rounded(const Operand& input, const Operand& other, std::optional<std::string_view> mode) {
  if (!mode) return div(input, other);
  check(mode == "floor" || mode == "trunc", "div: rounding_mode must be None, 'trunc' or 'floor', got '{}'", *mode);
  return mode == "floor" ? floor_divide(input, other) : trunc_divide(input, other);
}

Tensor round_to_decimals(const Tensor& input, int64_t decimals) {
  check<NotImplementedError>(input.is_floating_point(), "round: decimals are not implemented for {}", input.dtype());
  const Tensor wide = input.to(compute_dtype(input.dtype()));
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return (decimals < 0 ? round(wide / scale) * scale : round(wide * scale) / scale).to(input.dtype());
}

const Op rounding_composites[] = {
    composite<div_rounded>("div", "Operand input, Operand other, *, str? rounding_mode").in_place(),
    composite<remainder>("remainder", kTensorSecond),
    composite<round_to_decimals>("round", "Tensor input, *, int decimals").in_place(),
    composite<frac>("frac", kUnary).in_place(),
};

}  // namespace

Tensor floor(const Tensor& input) { return floor_op(input); }
Tensor ceil(const Tensor& input) { return ceil_op(input); }
Tensor trunc(const Tensor& input) { return trunc_op(input); }
Tensor round(const Tensor& input) { return round_op(input); }
Tensor floor_divide(const Operand& input, const Operand& other) { return floor_divide_op(input, other); }
Tensor trunc_divide(const Operand& input, const Operand& other) { return trunc_divide_op(input, other); }
Tensor remainder(const Operand& input, const Operand& other) { return remainder_op(input, other); }
Tensor fmod(const Operand& input, const Operand& other) { return fmod_op(input, other); }

Tensor frac(const Tensor& input) { return input - trunc(input); }

}  // namespace pullback
