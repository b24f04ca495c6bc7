#include "pullback/optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace pullback::optim::detail {
namespace {

/// The minimum of the cubic that has both points' values and slopes, clamped to the bounds.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double low, double high) {
  const double d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step);
  const double d2 = std::copysign(std::sqrt(d1 * d1 - a.slope * b.slope), b.step - a.step);
  const double step = b.step - (b.step - a.step) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2);
  return std::isfinite(step) ? std::min(std::max(step, low), high) : (low + high) / 2;
}

}  // namespace

LinePoint strong_wolfe(FunctionRef<LinePoint(double)> evaluate, const LinePoint& start, double step,
                       double resolution) {
  constexpr double kDecrease = 1e-4, kCurvature = 0.9;
  constexpr int kMostEvaluations = 25;
  LinePoint best = start;
  std::optional<LinePoint> other;  // With `best`, it brackets an acceptable point.
  for (int i = 0; i < kMostEvaluations; ++i) {
    LinePoint point = evaluate(step);
    const LinePoint previous = best;
    if (!(point.loss <= start.loss + kDecrease * step * start.slope) || point.loss >= best.loss) {
      other = point;
    } else if (std::abs(point.slope) <= -kCurvature * start.slope) {
      return point;
    } else {
      if (point.slope * (other ? other->step - best.step : 1) >= 0) other = best;
      best = point;
    }
    if (!other) {
      step = cubic_minimum(previous, point, step + 0.01 * (step - previous.step), 10 * step);
      continue;
    }
    const auto [low, high] = std::minmax(best.step, other->step);
    if (high - low <= resolution) break;
    const double margin = 0.1 * (high - low);
    step = cubic_minimum(best, *other, low + margin, high - margin);
  }
  return best;
}

}  // namespace pullback::optim::detail
