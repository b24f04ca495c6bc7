// The S-shaped vector functions behind activations: tanh, erf and the normal distribution.
#if defined(PULLBACK_KERNELS_SIMD_SIGMOIDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_SIGMOIDS_INL_H_
#undef PULLBACK_KERNELS_SIMD_SIGMOIDS_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_SIGMOIDS_INL_H_
#endif

#include "pullback/kernels/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::math {

template <class V>
HWY_INLINE V tanh(V x) {
  const V a = hn::Abs(x);
  if constexpr (kIsFloat<V>) {
    const V square = hn::Mul(a, a);
    const V curve = polynomial(square, -0.333333F, 0.13331936F, -0.053784717F, 0.020798625F, -0.0058979667F);
    const V near = hn::MulAdd(hn::Mul(a, square), curve, a);
    const V growth = exp_bounded(hn::Min(hn::Add(a, a), splat<V>(20)));
    const V far = hn::Sub(splat<V>(1), hn::Div(splat<V>(2), hn::Add(growth, splat<V>(1))));
    return hn::CopySign(hn::IfThenElse(hn::Ge(a, splat<V>(0.6)), far, near), x);
  } else {
    // From 20 on, tanh rounds to 1.
    const V growth = expm1(hn::IfThenElse(hn::Gt(a, splat<V>(20)), splat<V>(40), hn::Add(a, a)));
    return hn::CopySign(hn::Div(growth, hn::Add(growth, splat<V>(2))), x);
  }
}

template <class V>
HWY_INLINE V erf(V x) {
  if constexpr (kHasFloatPolynomials<V>) {
    const V a = hn::Abs(x);
    const V one = splat<V>(1);
    const V curve = polynomial(hn::Mul(a, a), 0.12837917F, -0.37612626F, 0.11283579F, -0.026853347F, 0.005187162F,
                               -0.0007997853F, 7.806903e-05F);
    // From 4 on, erf rounds to 1.
    const V log_erfc = polynomial(hn::Sub(hn::Min(a, splat<V>(4)), one), -1.8496056F, -2.63896F, -0.843218F,
                                  -0.041047417F, 0.009046651F, -0.0011570913F);
    return hn::CopySign(
        hn::IfThenElse(hn::Ge(a, one), hn::Sub(one, exp_bounded(log_erfc)), hn::MulAdd(a, curve, a)), x);
  } else if constexpr (HWY_NATIVE_FMA) {
    const V a = hn::Abs(x);
    const V tail = doubles::scaled_normal_tail(hn::Mul(a, splat<V>(std::numbers::sqrt2)));
    const V far = hn::NegMulAdd(hn::Add(tail, tail), exp_bounded(hn::Neg(hn::Mul(a, a))), splat<V>(1));
    return hn::CopySign(hn::IfThenElse(hn::Gt(a, splat<V>(1)), far, doubles::small_erf(a)), x);
  } else {
    return each_lane(std::erf, x);
  }
}

/// e^(-x^2 / 2). Rounding the square costs about x^2 / 2 ulp, as much as rounding x itself did.
template <class V>
HWY_INLINE V bell(V x) {
  return exp_bounded(hn::Mul(hn::Mul(x, x), splat<V>(-0.5)));
}

template <class V>
HWY_INLINE V normal_pdf(V x) {
  return hn::Mul(bell(x), splat<V>(std::numbers::inv_sqrtpi / std::numbers::sqrt2));
}

/// Unlike (1 + erf) / 2, it does not cancel for negative x, and it shares its exponential with `normal_pdf`.
template <class V>
HWY_INLINE V normal_cdf(V x) {
  if constexpr (kHasFloatPolynomials<V>) {
    // The tail beyond |x| is the bell times a smooth function that falls like 1 / |x|.
    const V t = hn::Div(splat<V>(3), hn::Add(hn::Abs(x), splat<V>(3)));
    const V ratio = polynomial(t, 0.13295645F, 0.13354649F, 0.11263553F, 0.11901771F, -0.051158536F, 0.21561424F,
                               -0.2682495F, 0.12808171F, -0.022444054F);
    const V tail = hn::Mul(hn::Mul(t, ratio), bell(x));
    return hn::IfThenElse(hn::Lt(x, splat<V>(0)), tail, hn::Sub(splat<V>(1), tail));
  } else if constexpr (HWY_NATIVE_FMA) {
    const V tail = hn::Mul(doubles::scaled_normal_tail(hn::Abs(x)), bell(x));
    return hn::IfThenElse(hn::Lt(x, splat<V>(0)), tail, hn::Sub(splat<V>(1), tail));
  } else {
    return hn::Mul(each_lane(std::erfc, hn::Mul(x, splat<V>(-std::numbers::sqrt2 / 2))), splat<V>(0.5));
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
