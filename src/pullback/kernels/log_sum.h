// When a stored log-sum-exp can stand in for a softmax's largest score and its sum.
#pragma once

#include <cmath>

namespace pullback::kernels {

/// A weight is exp(score - log_sum), so the rounding of `log_sum` is a relative error of every weight. That grows with
/// its size, until a huge score absorbs the logarithm of the sum altogether. A backward pass then sums again.
template <class T>
bool is_too_coarse(T log_sum) {
  constexpr T kLargestUsable = 256;
  return std::abs(log_sum) > kLargestUsable && std::isfinite(log_sum);
}

}  // namespace pullback::kernels
