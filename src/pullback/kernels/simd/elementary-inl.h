// Vector logarithms, sines, their inverses and remainders, good to a few ulp for every argument.
#if defined(PULLBACK_KERNELS_SIMD_ELEMENTARY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_ELEMENTARY_INL_H_
#undef PULLBACK_KERNELS_SIMD_ELEMENTARY_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_ELEMENTARY_INL_H_
#endif

#include <cmath>
#include <cstdint>

#include "pullback/kernels/simd/doubles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::math {

/// Whether `V` gets the polynomials that are fitted for float. They count on a fused multiply-add, as do those that the
/// commonest functions have for double. Everything else gets libm.
template <class V>
inline constexpr bool kHasFloatPolynomials = kIsFloat<V> && HWY_NATIVE_FMA;

/// Applies a function of libm lane by lane.
template <class V>
HWY_NOINLINE V each_lane(Lane<V> (*function)(Lane<V>), V x) {
  const hn::DFromV<V> d;
  HWY_ALIGN Lane<V> lanes[hn::MaxLanes(d)];
  hn::Store(x, d, lanes);
  for (auto& lane : lanes) lane = function(lane);
  return hn::Load(d, lanes);
}

template <class V>
HWY_NOINLINE V each_lane(Lane<V> (*function)(Lane<V>, Lane<V>), V a, V b) {
  const hn::DFromV<V> d;
  HWY_ALIGN Lane<V> first[hn::MaxLanes(d)];
  HWY_ALIGN Lane<V> second[hn::MaxLanes(d)];
  hn::Store(a, d, first);
  hn::Store(b, d, second);
  for (size_t i = 0; i < hn::MaxLanes(d); ++i) first[i] = function(first[i], second[i]);
  return hn::Load(d, first);
}

/// Replaces the logarithms of `x` that is not positive and finite.
template <class V>
HWY_INLINE V with_log_edges(V logarithm, V x) {
  const hn::DFromV<V> d;
  const V outside = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)), hn::NaN(d));
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), hn::IfThenElse(hn::Eq(x, hn::Inf(d)), x, logarithm), outside);
}

template <class V>
HWY_INLINE V log(V x) {
  if constexpr (kHasFloatPolynomials<V>) {
    const hn::DFromV<V> d;
    const hn::RebindToSigned<decltype(d)> di;
    const auto subnormal = hn::Lt(x, splat<V>(0x1p-126));
    const auto bits = hn::BitCast(di, hn::IfThenElse(subnormal, hn::Mul(x, splat<V>(0x1p23)), x));
    // x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
    const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(di, splat<V>(std::numbers::sqrt2 / 2))));
    const V f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), splat<V>(1));
    const V n = hn::Sub(hn::ConvertTo(d, exponent), hn::IfThenElseZero(subnormal, splat<V>(23)));
    const V curve = polynomial(f, -0.49999988F, 0.33333322F, -0.25001606F, 0.20002216F, -0.1660875F, 0.14176878F,
                               -0.13240395F, 0.12934303F, -0.07664686F);
    return with_log_edges(hn::MulAdd(n, splat<V>(std::numbers::ln2), hn::MulAdd(hn::Mul(f, f), curve, f)), x);
  } else if constexpr (HWY_NATIVE_FMA) {
    return with_log_edges(doubles::log(x), x);
  } else {
    return each_lane(std::log, x);
  }
}

template <class V>
HWY_INLINE V log1p(V x) {
  if constexpr (HWY_NATIVE_FMA) {
    // To first order, what the sum lost to rounding adds lost / sum to its logarithm.
    const V sum = hn::Add(x, splat<V>(1));
    const V correction = hn::Div(hn::Sub(x, hn::Sub(sum, splat<V>(1))), sum);
    return hn::CopySign(hn::Add(log(sum), hn::IfThenZeroElse(hn::IsNaN(correction), correction)), x);
  } else {
    return each_lane(std::log1p, x);
  }
}

/// Beyond this, three floats of pi no longer reduce an angle accurately.
inline constexpr double kLargestReducedAngle = 1e5;

