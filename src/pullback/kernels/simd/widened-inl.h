// Vector functions of floats that are computed in doubles, so that rounding their results is nearly the only error.
// Their versions for doubles themselves are chosen here too.
#if defined(PULLBACK_KERNELS_SIMD_WIDENED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_WIDENED_INL_H_
#undef PULLBACK_KERNELS_SIMD_WIDENED_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_WIDENED_INL_H_
#endif

#include "pullback/kernels/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::math {

/// Applies a function of vectors of doubles to each half of the operands.
template <class Function, class V, class... Rest>
HWY_INLINE V in_doubles([[maybe_unused]] const Function& function, V first, [[maybe_unused]] Rest... rest) {
#if HWY_TARGET == HWY_SCALAR
  return first;  // A vector of one lane has no halves. Such a target has no polynomials, so this is never called.
#else
  const hn::DFromV<V> d;
  const hn::Half<decltype(d)> half;
  const hn::Repartition<double, decltype(d)> wide;
  const auto lower = function(hn::PromoteTo(wide, hn::LowerHalf(first)), hn::PromoteTo(wide, hn::LowerHalf(rest))...);
  const auto upper =
      function(hn::PromoteTo(wide, hn::UpperHalf(half, first)), hn::PromoteTo(wide, hn::UpperHalf(half, rest))...);
  return hn::Combine(d, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
#endif
}

/// The logarithm, to 12 digits, of a double that was a float and so is not subnormal.
template <class V>
HWY_INLINE V widened_log(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  // x = 2^n m, with m between the square roots of 1/2 and 2.
  const auto biased = hn::ShiftRight<52>(hn::BitCast(du, hn::Mul(x, splat<V>(std::numbers::sqrt2))));
  const V n = hn::Sub(hn::Or(hn::BitCast(d, biased), splat<V>(0x1p52)), splat<V>(0x1p52 + kExponentBias<V>));
  const V power = hn::BitCast(d, hn::ShiftLeft<52>(biased));
  // log m = 2 atanh((m - 1) / (m + 1)).
  const V s = hn::Div(hn::Sub(x, power), hn::Add(x, power));
  const V series = polynomial(hn::Mul(s, s), 2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13);
  return with_log_edges(hn::MulAdd(n, splat<V>(std::numbers::ln2), hn::Mul(s, series)), x);
}

/// The logarithm times `scale` + `scale_rest`.
template <class V>
HWY_INLINE V scaled_log(V x, double scale, [[maybe_unused]] double scale_rest, Lane<V> (*from_libm)(Lane<V>)) {
  if constexpr (kHasFloatPolynomials<V>) {
    return in_doubles([scale]<class W>(W w) HWY_ATTR { return hn::Mul(widened_log(w), splat<W>(scale)); }, x);
  } else if constexpr (HWY_NATIVE_FMA) {
    return with_log_edges(doubles::scaled_log(x, scale, scale_rest), x);
  } else {
    return each_lane(from_libm, x);
  }
}

/// Divides the Padé approximants of sine and cosine within a quarter turn of 0.
template <class V>
HWY_INLINE V widened_tan(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const V rounded = hn::MulAdd(x, splat<V>(2 * std::numbers::inv_pi), splat<V>(kRounder<V>));
  const V quarters = hn::Sub(rounded, splat<V>(kRounder<V>));
  const V rough = hn::NegMulAdd(quarters, splat<V>(std::numbers::pi / 2), x);
  const V r = hn::NegMulAdd(quarters, splat<V>(6.123233995736766e-17), rough);
  const V square = hn::Mul(r, r);
  const V sine = hn::Mul(r, polynomial(square, 135135, -17325, 378, -1));
  const V cosine = polynomial(square, 135135, -62370, 3150, -28);
  const auto is_odd = hn::RebindMask(d, hn::TestBit(hn::BitCast(du, rounded), hn::Set(du, 1)));
  return hn::Div(hn::IfThenElse(is_odd, hn::Neg(cosine), sine), hn::IfThenElse(is_odd, sine, cosine));
}

template <class V>
HWY_INLINE V tan(V x) {
  if constexpr (kHasFloatPolynomials<V>) {
    return mend_large_angles(in_doubles([](auto w) HWY_ATTR { return widened_tan(w); }, x), std::tan, x);
  } else if constexpr (HWY_NATIVE_FMA) {
    return mend_large_angles(hn::Xor(doubles::tan(hn::Abs(x)), hn::And(x, hn::SignBit(hn::DFromV<V>()))), std::tan, x);
  } else {
    return each_lane(std::tan, x);
  }
}

/// e^x / 2 for doubles x >= 0. It is finite a little further than e^x is.
template <class V>
HWY_INLINE V half_exp(V x) {
  const V overflows = splat<V>(711);
  V exponent;
  const V r = reduce_by_ln2(hn::IfThenElse(hn::Gt(x, overflows), overflows, x), 2 * kExponentBias<V> - 1, exponent);
  return times_power_of_two(hn::Add(splat<V>(1), hn::MulAdd(hn::Mul(r, r), exp_curve(r), r)), exponent);
}

template <class V>
HWY_INLINE V sinh(V x) {
  if constexpr (kHasFloatPolynomials<V>) {
    const auto of_magnitude = []<class W>(W w) HWY_ATTR {
      const W grown = expm1(w);
      return hn::Mul(hn::Add(grown, hn::Div(grown, hn::Add(grown, splat<W>(1)))), splat<W>(0.5));
    };
    // The result overflows before this, and an infinite quotient would be NaN.
    const V most = splat<V>(100);
    return hn::CopySign(in_doubles(of_magnitude, hn::IfThenElse(hn::Gt(hn::Abs(x), most), most, hn::Abs(x))), x);
  } else if constexpr (HWY_NATIVE_FMA) {
    // Below 1 the exponentials cancel, and Taylor's series serves.
    const V a = hn::Abs(x), square = hn::Mul(a, a), half = half_exp(a);
    const V curve = polynomial(square, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880, 1.0 / 39916800, 1.0 / 6227020800,
                               1.0 / 1307674368000, 1.0 / 355687428096000);
    const V near = hn::MulAdd(hn::Mul(a, square), curve, a), far = hn::Sub(half, hn::Div(splat<V>(0.25), half));
    return hn::CopySign(hn::IfThenElse(hn::Lt(a, splat<V>(1)), near, far), x);
  } else {
    return each_lane(std::sinh, x);
  }
}

template <class V>
HWY_INLINE V cosh(V x) {
  if constexpr (kHasFloatPolynomials<V>) {
    const auto of_magnitude = []<class W>(W w) HWY_ATTR {
      const W grown = exp(w);
      return hn::MulAdd(grown, splat<W>(0.5), hn::Div(splat<W>(0.5), grown));
    };
    return in_doubles(of_magnitude, hn::Abs(x));
  } else if constexpr (HWY_NATIVE_FMA) {
    const V half = half_exp(hn::Abs(x));
    return hn::Add(half, hn::Div(splat<V>(0.25), half));
  } else {
    return each_lane(std::cosh, x);
  }
}

template <class V>
HWY_INLINE V power_of_magnitude(V base, V exponent) {
  if constexpr (kIsFloat<V>) {
    return in_doubles([](auto x, auto y) HWY_ATTR { return exp(hn::Mul(y, widened_log(x))); }, base, exponent);
  } else {
    return doubles::pow(base, exponent);
  }
}

/// `pow` for a nonzero exponent.
template <class V>
HWY_INLINE V general_pow(V base, V exponent) {
  if constexpr (HWY_NATIVE_FMA) {
    const hn::DFromV<V> d;
    const V magnitude = power_of_magnitude(hn::Abs(base), exponent);
    const V half = hn::Mul(exponent, splat<V>(0.5));
    const auto is_whole = hn::Eq(exponent, hn::Floor(exponent));
    const auto is_odd = hn::AndNot(hn::Eq(half, hn::Floor(half)), is_whole);
    const V result = hn::IfThenElse(hn::AndNot(is_whole, hn::Lt(base, hn::Zero(d))), hn::NaN(d),
                                    hn::IfThenElse(is_odd, hn::CopySign(magnitude, base), magnitude));
    const auto is_finite = hn::And(hn::IsFinite(base), hn::IsFinite(exponent));
    if (HWY_LIKELY(hn::AllTrue(d, is_finite))) return result;
    return hn::IfThenElse(is_finite, result, each_lane(std::pow, base, exponent));
  } else {
    return each_lane(std::pow, base, exponent);
  }
}

/// The exponents 0 to 3, which models use most, are multiplied out.
template <class V>
HWY_INLINE V pow(V base, V exponent) {
  const V one = splat<V>(1);
  const auto factor = [&](double least) HWY_ATTR {
    return hn::IfThenElse(hn::Ge(exponent, splat<V>(least)), base, one);
  };
  const V product = hn::Mul(hn::Mul(factor(1), factor(2)), factor(3));
  const auto simple = hn::And(hn::Eq(exponent, hn::Abs(hn::Floor(exponent))), hn::Le(exponent, splat<V>(3)));
  if (hn::AllTrue(hn::DFromV<V>(), simple)) return product;
  return hn::IfThenElse(simple, product, general_pow(base, exponent));
}

}  // namespace pullback::kernels::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
