// The weights of bicubic interpolation.
#pragma once

#include <span>

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Keys' cubic kernel at a distance of up to 1, and of 1 to 2.
template <class T>
T cubic_near(const T& x, double a) {
  return ((a + 2) * x - (a + 3)) * x * x + 1;
}

template <class T>
T cubic_far(const T& x, double a) {
  return a * (((x - 5) * x + 8) * x - 4);
}

inline constexpr double kCubicSharpness = -0.75;

}  // namespace pullback::detail
