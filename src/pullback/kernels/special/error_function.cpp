#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "pullback/kernels/special/special.h"

namespace pullback::kernels {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// Two of Halley's steps towards a root of `residual`, whose derivative is that of erf. Each triples the digits.
template <class Residual>
double polish_erf_root(double x, const Residual& residual) {
  for (int step = 0; step < 2; ++step) {
    const double ratio = residual(x) / (2 * inv_sqrtpi * std::exp(-x * x));
    x -= ratio / (1 + x * ratio);
  }
  return x;
}

/// The inverse of erfc, for a `tail` of at most 1/2.
double erfc_inverse(double tail) {
  if (tail == 0) return std::numeric_limits<double>::infinity();
  // Hastings's approximation, which is within 4.5e-4.
  const double t = std::sqrt(2 * (std::numbers::ln2 - std::log(tail)));
  const double z =
      t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  return polish_erf_root(z / sqrt2, [&](double x) { return tail - std::erfc(x); });
}

}  // namespace

double erfinv(double y) {
  if (std::abs(y) > 0.5) return std::copysign(erfc_inverse(1 - std::abs(y)), y);
  const double u = y / (2 * inv_sqrtpi);
  return polish_erf_root(u * (1 + u * u * (1.0 / 3 + u * u * 7 / 30)), [&](double x) { return std::erf(x) - y; });
}

double rough_erfinv(double y) {
  // Giles's polynomials, from the highest power down.
  static constexpr std::array kCentre = {
      2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
      -0.00125372503, -0.00417768164, 0.246640727,    1.50140941};
  static constexpr std::array kTail = {
      -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
      -0.0076224613,   0.00943887047,  1.00167406,    2.83297682};
  const double w = -std::log(static_cast<float>(1 - y * y));
  if (std::isinf(w)) return y * w;
  const double t = w < 5 ? w - 2.5 : std::sqrt(w) - 3;
  double ratio = 0;
  for (const double coefficient : w < 5 ? kCentre : kTail) ratio = ratio * t + coefficient;
  return ratio * y;
}

double erfcx(double x) {
  if (x < 12) return std::exp(x * x) * std::erfc(x);
  double series = 1;
  for (int k = 12; k > 0; --k) series = 1 - series * (2 * k - 1) / (2 * x * x);
  return series * inv_sqrtpi / x;
}

double ndtri(double p) {
  if (p >= 0.25 && p <= 0.75) return sqrt2 * erfinv(2 * p - 1);
  return std::copysign(sqrt2 * erfc_inverse(2 * std::min(p, 1 - p)), p - 0.5);
}

double log_ndtr(double x) {
  return x < -1 ? std::log(erfcx(-x / sqrt2) / 2) - x * x / 2 : std::log1p(-std::erfc(x / sqrt2) / 2);
}

}  // namespace pullback::kernels
