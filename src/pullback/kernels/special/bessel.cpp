#include <cmath>
#include <limits>

#include "pullback/kernels/special/special.h"

namespace pullback::kernels {
namespace {

/// The power series. Its terms have one sign, and it overflows before it needs a thousand of them.
double bessel_series(int order, double x) {
  double term = order == 0 ? 1 : x / 2;
  double sum = term;
  for (double k = 1; std::abs(term) > std::abs(sum) * std::numeric_limits<double>::epsilon(); ++k) {
    term *= x * x / (4 * k * (k + order));
    sum += term;
  }
  return sum;
}

}  // namespace

double bessel_i0(double x) { return bessel_series(0, x); }
double bessel_i1(double x) { return bessel_series(1, x); }

}  // namespace pullback::kernels
