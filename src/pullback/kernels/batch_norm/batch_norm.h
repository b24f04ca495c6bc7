// Batch and group normalisation from the data's own statistics. `T` is float or double. Any number of threads gives the
// same bits.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// Contiguous [samples, rows, channels, inner], of which none is 0. Channels-last data has a row for each position.
/// Each sample has its own statistics for each group of neighbouring channels.
struct ChannelLayout {
  int64_t rows;
  int64_t channels;
  int64_t inner;
  int64_t samples = 1;
  int64_t group_size = 1;
};

/// One value for each sample and group.
template <class T>
struct ChannelStatistics {
  T* mean;
  T* inverse_deviation;
  T* unbiased_variance;  ///< May be null.
};

/// `weight` and `bias` are null, or have one value for each channel.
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
