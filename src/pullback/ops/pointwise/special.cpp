#include "pullback/ops/pointwise/special.h"

#include <cmath>
#include <numbers>

#include "pullback/kernels/special/special.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

const Op asinh_op = each_real_or_complex<[](auto x) { return std::asinh(x); }>("asinh").pullback(
    0, reads(0), [](auto& c) { return c.grad() * rsqrt(square(c.input(0)) + 1); });

const Op acosh_op = each_real_or_complex<[](auto x) { return std::acosh(x); }>("acosh").pullback(
    0, reads(0), [](auto& c) { return c.grad() * (rsqrt(c.input(0) - 1) * rsqrt(c.input(0) + 1)); });

const Op atanh_op = each_real_or_complex<[](auto x) { return std::atanh(x); }>("atanh").pullback(
    0, reads(0), [](auto& c) { return c.grad() / (1 - square(c.input(0))); });

const Op erfc_op = each_element<[](double x) { return std::erfc(x); }>("erfc").pullback(
    0, reads(0), [](auto& c) { return c.grad() * (-2 * inv_sqrtpi * exp(-square(c.input(0)))); });

void write_erfinv(const Call& call, TensorList out) {
  (out[0].dtype() == DType::float64
       ? map_elements<kernels::erfinv>
       : map_elements<kernels::rough_erfinv>)(call, out[0]);
}

const Op erfinv_op = mapping("erfinv", kUnary, write_erfinv).pullback(0, reads(result()), [](auto& c) {
  return c.grad() * (0.5 / inv_sqrtpi * exp(square(c.result())));
});

const Op erfcx_op = each_element<kernels::erfcx>("_erfcx").pullback(
    0, reads(0, result()), [](auto& c) { return c.grad() * (2 * (c.input(0) * c.result() - inv_sqrtpi)); });

const Op ndtri_op = each_element<kernels::ndtri>("_ndtri").pullback(
    0, reads(result()), [](auto& c) { return c.grad() * (sqrt2 / inv_sqrtpi * exp(square(c.result()) / 2)); });

const Op log_ndtr_op = each_element<kernels::log_ndtr>("_log_ndtr").pullback(0, reads(0, result()), [](auto& c) {
  return c.grad() * (inv_sqrtpi / sqrt2 * exp(-c.result() - square(c.input(0)) / 2));
});

const Op lgamma_op = each_element<kernels::log_gamma>("lgamma").pullback(
    0, reads(0), [](auto& c) { return c.grad() * digamma(c.input(0)); });

const Op polygamma_op =
    each_element<kernels::polygamma>("_polygamma", "Operand n, Tensor input").pullback(1, reads(0, 1), [](auto& c) {
      return c.grad() * polygamma_op(c.input(0) + 1, c.input(1));
    });

/// `sign` is that of the derivative in `other`.
template <auto function, int sign>
OpBuilder incomplete_gamma(std::string_view name) {
  return each_element<function, Promotion::real>(name, kTwoTensors)
      .pullback(
          0, reads(),
          [](const Derivation&) -> Tensor {
            fail<NotImplementedError>("the incomplete gamma functions have no derivative in their first argument");
          })
      .pullback(1, reads(0, 1), [](const Derivation& c) {
        const Tensor &a = c.input(0), &x = c.input(1);
        return c.grad() * (sign * exp((a - 1) * log(x) - x - lgamma(a)));
      });
}

const Op igamma_op = incomplete_gamma<kernels::lower_gamma, 1>("igamma");
const Op igammac_op = incomplete_gamma<kernels::upper_gamma, -1>("igammac");

extern const Op i1_op;

const Op i0_op =
    each_element<kernels::bessel_i0>("i0").pullback(0, reads(0), [](auto& c) { return c.grad() * i1_op(c.input(0)); });

const Op i1_op = each_element<kernels::bessel_i1>("_i1").pullback(0, reads(0, result()), [](auto& c) {
  const Tensor zero = eq(c.input(0), 0);
  return c.grad() * where(zero, 0.5, i0_op(c.input(0)) - c.result() / where(zero, 1, c.input(0)));
});

/// x * logarithm(y), which is 0 where x is unless y is NaN. The logarithm is finite above `pole`.
Tensor times_logarithm(const Tensor& input, const Tensor& other, Tensor (*logarithm)(const Tensor&), double pole) {
  const auto [x, y] = promote_to_floating(input, other);
  return x * logarithm(where(logical_and(eq(x, 0), logical_or(le(y, pole), isinf(y))), pole + 1, y));
}

