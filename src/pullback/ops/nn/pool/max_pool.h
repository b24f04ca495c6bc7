// Max pooling over [batch, channels, positions...], or one sample without the batch axis. `kernel` and each option
// have one value for each spatial axis, or one for all. A channels-last image gives a channels-last result.
#pragma once

#include "pullback/ops/support/values_and_indices.h"

namespace pullback {

struct MaxPoolOptions {
  Ints stride = {};  ///< None means the kernel's size.
  Ints padding = {0};
  Ints dilation = {1};
  bool ceil_mode = false;  ///< Keeps a last window that overhangs the end.
};

/// An index is the flattened position within its channel. NaN counts as the maximum. Among equal values the first is
/// chosen, and gets all the gradient.
ValuesAndIndices max_pool1d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {});
ValuesAndIndices max_pool2d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {});
ValuesAndIndices max_pool3d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {});

inline Tensor max_pool1d(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {}) {
  return max_pool1d_with_indices(input, kernel, options).values;
}

inline Tensor max_pool2d(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {}) {
  return max_pool2d_with_indices(input, kernel, options).values;
}

inline Tensor max_pool3d(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {}) {
  return max_pool3d_with_indices(input, kernel, options).values;
}

// The rest work on as many trailing axes, from 1 to 3, as `size` or `kernel` has values.

ValuesAndIndices adaptive_max_pool(const Tensor& input, IntList size);
/// Windows at irregular steps, which `samples` decides: [batch, channels, axes], between 0 and 1.
ValuesAndIndices fractional_max_pool(const Tensor& input, IntList kernel, IntList size, const Tensor& samples);
/// Zeros of spatial `size`, with each value back at its index.
Tensor max_unpool(const Tensor& values, const Tensor& indices, ShapeRef size);

}  // namespace pullback
