#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "pullback/kernels/special/special.h"

namespace pullback::kernels {
namespace {

constexpr double kUnitRoundoff = std::numeric_limits<double>::epsilon() / 2;
constexpr double kPole = std::numeric_limits<double>::infinity();
constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

/// The Bernoulli numbers B2, B4, ...
constexpr std::array kBernoulli = {
    1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510};

/// The sums below take about sqrt(a) terms. Beyond this shape, a normal approximation is as accurate as they are.
constexpr double kNearlyNormalShape = 1e7;

double digamma(double x) {
  if (x == 0) return std::copysign(kPole, -x);
  if (x < 0) {
    const double fraction = x - std::round(x);
    return fraction == 0 ? kUndefined : digamma(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * fraction);
  }
  double sum = 0;
  while (x < 10) sum -= 1 / x++;
  double power = 1, twice_k = 0;
  for (const double bernoulli : kBernoulli) {
    power /= x * x;
    twice_k += 2;
    sum -= bernoulli * power / twice_k;
  }
  return sum + std::log(x) - 0.5 / x;
}

/// The sum of (q + k)^-s over k >= 0, for s > 1, by Euler and Maclaurin's formula. For a negative q, s is whole.
double hurwitz_zeta(double s, double q) {
  if (q <= 0) {
    const double fraction = q - std::floor(q);
    if (fraction == 0) return kPole;
    return hurwitz_zeta(s, fraction) + std::pow(-1, s) * (hurwitz_zeta(s, 1 - fraction) - hurwitz_zeta(s, 1 - q));
  }
  double sum = 0;
  for (int k = 0; k < 12; ++k) sum += std::pow(q++, -s);
  double factor = s * std::pow(q, -s - 1) / 2, twice_k = 0;
  for (const double bernoulli : kBernoulli) {
    sum += bernoulli * factor;
    twice_k += 2;
    factor *= (s + twice_k - 1) * (s + twice_k) / ((twice_k + 1) * (twice_k + 2) * q * q);
  }
  return sum + std::pow(q, 1 - s) / (s - 1) + std::pow(q, -s) / 2;
}

double lower_gamma_series(double a, double x) {
  double term = 1 / a, sum = term;
  while (term > sum * kUnitRoundoff) {
    term *= x / ++a;
    sum += term;
  }
  return sum;
}

/// Legendre's continued fraction, by Lentz's method. With x >= a + 1 no denominator vanishes.
double upper_gamma_fraction(double a, double x) {
  double b = x + 1 - a, c = kPole, d = 1 / b, value = d, change = 0;
  for (double n = 1; std::abs(change - 1) > 8 * kUnitRoundoff; ++n) {
    b += 2;
    d = 1 / (b + n * (a - n) * d);
    c = b + n * (a - n) / c;
    change = c * d;
    value *= change;
  }
  return value;
}

double incomplete_gamma(double a, double x, bool upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || std::isinf(a)))) return kUndefined;
  if (a == 0 || std::isinf(x)) return upper ? 0 : 1;
  if (x == 0 || std::isinf(a)) return upper ? 1 : 0;
  if (a > kNearlyNormalShape) {
    const double z = (std::cbrt(x / a) - 1 + 1 / (9 * a)) * 3 * std::sqrt(a);  // Wilson and Hilferty.
    return std::erfc((upper ? z : -z) / std::numbers::sqrt2) / 2;
  }
  const bool in_upper_tail = x >= a + 1;
  const double scale = std::exp(a * std::log(x) - x - log_gamma(a));
  const double tail = scale == 0 ? 0 : scale * (in_upper_tail ? upper_gamma_fraction(a, x) : lower_gamma_series(a, x));
  return upper == in_upper_tail ? tail : 1 - tail;
}

}  // namespace

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double polygamma(double order, double x) {
  if (order == 0) return digamma(x);
  return std::pow(-1, order + 1) * std::tgamma(order + 1) * hurwitz_zeta(order + 1, x);
}

double zeta(double s, double q) {
  if (s == 1) return kPole;
  if (s < 1 || (q < 0 && q != std::floor(q) && s != std::floor(s))) return kUndefined;
  return q <= 0 && q == std::floor(q) ? kPole : hurwitz_zeta(s, q);
}

double lower_gamma(double a, double x) { return incomplete_gamma(a, x, false); }
double upper_gamma(double a, double x) { return incomplete_gamma(a, x, true); }

double gamma_quantile_slope(double a, double x) {
  if (a > kNearlyNormalShape) return (1 + x / a) / 2;
  // -(dP/da) / (dP/dx), term by term in the series of P.
  const double log_x = std::log(x);
  double term = x / a, psi = digamma(a + 1), terms = 0, slope = 0;
  while (term > terms * kUnitRoundoff) {
    terms += term;
    slope += term * (psi - log_x);
    term *= x / ++a;
    psi += 1 / a;
  }
  return slope;
}

}  // namespace pullback::kernels