/// sin(x + phase pi) for floats, with 0 <= x <= kLargestReducedAngle and a phase of 0 or 1/2.
template <class V>
HWY_INLINE V shifted_sine(V x, double phase) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const V rounded = hn::Add(hn::MulAdd(x, splat<V>(std::numbers::inv_pi), splat<V>(phase)), splat<V>(kRounder<V>));
  const V half_turns = hn::Sub(hn::Sub(rounded, splat<V>(kRounder<V>)), splat<V>(phase));
  V r = hn::NegMulAdd(half_turns, splat<V>(0x1.921fb6p+1), x);
  r = hn::NegMulAdd(half_turns, splat<V>(-0x1.777a5cp-24), r);
  r = hn::NegMulAdd(half_turns, splat<V>(-0x1.ee59dap-49), r);
  const V square = hn::Mul(r, r);
  const V curve = polynomial(square, -0.16666658F, 0.00833303F, -0.00019806842F, 2.5994661e-06F);
  const V sign_if_odd = hn::BitCast(d, hn::ShiftLeft<31>(hn::BitCast(du, rounded)));
  const V sine = hn::Xor(hn::MulAdd(hn::Mul(r, square), curve, r), sign_if_odd);
  // A peak that rounded above 1 would turn a later asin or sqrt(1 - sine^2) into NaN.
  return hn::IfThenElse(hn::Gt(hn::Abs(sine), splat<V>(1)), hn::CopySign(splat<V>(1), sine), sine);
}

/// Replaces the lanes of `result` whose angle `x` was too large for `shifted_sine`.
template <class V>
HWY_INLINE V mend_large_angles(V result, Lane<V> (*function)(Lane<V>), V x) {
  const auto large = hn::Gt(hn::Abs(x), splat<V>(kIsFloat<V> ? kLargestReducedAngle : doubles::kLargestReducedAngle));
  if (HWY_LIKELY(hn::AllFalse(hn::DFromV<V>(), large))) return result;
  return hn::IfThenElse(large, each_lane(function, x), result);
}

template <class V>
HWY_INLINE V sin(V x) {
  [[maybe_unused]] const V sign = hn::And(x, hn::SignBit(hn::DFromV<V>()));
  if constexpr (kHasFloatPolynomials<V>) {
    return mend_large_angles(hn::Xor(shifted_sine(hn::Abs(x), 0), sign), std::sin, x);
  } else if constexpr (HWY_NATIVE_FMA) {
    return mend_large_angles(hn::Xor(doubles::shifted_sine(hn::Abs(x), 0), sign), std::sin, x);
  } else {
    return each_lane(std::sin, x);
  }
}

template <class V>
HWY_INLINE V cos(V x) {
  if constexpr (kHasFloatPolynomials<V>) {
    return mend_large_angles(shifted_sine(hn::Abs(x), 0.5), std::cos, x);
  } else if constexpr (HWY_NATIVE_FMA) {
    return mend_large_angles(doubles::shifted_sine(hn::Abs(x), 1), std::cos, x);
  } else {
    return each_lane(std::cos, x);
  }
}

/// (atan(r) - r) / r^3 for |r| <= 1, from the square of r.
template <class V>
HWY_INLINE V arctangent_curve(V square) {
  if constexpr (kIsFloat<V>) {
    return polynomial(square, -0.333331525F, 0.199937731F, -0.142110556F, 0.106660038F, -0.0755221173F, 0.0432118252F,
                      -0.0163679048F, 0.00292068603F);
  } else {
    return polynomial(
        square, -0.3333333333333333, 0.19999999999999554, -0.14285714285648404, 0.11111111107234799,
        -0.09090908969557403, 0.07692305354678655, -0.06666636435777692, 0.05882074956371294, -0.05261265735709454,
        0.04752086773576656, -0.04308119655330471, 0.03872640214042632, -0.033750132001619734, 0.027567942297344678,
        -0.020238706986393514, 0.012756172907694298, -0.006575683344151699, 0.002622977891906089,
        -0.0007518472526973822, 0.0001368724853148122, -1.1832505417555692e-05);
  }
}

template <class V>
HWY_INLINE V atan(V x) {
  if constexpr (HWY_NATIVE_FMA) {
    // Above 1, it is pi / 2 less the angle of the reciprocal.
    const auto is_steep = hn::Gt(hn::Abs(x), splat<V>(1));
    const V r = hn::IfThenElse(is_steep, hn::Div(splat<V>(1), hn::Abs(x)), hn::Abs(x));
    const V square = hn::Mul(r, r);
    const V curve = arctangent_curve(square);
    const V angle = hn::MulAdd(hn::Mul(r, square), curve, r);
    return hn::CopySign(hn::IfThenElse(is_steep, hn::Sub(splat<V>(std::numbers::pi / 2), angle), angle), x);
  } else {
    return each_lane(std::atan, x);
  }
}

