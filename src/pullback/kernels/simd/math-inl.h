// Vector exponentials of float and double, and the pieces that the other vector functions share.
#if defined(PULLBACK_KERNELS_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_MATH_INL_H_
#undef PULLBACK_KERNELS_SIMD_MATH_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_MATH_INL_H_
#endif

#include "pullback/kernels/simd/targets.h"

#include <hwy/highway.h>

#include <limits>
#include <numbers>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The polynomials here are minimax fits, with their coefficients rounded one at a time and the rest refitted. That of
// `exp_curve` interpolates at Chebyshev nodes.
namespace math {

template <class V>
using Lane = hn::TFromD<hn::DFromV<V>>;

template <class V>
inline constexpr bool kIsFloat = std::is_same_v<Lane<V>, float>;

template <class V>
HWY_INLINE V splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<Lane<V>>(value));
}

/// The coefficients start with the constant term.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat<V>(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat<V>(first));
  }
}

template <class V>
inline constexpr int kFractionBits = std::numeric_limits<Lane<V>>::digits - 1;

template <class V>
inline constexpr int kExponentBias = std::numeric_limits<Lane<V>>::max_exponent - 1;

/// Adding this to a small number rounds it to an integer, which then sits in the low bits of the sum.
template <class V>
inline constexpr double kRounder = kIsFloat<V> ? 0x1.8p23 : 0x1.8p52;

/// The first digits of ln 2, so few that their product with any exponent is exact, and the others.
template <class V>
inline constexpr double kShortLn2 = kIsFloat<V> ? 0x1.62e4p-1 : 0x1.62e42fefp-1;
template <class V>
inline constexpr double kShortLn2Rest = kIsFloat<V> ? 1.4286068203094173e-06 : 0x1.473de6af278edp-34;

/// Returns r = x - n ln 2 for the nearest integer n, and leaves n + `bias` in the low bits of `exponent`.
template <class V>
HWY_INLINE V reduce_by_ln2(V x, int bias, V& exponent) {
  const V rounder = splat<V>(kRounder<V> + bias);
  exponent = hn::MulAdd(x, splat<V>(std::numbers::log2e), rounder);
  const V n = hn::Sub(exponent, rounder);
  const V rough = hn::NegMulAdd(n, splat<V>(kShortLn2<V>), x);
  return hn::NegMulAdd(n, splat<V>(kShortLn2Rest<V>), rough);
}

/// (e^r - 1) / r for |r| <= ln(2) / 2.
template <class V>
HWY_INLINE V exp_slope(V r) {
  if constexpr (kIsFloat<V>) {
    return polynomial(r, 1, 0.49999994F, 0.16666521F, 0.041668262F, 0.008368673F, 0.0013820995F);
  } else {
    return polynomial(r, 1, 0.5000000000000011, 0.1666666666666646, 0.04166666666652859, 0.008333333333473013,
                      0.0013888888943786822, 0.00019841269541253008, 2.4801493060256498e-05, 2.7557562209168928e-06,
                      2.7630240032813853e-07, 2.500622692178021e-08);
  }
}

/// (e^r - 1 - r) / r^2 for doubles in the same range, with digits to spare.
template <class V>
HWY_INLINE V exp_curve(V r) {
  return polynomial(r, 0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332612, 0.0013888888888883737,
                    0.00019841269874873975, 2.480158732558584e-05, 2.755725533255441e-06, 2.7557273594799413e-07,
                    2.510524515390137e-08, 2.0914707069612355e-09);
}

template <class V>
HWY_INLINE V exp_reduced(V r) {
  return hn::MulAdd(exp_slope(r), r, splat<V>(1));
}

/// `fraction` times 2^n, where `reduce_by_ln2` gave `exponent` for twice the exponent's bias.
template <class V>
HWY_INLINE V times_power_of_two(V fraction, V exponent) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kIsFloat<V> && sizeof(V) == sizeof(__m512)) {
    const V n = hn::Sub(exponent, splat<V>(kRounder<V> + 2 * kExponentBias<V>));
    return V{_mm512_maskz_scalef_ps(0xFFFF, fraction.raw, n.raw)};
  }
#endif
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  // 2^n may not be representable, but its two halves are.
  const auto half = hn::ShiftRight<1>(hn::BitCast(du, exponent));
  const V first = hn::BitCast(d, hn::ShiftLeft<kFractionBits<V>>(half));
  const V second = hn::BitCast(d, hn::ShiftLeft<kFractionBits<V>>(hn::Sub(hn::BitCast(du, exponent), half)));
  return hn::Mul(hn::Mul(fraction, first), second);
}

/// e^x to about 1 ulp for every x, subnormal results included.
template <class V>
HWY_INLINE V exp(V x) {
  const V overflows = splat<V>(kIsFloat<V> ? 89 : 710);
  // Lanes that vanish are computed as e^0 and cleared: an underflowing product costs some CPUs a hundred cycles.
  const auto vanishes = hn::Lt(x, splat<V>(kIsFloat<V> ? -104 : -746));
  x = hn::IfThenZeroElse(vanishes, hn::IfThenElse(hn::Gt(x, overflows), overflows, x));
  V exponent;
  const V fraction = exp_reduced(reduce_by_ln2(x, 2 * kExponentBias<V>, exponent));
  return hn::IfThenZeroElse(vanishes, times_power_of_two(fraction, exponent));
}

/// A quicker e^x for the terms of a softmax: x is NaN or at most 88, and results near the subnormal range become 0.
template <class V>
HWY_INLINE V exp_bounded(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const auto vanishes = hn::Lt(x, splat<V>(kIsFloat<V> ? -87 : -708));
  V exponent;
  const V fraction = exp_reduced(reduce_by_ln2(x, kExponentBias<V>, exponent));
  const V scale = hn::BitCast(d, hn::ShiftLeft<kFractionBits<V>>(hn::BitCast(du, exponent)));
  return hn::IfThenZeroElse(vanishes, hn::Mul(fraction, scale));
}

template <class V>
HWY_INLINE V expm1(V x) {
  if constexpr (kIsFloat<V>) {
    const auto small = hn::Lt(hn::Abs(x), splat<V>(std::numbers::ln2 / 2));
    return hn::IfThenElse(small, hn::Mul(x, exp_slope(x)), hn::Sub(exp(x), splat<V>(1)));
  } else {
    const hn::DFromV<V> d;
    const hn::RebindToUnsigned<decltype(d)> du;
    const V least = splat<V>(-40), most = splat<V>(710);
    V exponent;
    const V bounded = hn::IfThenElse(hn::Lt(x, least), least, hn::IfThenElse(hn::Gt(x, most), most, x));
    const V r = reduce_by_ln2(bounded, kExponentBias<V> - 1, exponent);
    // Half of the result is computed, since 2^n itself may overflow where the result does not.
    const V scale = hn::BitCast(d, hn::ShiftLeft<kFractionBits<V>>(hn::BitCast(du, exponent)));
    const V line = hn::MulAdd(scale, r, hn::Sub(scale, splat<V>(0.5)));
    const V half = hn::MulAdd(hn::Mul(scale, hn::Mul(r, r)), exp_curve(r), line);
    return hn::IfThenElse(hn::Lt(hn::Abs(x), splat<V>(0x1p-60)), x, hn::Add(half, half));
  }
}

}  // namespace math
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
