// Pooling over [batch, channels, positions...], or one sample without the batch axis. Channels-last is kept.
#pragma once

#include "pullback/ops/order.h"

namespace pullback {

// `kernel` and each list have one value for each spatial axis, or one for all.

struct MaxPoolOptions {
  Ints stride = {};  ///< None means the kernel's size.
  Ints padding = {0};
  Ints dilation = {1};
  bool ceil_mode = false;  ///< Keeps a last window that overhangs the end.
};

/// An index counts positions within its channel. NaN wins, and among equals the first, which gets all the gradient.
ValuesAndIndices max_pool1d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {});
ValuesAndIndices max_pool2d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {});
inline Tensor max_pool1d(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {}) {
  return max_pool1d_with_indices(input, kernel, options).values;
}
inline Tensor max_pool2d(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {}) {
  return max_pool2d_with_indices(input, kernel, options).values;
}

struct AvgPoolOptions {
  Ints stride = {};  ///< None means the kernel's size.
  Ints padding = {0};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor = {};  ///< In place of each window's count.
};

Tensor avg_pool1d(const Tensor& input, IntList kernel, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& input, IntList kernel, const AvgPoolOptions& options = {});

/// Averages over windows that cover the input evenly, and may overlap, so that the spatial axes get `size`.
Tensor adaptive_avg_pool1d(const Tensor& input, IntList size);
Tensor adaptive_avg_pool2d(const Tensor& input, IntList size);

}  // namespace pullback
