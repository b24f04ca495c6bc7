// The number type that runs a formula on a vector of floats or doubles.
#if defined(PULLBACK_KERNELS_POINTWISE_REAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_POINTWISE_REAL_INL_H_
#undef PULLBACK_KERNELS_POINTWISE_REAL_INL_H_
#else
#define PULLBACK_KERNELS_POINTWISE_REAL_INL_H_
#endif

#include "pullback/kernels/simd/sigmoids-inl.h"
#include "pullback/kernels/simd/vector-inl.h"
#include "pullback/kernels/simd/widened-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::number {

// Nothing here may be HWY_INLINE. The compiler would try to inline it into a formula, which has no instruction set of
// its own, and fail. The loop that calls the formula is flattened instead.

template <class T>
struct Real {
  simd::Vector<T> lanes;

  explicit Real(simd::Vector<T> values) : lanes(values) {}
  explicit Real(double constant) : lanes(simd::broadcast(static_cast<T>(constant))) {}
};

template <class T>
struct Condition {
  hn::Mask<simd::Tag<T>> lanes;
};

#define PULLBACK_UNARY(name, expression) \
  template <class T>                     \
  Real<T> name(const Real<T>& operand) { \
    const auto x = operand.lanes;        \
    return Real<T>(expression);          \
  }

// NOLINTBEGIN(bugprone-macro-parentheses): Result and Operand name templates.
#define PULLBACK_BINARY(Result, name, Operand, expression)          \
  template <class T>                                                \
  Result<T> name(const Operand<T>& left, const Operand<T>& right) { \
    const auto a = left.lanes;                                      \
    const auto b = right.lanes;                                     \
    return Result<T>{expression};                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

PULLBACK_UNARY(operator-, hn::Neg(x))
PULLBACK_UNARY(abs, hn::Abs(x))
PULLBACK_UNARY(sqrt, hn::Sqrt(x))
// Highway's portable roundings lose the sign of zero.
PULLBACK_UNARY(floor, hn::CopySign(hn::Floor(x), x))
PULLBACK_UNARY(ceil, hn::CopySign(hn::Ceil(x), x))
PULLBACK_UNARY(trunc, hn::CopySign(hn::Trunc(x), x))
PULLBACK_UNARY(round, hn::CopySign(hn::Round(x), x))
PULLBACK_UNARY(exp, math::exp(x))
PULLBACK_UNARY(expm1, math::expm1(x))
PULLBACK_UNARY(log, math::log(x))
PULLBACK_UNARY(log1p, math::log1p(x))
PULLBACK_UNARY(sin, math::sin(x))
PULLBACK_UNARY(cos, math::cos(x))
PULLBACK_UNARY(atan, math::atan(x))
PULLBACK_UNARY(tanh, math::tanh(x))
PULLBACK_UNARY(erf, math::erf(x))
PULLBACK_UNARY(normal_cdf, math::normal_cdf(x))
PULLBACK_UNARY(normal_pdf, math::normal_pdf(x))
PULLBACK_UNARY(log2, math::scaled_log(x, std::numbers::log2e, math::doubles::kLog2eRest, std::log2))
PULLBACK_UNARY(log10, math::scaled_log(x, std::numbers::log10e, math::doubles::kLog10eRest, std::log10))
PULLBACK_UNARY(tan, math::tan(x))
PULLBACK_UNARY(asin, math::asin(x))
PULLBACK_UNARY(acos, math::acos(x))
PULLBACK_UNARY(sinh, math::sinh(x))
PULLBACK_UNARY(cosh, math::cosh(x))

PULLBACK_BINARY(Real, operator+, Real, hn::Add(a, b))
PULLBACK_BINARY(Real, operator-, Real, hn::Sub(a, b))
PULLBACK_BINARY(Real, operator*, Real, hn::Mul(a, b))
PULLBACK_BINARY(Real, operator/, Real, hn::Div(a, b))
PULLBACK_BINARY(Real, copysign, Real, hn::CopySign(a, b))
PULLBACK_BINARY(Real, pow, Real, math::pow(a, b))
PULLBACK_BINARY(Real, fmod, Real, math::fmod(a, b))
PULLBACK_BINARY(Real, atan2, Real, math::atan2(a, b))

PULLBACK_BINARY(Condition, operator==, Real, hn::Eq(a, b))
// hn::Ne is false for NaN on some targets.
PULLBACK_BINARY(Condition, operator!=, Real, hn::Not(hn::Eq(a, b)))
PULLBACK_BINARY(Condition, operator<, Real, hn::Lt(a, b))
PULLBACK_BINARY(Condition, operator<=, Real, hn::Le(a, b))
PULLBACK_BINARY(Condition, operator>, Real, hn::Gt(a, b))
PULLBACK_BINARY(Condition, operator>=, Real, hn::Ge(a, b))
PULLBACK_BINARY(Condition, operator&&, Condition, hn::And(a, b))
PULLBACK_BINARY(Condition, operator||, Condition, hn::Or(a, b))
PULLBACK_BINARY(Condition, operator!=, Condition, hn::Xor(a, b))

#undef PULLBACK_UNARY
#undef PULLBACK_BINARY

template <class T>
Condition<T> isnan(const Real<T>& x) {
  return {hn::IsNaN(x.lanes)};
}

template <class T>
Real<T> select(const Condition<T>& condition, const Real<T>& a, const Real<T>& b) {
  return Real<T>(hn::IfThenElse(condition.lanes, a.lanes, b.lanes));
}

}  // namespace pullback::kernels::HWY_NAMESPACE::number
HWY_AFTER_NAMESPACE();

#endif
