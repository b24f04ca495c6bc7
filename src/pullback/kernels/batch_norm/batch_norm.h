// Batch normalisation from the batch's own statistics. `T` is float or double. Any number of threads gives the same
// bits.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// Contiguous [rows, channels, inner], of which none is 0. Channels-last data has a row for each position.
struct ChannelLayout {
  int64_t rows;
  int64_t channels;
  int64_t inner;
};

/// One value for each channel.
template <class T>
struct ChannelStatistics {
  T* mean;
  T* inverse_deviation;
  T* unbiased_variance;
};

/// `weight` and `bias` may be null.
template <class T>
void batch_norm(const ChannelLayout& layout, T* out, const ChannelStatistics<T>& statistics, const T* input,
                const T* weight, const T* bias, double eps);

/// Null where a gradient is not wanted.
template <class T>
struct BatchNormGrads {
  T* input;
  T* weight;
  T* bias;
};

template <class T>
void batch_norm_backward(const ChannelLayout& layout, const BatchNormGrads<T>& out, const T* grad, const T* input,
                         const T* mean, const T* inverse_deviation, const T* weight);

}  // namespace pullback::kernels
