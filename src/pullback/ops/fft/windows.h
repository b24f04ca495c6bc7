// Window functions. A periodic window of n points is the symmetric window of n + 1 points without its last one.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// A raised cosine that starts at 0.
Tensor hann_window(int64_t length, bool periodic = true, TensorOptions options = {});
/// A raised cosine, which swings by `beta` around `alpha`.
Tensor hamming_window(int64_t length, bool periodic = true, double alpha = 0.54, double beta = 0.46,
                      TensorOptions options = {});
/// A taper of three cosine terms, weighted 0.42, 0.5 and 0.08.
Tensor blackman_window(int64_t length, bool periodic = true, TensorOptions options = {});
/// A triangle that rises from 0 to 1 and falls back.
Tensor bartlett_window(int64_t length, bool periodic = true, TensorOptions options = {});
/// A taper made of the Bessel function I0, which narrows as `beta` grows.
Tensor kaiser_window(int64_t length, bool periodic = true, double beta = 12, TensorOptions options = {});

}  // namespace pullback
