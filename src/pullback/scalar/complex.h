// The formulas that extend to complex numbers, as overloads of `complex_value`.
//
// Products and quotients are written out, because the standard library's are calls that cannot be vectorised. The
// transcendental functions are the library's, whose branch cuts PyTorch shares.
#pragma once

#include <cmath>
#include <complex>
#include <numbers>

#include "pullback/scalar/formulas.h"

namespace pullback::scalar {

/// The one formula that only complex numbers have.
struct Conjugate : Formula<1, Domain::floats> {};

template <class T>
using Z = std::complex<T>;

template <class T>
[[gnu::always_inline]] inline Z<T> times(Z<T> a, Z<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// Smith's method, which scales by the divisor's larger part so that no square overflows. A divisor of 0 gives each
/// part its own infinity or NaN.
template <class T>
[[gnu::always_inline]] inline Z<T> over(Z<T> a, Z<T> b) {
  const bool swaps = std::abs(b.real()) < std::abs(b.imag());
  const T large = swaps ? b.imag() : b.real(), small = swaps ? b.real() : b.imag();
  const T first = swaps ? a.imag() : a.real(), second = swaps ? a.real() : a.imag();
  const T ratio = small / (large == 0 ? 1 : large), scale = large == 0 ? 0 : large + small * ratio;
  const T imag = (second - first * ratio) / scale;
  return {(first + second * ratio) / scale, swaps ? -imag : imag};
}

template <class T>
[[gnu::always_inline]] inline bool is_true(Z<T> z) {
  return z.real() != 0 || z.imag() != 0;
}

// clang-format off
template <class T> Z<T> complex_value(Conjugate /*formula*/, Z<T> z) { return {z.real(), -z.imag()}; }
template <class T> Z<T> complex_value(Neg /*formula*/, Z<T> z) { return -z; }
template <class T> Z<T> complex_value(Square /*formula*/, Z<T> z) { return times(z, z); }
template <class T> Z<T> complex_value(Cube /*formula*/, Z<T> z) { return times(times(z, z), z); }
template <class T> Z<T> complex_value(Reciprocal /*formula*/, Z<T> z) { return over(Z<T>(1), z); }
template <class T> Z<T> complex_value(Add /*formula*/, Z<T> a, Z<T> b) { return a + b; }
template <class T> Z<T> complex_value(Sub /*formula*/, Z<T> a, Z<T> b) { return a - b; }
template <class T> Z<T> complex_value(Mul /*formula*/, Z<T> a, Z<T> b) { return times(a, b); }
template <class T> Z<T> complex_value(Div /*formula*/, Z<T> a, Z<T> b) { return over(a, b); }
template <class T> Z<T> complex_value(AddScaled /*formula*/, Z<T> a, Z<T> b, Z<T> k) { return a + times(k, b); }
template <class T> Z<T> complex_value(Addcmul /*formula*/, Z<T> x, Z<T> a, Z<T> b, Z<T> k) { return x + times(times(k, a), b); }
template <class T> Z<T> complex_value(Addcdiv /*formula*/, Z<T> x, Z<T> a, Z<T> b, Z<T> k) { return x + over(times(k, a), b); }

template <class T> Z<T> complex_value(Equal /*formula*/, Z<T> a, Z<T> b) { return T(a == b); }
template <class T> Z<T> complex_value(NotEqual /*formula*/, Z<T> a, Z<T> b) { return T(a != b); }
template <class T> Z<T> complex_value(Where /*formula*/, Z<T> test, Z<T> a, Z<T> b) { return is_true(test) ? a : b; }
template <class T> Z<T> complex_value(LogicalAnd /*formula*/, Z<T> a, Z<T> b) { return T(is_true(a) && is_true(b)); }
template <class T> Z<T> complex_value(LogicalOr /*formula*/, Z<T> a, Z<T> b) { return T(is_true(a) || is_true(b)); }
template <class T> Z<T> complex_value(LogicalXor /*formula*/, Z<T> a, Z<T> b) { return T(is_true(a) != is_true(b)); }
template <class T> Z<T> complex_value(LogicalNot /*formula*/, Z<T> z) { return T(!is_true(z)); }

template <class T> Z<T> complex_value(Sqrt /*formula*/, Z<T> z) { return std::sqrt(z); }
template <class T> Z<T> complex_value(Rsqrt /*formula*/, Z<T> z) { return over(Z<T>(1), std::sqrt(z)); }
template <class T> Z<T> complex_value(Exp /*formula*/, Z<T> z) { return std::exp(z); }
template <class T> Z<T> complex_value(Log /*formula*/, Z<T> z) { return std::log(z); }
template <class T> Z<T> complex_value(Log2 /*formula*/, Z<T> z) { return std::log(z) / std::numbers::ln2_v<T>; }
template <class T> Z<T> complex_value(Log10 /*formula*/, Z<T> z) { return std::log(z) / std::numbers::ln10_v<T>; }
template <class T> Z<T> complex_value(Sin /*formula*/, Z<T> z) { return std::sin(z); }
template <class T> Z<T> complex_value(Cos /*formula*/, Z<T> z) { return std::cos(z); }
template <class T> Z<T> complex_value(Tan /*formula*/, Z<T> z) { return std::tan(z); }
template <class T> Z<T> complex_value(Asin /*formula*/, Z<T> z) { return std::asin(z); }
template <class T> Z<T> complex_value(Acos /*formula*/, Z<T> z) { return std::acos(z); }
template <class T> Z<T> complex_value(Atan /*formula*/, Z<T> z) { return std::atan(z); }
template <class T> Z<T> complex_value(Sinh /*formula*/, Z<T> z) { return std::sinh(z); }
template <class T> Z<T> complex_value(Cosh /*formula*/, Z<T> z) { return std::cosh(z); }
template <class T> Z<T> complex_value(Tanh /*formula*/, Z<T> z) { return std::tanh(z); }
template <class T> Z<T> complex_value(TanhBackward /*formula*/, Z<T> grad, Z<T> y) { return times(grad, T(1) - times(y, y)); }
template <class T> Z<T> complex_value(Sigmoid /*formula*/, Z<T> z) { return over(Z<T>(1), T(1) + std::exp(-z)); }
template <class T> Z<T> complex_value(SigmoidBackward /*formula*/, Z<T> grad, Z<T> y) { return times(grad, times(y, T(1) - y)); }
// clang-format on

/// Squares of float32 cannot overflow in float64, which makes the modulus vector code.
template <class T>
Z<T> complex_value(Abs /*formula*/, Z<T> z) {
  if constexpr (std::is_same_v<T, double>) return std::abs(z);
  const double x = z.real(), y = z.imag();
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const bool is_infinite = (std::abs(z.real()) == kInfinity) | (std::abs(z.imag()) == kInfinity);
  const auto root = static_cast<T>(std::sqrt(x * x + y * y));
  return is_infinite ? kInfinity : root;
}

template <class T>
Z<T> complex_value(Pow /*formula*/, Z<T> base, Z<T> exponent) {
  if (!is_true(exponent)) return 1;
  if (!is_true(base) && exponent.real() > 0) return 0;
  return std::exp(times(exponent, std::log(base)));
}

/// Each half of the way is counted from its own end, so both ends are exact.
template <class T>
Z<T> complex_value(Lerp /*formula*/, Z<T> start, Z<T> end, Z<T> weight) {
  const bool is_near = weight.real() * weight.real() + weight.imag() * weight.imag() < T(0.25);
  return (is_near ? start : end) + times(is_near ? weight : weight - T(1), end - start);
}

/// cos(y) - 1 is -2 sin(y / 2)^2, which keeps the digits of a small argument.
template <class T>
Z<T> complex_value(Expm1 /*formula*/, Z<T> z) {
  if (!(std::abs(z.real()) < 1)) return std::exp(z) - T(1);
  const T half_sine = std::sin(z.imag() / 2);
  return {
      std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine, std::exp(z.real()) * std::sin(z.imag())};
}

/// |1 + z|^2 - 1 is x (2 + x) + y^2, which keeps the digits of a small argument.
template <class T>
Z<T> complex_value(Log1p /*formula*/, Z<T> z) {
  const T x = z.real(), y = z.imag();
  if (!(std::abs(x) < T(0.5) && std::abs(y) < T(0.5))) return std::log(z + T(1));
  return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
}

}  // namespace pullback::scalar
