// The parts of the vector functions that only doubles need. They count on a fused multiply-add. The polynomials
// interpolate at Chebyshev nodes.
#if defined(PULLBACK_KERNELS_SIMD_DOUBLES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_DOUBLES_INL_H_
#undef PULLBACK_KERNELS_SIMD_DOUBLES_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_DOUBLES_INL_H_
#endif

#include "pullback/kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::math::doubles {

/// A number with more digits than a double has, as a sum. Code that needs all of them must be compiled without the
/// contraction of products and sums.
template <class V>
struct Extended {
  V high;
  V low;
};

/// Exact if the last digit of `a` is worth at least that of `b`.
template <class V>
HWY_INLINE Extended<V> exact_sum(V a, V b) {
  const V sum = hn::Add(a, b);
  return {sum, hn::Add(hn::Sub(a, sum), b)};
}

template <class V>
HWY_INLINE Extended<V> exact_product(V a, V b) {
  const V product = hn::Mul(a, b);
  return {product, hn::MulSub(a, b, product)};
}

/// What is missing from the doubles nearest to these constants.
inline constexpr double kLn2Rest = 2.3190468138462996e-17;
inline constexpr double kLog2eRest = 2.0355273740931033e-17;
inline constexpr double kLog10eRest = 1.098319650216765e-17;

/// Returns f, where a positive finite x is 2^n (1 + f) and 1 + f lies between the square roots of 1/2 and 2.
template <class V>
HWY_INLINE V split_exponent(V x, V& n) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const auto subnormal = hn::Lt(x, splat<V>(0x1p-1022));
  const auto bits = hn::BitCast(du, hn::IfThenElse(subnormal, hn::Mul(x, splat<V>(0x1p52)), x));
  const auto one = hn::BitCast(du, splat<V>(1));
  const auto biased =
      hn::ShiftRight<52>(hn::Add(bits, hn::Sub(one, hn::BitCast(du, splat<V>(std::numbers::sqrt2 / 2)))));
  const V bias = hn::IfThenElse(subnormal, splat<V>(0x1p52 + 1023 + 52), splat<V>(0x1p52 + 1023));
  n = hn::Sub(hn::Or(hn::BitCast(d, biased), splat<V>(0x1p52)), bias);
  return hn::Sub(hn::BitCast(d, hn::Add(hn::Sub(bits, hn::ShiftLeft<52>(biased)), one)), splat<V>(1));
}

/// (2 atanh(s) - 2s) / s^3, from the square of s. With s = f / (2 + f), 2 atanh(s) is log(1 + f).
template <class V>
HWY_INLINE V atanh_curve(V square) {
  return polynomial(square, 0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496,
                    0.1818289243253687, 0.15331611722055008, 0.14617807153417325);
}

/// The logarithm of a positive finite x.
template <class V>
HWY_INLINE V log(V x) {
  V n;
  const V f = split_exponent(x, n);
  const V s = hn::Div(f, hn::Add(f, splat<V>(2)));
  const V square = hn::Mul(s, s);
  // Since 2s = f - sf, the rounding of s touches only the small terms.
  const V small = hn::MulAdd(s, hn::MulSub(square, atanh_curve(square), f), hn::Mul(n, splat<V>(kShortLn2Rest<V>)));
  return hn::MulAdd(n, splat<V>(kShortLn2<V>), hn::Add(f, small));
}

/// The same to 58 bits, or with `kForPower` to the 64 that a large exponent needs.
template <bool kForPower, class V>
HWY_INLINE Extended<V> extended_log(V x) {
  V n;
  const V f = split_exponent(x, n);
  const V reciprocal = hn::Div(splat<V>(1), hn::Add(f, splat<V>(2)));
  const V s = hn::Mul(f, reciprocal), twice = hn::Add(s, s);
  const V s_rest = hn::Mul(hn::NegMulAdd(s, f, hn::Sub(f, twice)), reciprocal);
  const Extended<V> square = exact_product(s, s), cube = exact_product(square.high, s);
  Extended<V> sum = exact_sum(hn::Mul(n, splat<V>(kShortLn2<V>)), twice);
  V rest = hn::MulAdd(s_rest, polynomial(square.high, 2, 2, 2), hn::MulAdd(n, splat<V>(kShortLn2Rest<V>), sum.low));
  if constexpr (kForPower) {
    const V two_thirds = splat<V>(2.0 / 3);
    const Extended<V> term = exact_product(cube.high, two_thirds);
    sum = exact_sum(sum.high, term.high);
    rest = hn::MulAdd(hn::MulAdd(square.low, s, cube.low), two_thirds, hn::Add(rest, hn::Add(sum.low, term.low)));
    // The constant term is what 2.0 / 3 lacks.
    const V curve = polynomial(
        square.high, 3.700743415417188e-17, 0.4, 0.2857142857142937, 0.22222222221652765, 0.18181818336099848,
        0.1538459488700718, 0.1333480879881234, 0.11706126464563398, 0.11724327060846747);
    return exact_sum(sum.high, hn::MulAdd(cube.high, curve, rest));
  } else {
    return {sum.high, hn::MulAdd(cube.high, atanh_curve(square.high), rest)};
  }
}

