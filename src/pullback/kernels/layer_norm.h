// Layer normalisation over the rows of a contiguous [rows, width] matrix. `T` is float or double.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// `weight` and `bias` may be null. Also writes each row's mean and 1 / sqrt(variance + eps).
template <class T>
void layer_norm(int64_t rows, int64_t width, T* out, T* means, T* inverse_deviations, const T* input, const T* weight,
                const T* bias, double eps);

/// A gradient that is not wanted is null.
template <class T>
struct LayerNormGrads {
  T* input;
  T* weight;
  T* bias;
};

/// `weight` may be null. The result does not depend on the number of threads.
template <class T>
void layer_norm_backward(int64_t rows, int64_t width, const LayerNormGrads<T>& out, const T* grad, const T* input,
                         const T* means, const T* inverse_deviations, const T* weight);

}  // namespace pullback::kernels
