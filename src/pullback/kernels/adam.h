// The Adam and AdamW update, in one pass over each parameter.
#pragma once

#include <cstdint>
#include <span>

namespace pullback::kernels {

struct AdamSettings {
  double learning_rate;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  bool decoupled;  ///< Decay shrinks the weight (AdamW) instead of joining the gradient (Adam).
  bool maximize;
};

/// One parameter's arrays, each of `count` contiguous elements.
template <class T>
struct AdamArrays {
  int64_t count;
  int64_t step;  ///< Counts from 1.
  T* weight;
  const T* grad;
  T* mean;
  T* square_mean;
  T* largest_square_mean;  ///< AMSGrad's running maximum, or null.
};

/// Updates all the parameters in one parallel region. `T` is float or double.
template <class T>
void adam(const AdamSettings& settings, std::span<const AdamArrays<T>> parameters);

}  // namespace pullback::kernels