template <class V>
HWY_INLINE V atan2(V y, V x) {
  if constexpr (HWY_NATIVE_FMA) {
    const hn::DFromV<V> d;
    const V slope = hn::Div(y, x);
    const auto is_left = hn::Lt(hn::CopySign(splat<V>(1), x), hn::Zero(d));
    const V angle = atan(slope);
    const V result = hn::IfThenElse(is_left, hn::Add(angle, hn::CopySign(splat<V>(std::numbers::pi), y)), angle);
    if (HWY_LIKELY(hn::AllFalse(d, hn::IsNaN(slope)))) return result;
    return hn::IfThenElse(hn::IsNaN(slope), each_lane(std::atan2, y, x), result);
  } else {
    return each_lane(std::atan2, y, x);
  }
}

/// (asin(r) - r) / r^3 for |r| <= 1/2, from the square of r.
template <class V>
HWY_INLINE V arcsine_curve(V square) {
  if constexpr (kIsFloat<V>) {
    return polynomial(square, 0.166666597F, 0.0750052184F, 0.0445133522F, 0.0318395235F, 0.0143121732F, 0.0377021208F);
  } else {
    return polynomial(
        square, 0.16666666666666669, 0.07499999999998433, 0.04464285714635543, 0.030381944138531247,
        0.02237217294214989, 0.017352392720869973, 0.013971212973552933, 0.011479177415184906, 0.01032281435018578,
        0.005457506718640358, 0.01740087944269402, -0.014851887071247204, 0.028757851367421566);
  }
}

/// asin |x| up to 1/2, and above that, where `is_steep` is set, half of acos |x|.
template <class V, class Mask>
HWY_INLINE V reduced_arcsine(V x, Mask is_steep) {
  const V square = hn::IfThenElse(is_steep, hn::NegMulAdd(hn::Abs(x), splat<V>(0.5), splat<V>(0.5)), hn::Mul(x, x));
  const V r = hn::IfThenElse(is_steep, hn::Sqrt(square), hn::Abs(x));
  const V curve = arcsine_curve(square);
  return hn::MulAdd(hn::Mul(r, square), curve, r);
}

template <class V>
HWY_INLINE V asin(V x) {
  if constexpr (HWY_NATIVE_FMA) {
    const auto is_steep = hn::Gt(hn::Abs(x), splat<V>(0.5));
    const V angle = reduced_arcsine(x, is_steep);
    const V steep = hn::NegMulAdd(angle, splat<V>(2), splat<V>(std::numbers::pi / 2));
    return hn::CopySign(hn::IfThenElse(is_steep, steep, angle), x);
  } else {
    return each_lane(std::asin, x);
  }
}

template <class V>
HWY_INLINE V acos(V x) {
  if constexpr (HWY_NATIVE_FMA) {
    const auto is_steep = hn::Gt(hn::Abs(x), splat<V>(0.5));
    const V angle = hn::CopySign(reduced_arcsine(x, is_steep), x);
    const V start = hn::IfThenElseZero(hn::Lt(x, splat<V>(0)), splat<V>(std::numbers::pi));
    return hn::IfThenElse(
        is_steep, hn::MulAdd(angle, splat<V>(2), start), hn::Sub(splat<V>(std::numbers::pi / 2), angle));
  } else {
    return each_lane(std::acos, x);
  }
}

/// The result is exact. libm takes a step for each bit of the quotient, so it is used only for vectors in which a
/// quotient is huge or not finite.
template <class V>
HWY_INLINE V fmod(V a, V b) {
  if constexpr (HWY_NATIVE_FMA) {
    const V divisor = hn::Abs(b);
    const V quotient = hn::Floor(hn::Div(hn::Abs(a), divisor));
    // A quotient that rounded up to an integer leaves a small negative rest.
    const V rest = hn::NegMulAdd(quotient, divisor, hn::Abs(a));
    const V result = hn::CopySign(hn::Add(rest, hn::IfThenElseZero(hn::Lt(rest, splat<V>(0)), divisor)), a);
    const auto exact = hn::And(hn::Lt(quotient, splat<V>(kRounder<V> / 4)), hn::Lt(rest, divisor));
    if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), exact))) return result;
  }
  return each_lane(std::fmod, a, b);
}

}  // namespace pullback::kernels::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