/// The logarithm of a positive finite x, times `scale` + `scale_rest`. A result that is an integer is exact.
template <class V>
HWY_INLINE V scaled_log(V x, double scale, double scale_rest) {
  const Extended<V> logarithm = extended_log<false>(x);
  const V small = hn::MulAdd(logarithm.low, splat<V>(scale), hn::Mul(logarithm.high, splat<V>(scale_rest)));
  return hn::MulAdd(logarithm.high, splat<V>(scale), small);
}

/// x^y for finite x >= 0 and finite y other than 0. A result that a double can hold is exact.
template <class V>
HWY_INLINE V pow(V x, V y) {
  const hn::DFromV<V> d;
  const Extended<V> logarithm = extended_log<true>(x);
  const Extended<V> product =
      exact_product(y, hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)), logarithm.high));
  const auto is_beyond = hn::Gt(hn::Abs(product.high), splat<V>(746));
  const V power = hn::IfThenZeroElse(is_beyond, product.high), rounder = splat<V>(kRounder<V> + 2 * kExponentBias<V>);
  const V exponent = hn::MulAdd(power, splat<V>(std::numbers::log2e), rounder), n = hn::Sub(exponent, rounder);
  const V r = hn::NegMulAdd(n, splat<V>(std::numbers::ln2), power);
  const V r_rest = hn::NegMulAdd(n, splat<V>(kLn2Rest), hn::MulAdd(y, logarithm.low, product.low));
  const Extended<V> line = exact_sum(splat<V>(1), r);
  const V bend = hn::MulAdd(hn::Mul(r, r), exp_curve(r), line.low);
  const V fraction = hn::Add(line.high, hn::MulAdd(r_rest, hn::Add(line.high, bend), bend));
  const V extreme = hn::IfThenElseZero(hn::Gt(product.high, hn::Zero(d)), hn::Inf(d));
  return hn::IfThenElse(is_beyond, extreme, times_power_of_two(fraction, exponent));
}

/// Beyond this, three doubles of pi no longer reduce every angle accurately.
inline constexpr double kLargestReducedAngle = 1e9;

/// The sine and cosine of what is left of an angle after its nearest number of quarter turns.
template <class V>
struct ReducedAngle {
  Extended<V> sine;
  Extended<V> cosine;
  V quadrant;  ///< The number of quarter turns is in its low bits.
};

/// Reduces x + quarters pi / 2, for 0 <= x <= kLargestReducedAngle.
template <class V>
HWY_INLINE ReducedAngle<V> reduce_angle(V x, int quarters) {
  const V rounder = splat<V>(kRounder<V> + quarters);
  const V rounded = hn::MulAdd(x, splat<V>(2 * std::numbers::inv_pi), rounder), n = hn::Sub(rounded, rounder);
  const Extended<V> second = exact_product(n, splat<V>(-6.123233995736766e-17));
  const Extended<V> angle = exact_sum(hn::NegMulAdd(n, splat<V>(std::numbers::pi / 2), x), second.high);
  const V r = angle.high, r_rest = hn::MulAdd(n, splat<V>(1.4973849048591698e-33), hn::Add(angle.low, second.low));
  const V square = hn::Mul(r, r);
  const V sine_curve = polynomial(
      square, -0.16666666666666666, 0.008333333333333331, -0.0001984126984126506, 2.7557319219335453e-06,
      -2.5052106231157904e-08, 1.605853141458901e-10, -7.586685070091267e-13);
  const V cosine_curve = polynomial(square, -0.5, 0.041666666666666664, -0.0013888888888887395, 2.4801587298763433e-05,
                                    -2.7557317270560326e-07, 2.0876146024689747e-09, -1.1382614868556325e-11);
  return {{r, hn::MulAdd(hn::Mul(r, square), sine_curve, r_rest)},
          {splat<V>(1), hn::MulSub(square, cosine_curve, hn::Mul(r, r_rest))},
          rounded};
}

