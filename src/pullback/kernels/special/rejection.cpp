#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "pullback/kernels/special/special.h"

namespace pullback::kernels {
namespace {

/// SplitMix64, as numbers strictly between 0 and 1.
class UniformStream {
 public:
  explicit UniformStream(double seed) : state_(std::bit_cast<uint64_t>(seed)) {}

  double operator()() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (static_cast<double>((bits ^ bits >> 31) >> 12) + 0.5) * 0x1p-52;
  }

 private:
  uint64_t state_;
};

/// Marsaglia and Tsang's method, for a shape of at least 1.
double gamma_by_rejection(double shape, UniformStream& next) {
  const double d = shape - 1.0 / 3;
  while (true) {
    const double normal = ndtri(next());
    const double cube = std::pow(1 + normal / (3 * std::sqrt(d)), 3);
    if (cube > 0 && std::log(next()) < normal * normal / 2 + d * (1 - cube + std::log(cube))) return d * cube;
  }
}

/// Hörmann's transformed rejection, for a rate of at least 10.
double poisson_by_rejection(double rate, UniformStream& next) {
  const double b = 0.931 + 2.53 * std::sqrt(rate), a = 0.02483 * b - 0.059;
  while (true) {
    const double u = next() - 0.5, v = next(), margin = 0.5 - std::abs(u);
    const double count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (count >= 0 && std::log(height) <= count * std::log(rate) - rate - log_gamma(count + 1)) return count;
  }
}

}  // namespace

double draw_gamma(double shape, double uniform) {
  if (!std::isfinite(shape) || shape < 0) return shape > 0 ? shape : std::numeric_limits<double>::quiet_NaN();
  UniformStream next(uniform);
  if (shape >= 1) return gamma_by_rejection(shape, next);
  const double shrink = std::pow(next(), 1 / shape);
  return shrink * gamma_by_rejection(shape + 1, next);
}

double draw_poisson(double rate, double uniform) {
  if (!std::isfinite(rate)) return rate;
  UniformStream next(uniform);
  if (rate >= 10) return poisson_by_rejection(rate, next);
  const double limit = std::exp(-rate);
  double count = 0, product = next();
  for (; product > limit; ++count) product *= next();
  return count;
}

}  // namespace pullback::kernels
