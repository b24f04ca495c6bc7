// Bessel functions, and the Airy function, which is one of order 1/3. The formulas are those of chapters 9 and 10 of
// NIST's Digital Library of Mathematical Functions.
#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "pullback/kernels/special/special.h"

namespace pullback::kernels {
namespace {

using std::numbers::pi;

constexpr double kNegligible = std::numeric_limits<double>::epsilon() / 2;

/// From this size of argument on, the terms of Hankel's expansion become negligible before they start to grow.
constexpr double kHankelStart = 20;

/// The power series of I. Its terms have one sign, and it overflows before it needs a thousand of them.
double bessel_series(int order, double x) {
  double term = order == 0 ? 1 : x / 2;
  double sum = term;
  for (double k = 1; std::abs(term) > std::abs(sum) * kNegligible; ++k) {
    term *= x * x / (4 * k * (k + order));
    sum += term;
  }
  return sum;
}

/// Hankel's expansion of sqrt(2z / pi) exp(z) K(z). At -x, it is that of sqrt(2 pi x) exp(-x) I(x).
template <class T>
T hankel_series(double order, T z) {
  const T step = 0.125 / z;
  T term = 1, sum = 1;
  for (double k = 1; std::norm(term) > kNegligible * kNegligible; ++k) {
    term *= step * ((4 * order * order - (2 * k - 1) * (2 * k - 1)) / k);
    sum += term;
  }
  return sum;
}

double scaled_bessel_i(int order, double x) {
  const double size = std::abs(x);
  if (size < kHankelStart) return bessel_series(order, x) * std::exp(-size);
  const double value = hankel_series(order, -size) / std::sqrt(2 * pi) / std::sqrt(size);
  return order == 0 ? value : std::copysign(value, x);
}

/// The power series of K, for a small positive x.
double second_bessel_series(int order, double x) {
  double term = order == 0 ? 1 : x / 2, sum = 0;
  double factor = std::log(x) - std::numbers::ln2 + std::numbers::egamma - order / 2.0;
  for (double k = 1; term > x * kNegligible / 16; ++k) {
    sum += term * factor;
    term *= x * x / (4 * k * (k + order));
    factor -= (1 / k + 1 / (k + order)) / 2;
  }
  return order == 0 ? -sum : 1 / x + sum;
}

constexpr double kNodeSpacing = 0.3;

const auto kGaussianAtNodes = [] {
  std::array<double, 22> weights{};
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::exp(-std::pow(kNodeSpacing * double(i), 2));
  weights[0] /= 2;
  return weights;
}();

/// exp(z) K(z), for a real z above 2 or an imaginary one above 4 in size. It is the integral of
/// exp(-z (cosh t - 1)) cosh(order t). With u² for the exponent, the integrand is a Gaussian times a function that is
/// analytic within 2 of the real line, so the trapezoidal rule is exact to rounding.
template <class T>
T scaled_bessel_k(double order, T z) {
  if (std::abs(z) >= kHankelStart) return hankel_series(order, z) * std::sqrt(pi / 2 / z);
  T sum = 0;
  double u = 0;
  for (const double weight : kGaussianAtNodes) {
    const T cosh_t = 1.0 + u * u / z;
    const T factor = order == 0 ? T(1) : order == 1 ? cosh_t : std::cosh(order * std::acosh(cosh_t));
    sum += weight * factor / std::sqrt(2.0 * z + u * u);
    u += kNodeSpacing;
  }
  return 2 * kNodeSpacing * sum;
}

double bessel_k(int order, double x, bool scaled) {
  if (!(x > 0)) return x == 0 ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  if (x <= 2) return second_bessel_series(order, x) * (scaled ? std::exp(x) : 1);
  return scaled_bessel_k(order, x) * (scaled ? 1 : std::exp(-x));
}

/// The power series that y'' = x y gives.
double airy_series(double x) {
  static const double at_zero = 1 / (std::cbrt(9) * std::tgamma(2.0 / 3));
  static const double slope = -1 / (std::cbrt(3) * std::tgamma(1.0 / 3));
  double even = at_zero, odd = slope * x, sum = 0;
  for (double k = 3; std::abs(even) + std::abs(odd) > kNegligible / 64; k += 3) {
    sum += even + odd;
    even *= x * x * x / (k * (k - 1));
    odd *= x * x * x / (k * (k + 1));
  }
  return sum;
}

}  // namespace

double bessel_i0(double x) { return bessel_series(0, x); }
double bessel_i1(double x) { return bessel_series(1, x); }
double scaled_bessel_i0(double x) { return scaled_bessel_i(0, x); }
double scaled_bessel_i1(double x) { return scaled_bessel_i(1, x); }
double bessel_k0(double x) { return bessel_k(0, x, false); }
double bessel_k1(double x) { return bessel_k(1, x, false); }
double scaled_bessel_k0(double x) { return bessel_k(0, x, true); }
double scaled_bessel_k1(double x) { return bessel_k(1, x, true); }

double spherical_bessel_j0(double x) { return x == 0 ? 1 : std::isinf(x) ? 0 : std::sin(x) / x; }

double airy_ai(double x) {
  const double root = std::sqrt(std::abs(x)), zeta = 2.0 / 3 * std::abs(x) * root;
  if (zeta <= (x > 0 ? 2 : 4)) return airy_series(x);
  const double scale = root * std::numbers::inv_sqrt3 / pi;
  if (x > 0) return scale * std::exp(-zeta) * scaled_bessel_k(1.0 / 3, zeta);
  const std::complex<double> z(0, zeta);
  return -2 * scale * (std::exp(-z) * scaled_bessel_k(1.0 / 3, z)).imag();
}

}  // namespace pullback::kernels