template <class V>
HWY_INLINE auto is_odd_quadrant(V quadrant) {
  const hn::RebindToUnsigned<hn::DFromV<V>> du;
  return hn::RebindMask(hn::DFromV<V>(), hn::TestBit(hn::BitCast(du, quadrant), hn::Set(du, 1)));
}

/// sin(x + quarters pi / 2), for 0 <= x <= kLargestReducedAngle.
template <class V>
HWY_INLINE V shifted_sine(V x, int quarters) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const auto [sine, cosine, quadrant] = reduce_angle(x, quarters);
  const V sign = hn::And(hn::BitCast(d, hn::ShiftLeft<62>(hn::BitCast(du, quadrant))), hn::SignBit(d));
  return hn::Xor(
      hn::IfThenElse(is_odd_quadrant(quadrant), hn::Add(cosine.high, cosine.low), hn::Add(sine.high, sine.low)), sign);
}

/// The tangent in the same range. The quotient is corrected for the rounding of both of its operands.
template <class V>
HWY_INLINE V tan(V x) {
  const ReducedAngle<V> angle = reduce_angle(x, 0);
  const Extended<V> sine = exact_sum(angle.sine.high, angle.sine.low),
                    cosine = exact_sum(angle.cosine.high, angle.cosine.low);
  const auto is_odd = is_odd_quadrant(angle.quadrant);
  const V top = hn::IfThenElse(is_odd, hn::Neg(cosine.high), sine.high),
          top_rest = hn::IfThenElse(is_odd, hn::Neg(cosine.low), sine.low);
  const V bottom = hn::IfThenElse(is_odd, sine.high, cosine.high),
          bottom_rest = hn::IfThenElse(is_odd, sine.low, cosine.low);
  const V reciprocal = hn::Div(splat<V>(1), bottom), quotient = hn::Mul(top, reciprocal);
  const V missing = hn::NegMulAdd(quotient, bottom_rest, hn::Add(hn::NegMulAdd(quotient, bottom, top), top_rest));
  return hn::MulAdd(missing, reciprocal, quotient);
}

/// erf(x) for |x| <= 1.
template <class V>
HWY_INLINE V small_erf(V x) {
  return hn::MulAdd(
      x,
      polynomial(hn::Mul(x, x), 0.12837916709551256, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
                 0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707, -1.492473690741966e-05,
                 1.6447424703317362e-06, -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10),
      x);
}

/// The normal distribution's tail beyond x >= 0, divided by e^(-x^2 / 2). It is accurate for as long as that is not 0.
template <class V>
HWY_INLINE V scaled_normal_tail(V x) {
  const V t = hn::Div(splat<V>(4), hn::Add(x, splat<V>(4))), u = hn::MulSub(t, splat<V>(2), splat<V>(1));
  // The even and the odd terms form two chains, which halves the latency.
  const V square = hn::Mul(u, u);
  const V even = polynomial(
      square, 0.18882128260393788, 0.09678435018555472, 0.015099143722674867, -0.0008699230905606333,
      3.333606350476228e-05, -4.769666329153394e-07, 1.7875139898040247e-07, -1.56283026011967e-07,
      6.592062144101906e-08, -1.9095205133726126e-08, 3.4810059983754273e-09, -2.413356355057126e-10);
  const V odd = polynomial(
      square, 0.15197416049297294, 0.04663046448992354, 0.0018850472413982648, -0.0004077046104725899,
      5.777370457984405e-05, -8.786045289440243e-06, 1.479723182940809e-06, -2.549512129533793e-07,
      3.856580134192769e-08, -3.644648336759115e-09, -1.8173863697566723e-11);
  return hn::Mul(t, hn::MulAdd(u, odd, even));
}

}  // namespace pullback::kernels::HWY_NAMESPACE::math::doubles
HWY_AFTER_NAMESPACE();

#endif
