// Decides whether a stored log-sum-exp is precise enough to recompute a softmax from.
#pragma once

#include <cmath>

namespace pullback::kernels {

/// A weight is exp(score - log_sum), so the rounding error of `log_sum` is a relative error of every weight. It grows
/// with the magnitude of `log_sum`, until a huge score absorbs the logarithm of the sum altogether. If this returns
/// true, the backward pass must compute the sum again.
template <class T>
bool is_too_coarse(T log_sum) {
  constexpr T kLargestUsable = 256;
  return std::abs(log_sum) > kLargestUsable && std::isfinite(log_sum);
}

}  // namespace pullback::kernels
