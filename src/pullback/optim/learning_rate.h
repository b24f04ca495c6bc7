// A learning rate as a function of the step.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace pullback::optim {

/// A linear rise to `peak` over the first `warmup` steps, and then half a cosine down to `last` at the last step.
struct WarmupCosine {
  double peak;
  double last = 0;
  int64_t warmup = 0;
  int64_t steps;

  /// `step` counts from 1.
  double operator()(int64_t step) const {
    if (step <= warmup) return peak * step / warmup;
    const double decayed = static_cast<double>(step - warmup) / (steps - warmup);
    return std::lerp(last, peak, (1 + std::cos(std::numbers::pi * decayed)) / 2);
  }
};

}  // namespace pullback::optim