/// The logarithm of a sum of two powers of e^`scale`. Choosing the larger by `where` keeps every derivative right at
/// a tie.
Tensor log_of_sum(std::string_view op, const Tensor& a, const Tensor& b, double scale) {
  check_floating(op, real_dtype(result_type({a, b})));
  const Tensor first = gt(real(a), real(b));
  const Tensor larger = where(first, a, b);
  const Tensor gap = where(logical_and(eq(a, b), isinf(a)), 0, where(first, b, a) - larger);
  return larger + (scale == 1 ? log1p(exp(gap)) : log1p(exp(gap * scale)) / scale);
}

const Op special_composites[] = {
    composite<digamma>("digamma", kUnary).in_place(),
    composite<polygamma>("polygamma", "int n, Tensor input"),
    composite<mvlgamma>("mvlgamma", "Tensor input, int p").in_place(),
    composite<logit>("logit", "Tensor input, float? eps=None").in_place(),
    composite<sinc>("sinc", kUnary).in_place(),
    composite<exp2>("exp2", kUnary).in_place(),
    composite<xlogy>("xlogy", kTensorFirst).in_place(),
    composite<xlogy>("xlogy", kTensorSecond),
    composite<logaddexp>("logaddexp", kTwoTensors),
    composite<logaddexp2>("logaddexp2", kTwoTensors),
    composite<special::xlog1py>("_special_xlog1py", kTensorFirst),
    composite<special::xlog1py>("_special_xlog1py", kTensorSecond),
    composite<special::entr>("_special_entr", kUnary),
    composite<special::ndtr>("_special_ndtr", kUnary),
    composite<special::erfcx>("_special_erfcx", kUnary),
    composite<special::ndtri>("_special_ndtri", kUnary),
    composite<special::log_ndtr>("_special_log_ndtr", kUnary),
    composite<special::i1>("_special_i1", kUnary),
};

}  // namespace

Tensor erfc(const Tensor& input) { return erfc_op(input); }
Tensor erfinv(const Tensor& input) { return erfinv_op(input); }
Tensor lgamma(const Tensor& input) { return lgamma_op(input); }
Tensor digamma(const Tensor& input) { return polygamma(0, input); }
Tensor xlogy(const Operand& input, const Operand& other) { return times_logarithm(*input, *other, log, 0); }
Tensor logaddexp(const Tensor& input, const Tensor& other) { return log_of_sum("logaddexp", input, other, 1); }

Tensor polygamma(int64_t order, const Tensor& input) {
  check(order >= 0, "polygamma: n must not be negative, got {}", order);
  return polygamma_op(Operand(order), input);
}

Tensor logaddexp2(const Tensor& a, const Tensor& b) { return log_of_sum("logaddexp2", a, b, std::numbers::ln2); }

Tensor exp2(const Tensor& input) { return pow(2, as_floating(input)); }

Tensor asinh(const Tensor& input) { return asinh_op(input); }

Tensor acosh(const Tensor& input) { return acosh_op(input); }

Tensor atanh(const Tensor& input) { return atanh_op(input); }

Tensor i0(const Tensor& input) { return i0_op(input); }

Tensor sinc(const Tensor& input) {
  const Tensor angle = as_floating(input) * std::numbers::pi;
  const Tensor zero = eq(angle, 0), safe = where(zero, 1, angle);
  return where(zero, 1 - square(angle) / 6, sin(safe) / safe);
}

Tensor logit(const Tensor& input, std::optional<double> eps) {
  Tensor p = as_floating(input);
  if (eps && *eps >= 0) p = where(lt(p, *eps), *eps, clamp_max(p, 1 - *eps));
  return log(p / (1 - p));
}

Tensor mvlgamma(const Tensor& input, int64_t p) {
  check(p >= 1, "mvlgamma: p must be at least 1, got {}", p);
  const Tensor x = as_floating(input);
  const auto count = static_cast<double>(p);
  return lgamma(x.unsqueeze(-1) - arange(p, x.options()) / 2).sum(-1) +
         count * (count - 1) / 4 * std::log(std::numbers::pi);
}

Tensor igamma(const Tensor& shape, const Tensor& x) { return igamma_op(shape, x); }

Tensor igammac(const Tensor& shape, const Tensor& x) { return igammac_op(shape, x); }

Tensor special::entr(const Tensor& input) { return where(lt(input, 0), -kInf, -xlogy(input, input)); }

Tensor special::erfcx(const Tensor& input) { return erfcx_op(input); }

Tensor special::i1(const Tensor& input) { return i1_op(input); }

Tensor special::ndtr(const Tensor& input) { return erfc(input / -sqrt2) / 2; }

Tensor special::ndtri(const Tensor& input) { return ndtri_op(input); }

Tensor special::log_ndtr(const Tensor& input) { return log_ndtr_op(input); }

Tensor special::xlog1py(const Operand& input, const Operand& other) {
  return times_logarithm(*input, *other, log1p, -1);
}

}  // namespace pullback
