#include "pullback/ops/pointwise/transcendental.h"

#include <numbers>

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/where.h"

namespace pullback {
namespace {

using namespace detail;

const Op sqrt_op = pointwise<scalar::Sqrt>("sqrt", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
  return c.grad() / (2 * c.result());
});

const Op rsqrt_op = pointwise<scalar::Rsqrt>("rsqrt", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
  return c.grad() * (-0.5 * pow(c.result(), 3));
});

const Op exp_op = pointwise<scalar::Exp>("exp", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
  return c.grad() * c.result();
});

const Op expm1_op = pointwise<scalar::Expm1>("expm1", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
  return c.grad() * (c.result() + 1);
});

const Op log_op = pointwise<scalar::Log>("log", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() / c.input(0);
});

// Not log(x) / log(base), which would miss the whole number at a power of the base.
const Op log2_op = pointwise<scalar::Log2>("log2", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() / (c.input(0) * std::numbers::ln2);
});

const Op log10_op = pointwise<scalar::Log10>("log10", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() / (c.input(0) * std::numbers::ln10);
});

const Op log1p_op = pointwise<scalar::Log1p>("log1p", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() / (c.input(0) + 1);
});

const Op sin_op = pointwise<scalar::Sin>("sin", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() * cos(c.input(0));
});

const Op cos_op = pointwise<scalar::Cos>("cos", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() * -sin(c.input(0));
});

const Op tan_op = pointwise<scalar::Tan>("tan", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
  return c.grad() * (1 + square(c.result()));
});

const Op asin_op = pointwise<scalar::Asin>("asin", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() * rsqrt(1 - square(c.input(0)));
});

const Op acos_op = pointwise<scalar::Acos>("acos", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() * -rsqrt(1 - square(c.input(0)));
});

const Op atan_op = pointwise<scalar::Atan>("atan", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() / (1 + square(c.input(0)));
});

/// The sum of the squares of the two inputs, but 1 at the origin, so that the gradient there is 0 instead of NaN.
Tensor squared_radius(const Derivation& c) {
  const Tensor sum = square(c.input(0)) + square(c.input(1));
  return where(eq(sum, 0), 1, sum);
}

const Op atan2_op =
    pointwise<scalar::Atan2>("atan2", "Tensor input, Tensor other")
        .pullback(0, reads(0, 1), [](auto& c) { return c.grad() * c.input(1) / squared_radius(c); })
        .pullback(1, reads(0, 1), [](auto& c) { return -c.grad() * c.input(0) / squared_radius(c); });

const Op sinh_op = pointwise<scalar::Sinh>("sinh", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() * cosh(c.input(0));
});

const Op cosh_op = pointwise<scalar::Cosh>("cosh", kUnary).takes_complex().pullback(0, reads(0), [](auto& c) {
  return c.grad() * sinh(c.input(0));
});

const Op erf_op = pointwise<scalar::Erf>("erf", kUnary).pullback(0, reads(0), [](auto& c) {
  return c.grad() * (2 * std::numbers::inv_sqrtpi * exp(-square(c.input(0))));
});

const Op hypot_op =
    each_element<[](double x, double y) { return std::hypot(x, y); }, Promotion::real>("hypot", kTwoTensors)
        .pullback(0, reads(0, result()), [](auto& c) { return c.grad() * (c.input(0) / c.result()); })
        .pullback(1, reads(1, result()), [](auto& c) { return c.grad() * (c.input(1) / c.result()); });

const Op tanh_backward_op =
    pointwise<scalar::TanhBackward>("_tanh_backward", kFromResult)
        .takes_complex()
        .pullback(0, reads(1), [](auto& c) { return tanh_backward_op(c.grad(), c.input(1)); })
        .pullback(1, reads(0, 1), [](auto& c) { return c.grad() * c.input(0) * (-2 * c.input(1)); });

const Op tanh_op = pointwise<scalar::Tanh>("tanh", kUnary).takes_complex().pullback(0, reads(result()), [](auto& c) {
  return tanh_backward_op(c.grad(), c.result());
});

const Op transcendental_composites[] = {
    composite<deg2rad>("deg2rad", kUnary).in_place(),
    composite<rad2deg>("rad2deg", kUnary).in_place(),
};

}  // namespace

Tensor sqrt(const Tensor& input) { return sqrt_op(input); }
Tensor rsqrt(const Tensor& input) { return rsqrt_op(input); }
Tensor exp(const Tensor& input) { return exp_op(input); }
Tensor expm1(const Tensor& input) { return expm1_op(input); }
Tensor log(const Tensor& input) { return log_op(input); }
Tensor log1p(const Tensor& input) { return log1p_op(input); }
Tensor sin(const Tensor& input) { return sin_op(input); }
Tensor cos(const Tensor& input) { return cos_op(input); }
Tensor tan(const Tensor& input) { return tan_op(input); }
Tensor asin(const Tensor& input) { return asin_op(input); }
Tensor acos(const Tensor& input) { return acos_op(input); }
Tensor atan(const Tensor& input) { return atan_op(input); }
Tensor atan2(const Tensor& y, const Tensor& x) { return atan2_op(y, x); }
Tensor sinh(const Tensor& input) { return sinh_op(input); }
Tensor cosh(const Tensor& input) { return cosh_op(input); }
Tensor erf(const Tensor& input) { return erf_op(input); }
Tensor tanh(const Tensor& input) { return tanh_op(input); }

Tensor log2(const Tensor& input) { return log2_op(input); }

Tensor log10(const Tensor& input) { return log10_op(input); }

Tensor hypot(const Tensor& a, const Tensor& b) { return hypot_op(a, b); }

Tensor deg2rad(const Tensor& input) { return input * (std::numbers::pi / 180); }

Tensor rad2deg(const Tensor& input) { return input * (180 / std::numbers::pi); }

}  // namespace pullback
