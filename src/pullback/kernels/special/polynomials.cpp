// The classical orthogonal polynomials, by their three-term recurrences.
#include <cmath>
#include <limits>

#include "pullback/kernels/special/special.h"

namespace pullback::kernels {
namespace {

/// The polynomial of degree `n` in the family that starts with 1 and `first`. `next(k, current, previous)` gives that
/// of degree k + 1.
template <class Next>
double by_recurrence(double n, double first, const Next& next) {
  if (n <= -1) return 0;
  if (!std::isfinite(n)) return std::numeric_limits<double>::quiet_NaN();
  if (n < 1) return 1;
  double previous = 1, current = first;
  for (double k = 1; k + 1 <= n && !std::isnan(current); ++k) {
    const double following = next(k, current, previous);
    previous = current;
    current = following;
  }
  return current;
}

/// Above this degree, the closed forms of Chebyshev's polynomials are faster than the recurrence.
constexpr double kClosedFormDegree = 32;

/// Each kind is cos((n + shift) t) / cos(shift t), or the same with sines, at x = cos t.
double chebyshev(double x, double n, double first, double shift, bool with_sines) {
  if (!(n > kClosedFormDegree && std::isfinite(n)))
    return by_recurrence(n, first, [x](double, double current, double previous) { return 2 * x * current - previous; });
  n = std::trunc(n);
  // Reflecting x exchanges the third kind and the fourth.
  if (x < 0) return (std::fmod(n, 2) == 0 ? 1 : -1) * chebyshev(-x, n, first, shift, with_sines != (shift == 0.5));
  if (x == 1) return with_sines ? (n + shift) / shift : 1;
  const double t = x < 1 ? std::acos(x) : std::acosh(x), outer = (n + shift) * t, inner = shift * t;
  if (x < 1) return with_sines ? std::sin(outer) / std::sin(inner) : std::cos(outer) / std::cos(inner);
  return with_sines ? std::sinh(outer) / std::sinh(inner) : std::cosh(outer) / std::cosh(inner);
}

}  // namespace

double chebyshev_t(double x, double n) { return chebyshev(x, n, x, 0, false); }
double chebyshev_u(double x, double n) { return chebyshev(x, n, 2 * x, 1, true); }
double chebyshev_v(double x, double n) { return chebyshev(x, n, 2 * x - 1, 0.5, false); }
double chebyshev_w(double x, double n) { return chebyshev(x, n, 2 * x + 1, 0.5, true); }

double hermite_h(double x, double n) {
  return by_recurrence(
      n, 2 * x, [x](double k, double current, double previous) { return 2 * (x * current - k * previous); });
}

double hermite_he(double x, double n) {
  return by_recurrence(n, x, [x](double k, double current, double previous) { return x * current - k * previous; });
}

double laguerre(double x, double n) {
  return by_recurrence(n, 1 - x, [x](double k, double current, double previous) {
    return ((2 * k + 1 - x) * current - k * previous) / (k + 1);
  });
}

double legendre(double x, double n) {
  return by_recurrence(n, x, [x](double k, double current, double previous) {
    return ((2 * k + 1) * x * current - k * previous) / (k + 1);
  });
}

}  // namespace pullback::kernels
