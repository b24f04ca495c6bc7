// Learning rates as functions of the step, which counts from 1: `optimizer.set_lr(schedule(step))`.
//
// Python's schedulers take their formulas from here.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

namespace pullback::optim {

/// Half a cosine from `start` to `end`, as `progress` goes from 0 to 1.
inline double cosine_between(double start, double end, double progress) {
  return end + (start - end) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

/// The share of `total` steps that lies before `step`, which is at most 1.
inline double progress_at(double step, double total) { return total != 0 ? std::min((step - 1) / total, 1.0) : 0; }

/// Multiplies the rate by `gamma` after every `period` steps.
struct StepDecay {
  double lr;
  double period = 1;
  double gamma = 0.1;

  double operator()(double step) const { return lr * std::pow(gamma, std::floor((step - 1) / period)); }
};

/// Multiplies the rate by `gamma` after each of the `milestones`.
struct MilestoneDecay {
  double lr;
  std::vector<double> milestones;
  double gamma = 0.1;

  double operator()(double step) const {
    return lr * std::pow(gamma, std::ranges::count_if(milestones, [&](double each) { return each <= step - 1; }));
  }
};

/// Multiplies the rate by `gamma` after every step.
struct ExponentialDecay {
  double lr;
  double gamma;

  double operator()(double step) const { return lr * std::pow(gamma, step - 1); }
};

/// A straight line from `first` to `last`, where the rate stays after `steps` steps.
struct LinearRamp {
  double first;
  double last;
  double steps;

  double operator()(double step) const { return std::lerp(first, last, progress_at(step, steps)); }
};

/// Scales the rate by the share of `steps` that is left, raised to `power`.
struct PolynomialDecay {
  double lr;
  double steps;
  double power = 1;

  double operator()(double step) const { return lr * std::pow(1 - progress_at(step, steps), power); }
};

/// Half a cosine from `lr` down to `last`, where the rate stays after `steps` steps.
struct CosineDecay {
  double lr;
  double last = 0;
  double steps;

  double operator()(double step) const { return cosine_between(lr, last, progress_at(step, steps)); }
};

/// A linear rise to `peak` over the first `warmup` steps, and then half a cosine down to `last` at the last step.
struct WarmupCosine {
  double peak;
  double last = 0;
  int64_t warmup = 0;
  int64_t steps;

  double operator()(int64_t step) const {
    if (step <= warmup) return peak * step / warmup;
    const double decayed = static_cast<double>(step - warmup) / (steps - warmup);
    return std::lerp(last, peak, cosine_between(1, 0, decayed));
  }
};

/// Watches a measured quantity, such as a validation loss: `if (plateau(loss)) optimizer.set_lr(lr /= 10);`.
struct Plateau {
  double patience = 10;
  double threshold = 1e-4;  ///< The least improvement that counts.
  bool relative = true;     ///< Whether the threshold is a share of the best value.
  int64_t cooldown = 0;     ///< How many values after a plateau do not count as failures.
  bool maximize = false;

  double best = (maximize ? -1 : 1) * std::numeric_limits<double>::infinity();
  int64_t failures = 0;
  int64_t cooldown_left = 0;

  /// Takes the next value, and says whether more than `patience` in a row have now failed to improve.
  bool operator()(double value) {
    const double margin = maximize ? threshold : -threshold, bar = relative ? best * (1 + margin) : best + margin;
    if (maximize ? value > bar : value < bar) {
      best = value;
      failures = 0;
    } else if (cooldown_left == 0) {
      ++failures;
    }
    cooldown_left = std::max<int64_t>(cooldown_left - 1, 0);
    if (failures <= patience) return false;
    failures = 0;
    cooldown_left = cooldown;
    return true;
  }
};

}  // namespace pullback::optim
