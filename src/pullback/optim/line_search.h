// A line search for the strong Wolfe conditions: Nocedal and Wright's algorithms 3.5 and 3.6.
#pragma once

#include "pullback/base/function_ref.h"
#include "pullback/core/tensor.h"

namespace pullback::optim::detail {

/// The loss at some step along the line, its derivative along the line, and its whole gradient.
struct LinePoint {
  double step;
  double loss;
  double slope;
  Tensor gradient;
};

/// The first acceptable point from a trial of `step` on. If the evaluations or the `resolution` in the step run out
/// first, it is the best one.
LinePoint strong_wolfe(FunctionRef<LinePoint(double)> evaluate, const LinePoint& start, double step, double resolution);

}  // namespace pullback::optim::detail
