// Average pooling over [batch, channels, positions...], or one sample without the batch axis. `kernel` and each option
// have one value for each spatial axis, or one for all. A channels-last image gives a channels-last result.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

struct AvgPoolOptions {
  Ints stride = {};  ///< None means the kernel's size.
  Ints padding = {0};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor = {};  ///< In place of each window's count.
};

Tensor avg_pool1d(const Tensor& input, IntList kernel, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& input, IntList kernel, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& input, IntList kernel, const AvgPoolOptions& options = {});

/// Averages over windows that cover the input evenly, and may overlap, so that the spatial axes get `size`.
Tensor adaptive_avg_pool1d(const Tensor& input, IntList size);
Tensor adaptive_avg_pool2d(const Tensor& input, IntList size);
Tensor adaptive_avg_pool3d(const Tensor& input, IntList size);

/// The `order`-norm of each window, without absolute values unless `order` is infinite. It pools as many trailing axes,
/// from 1 to 3, as `kernel` has values.
Tensor lp_pool(const Tensor& input, double order, IntList kernel, IntList stride = {}, bool ceil_mode = false);

}  // namespace pullback
