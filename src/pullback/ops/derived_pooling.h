// Pooling that is composed of other ops. The batch axis is optional, and an index counts positions within its channel.
#pragma once

#include "pullback/ops/pooling.h"

namespace pullback {

ValuesAndIndices max_pool3d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& input, IntList kernel, const AvgPoolOptions& options = {});
Tensor adaptive_avg_pool3d(const Tensor& input, IntList size);

// The rest work on as many trailing axes, from 1 to 3, as `size` or `kernel` has values.

ValuesAndIndices adaptive_max_pool(const Tensor& input, IntList size);
/// Windows at irregular steps, which `samples` decides: [batch, channels, axes], between 0 and 1.
ValuesAndIndices fractional_max_pool(const Tensor& input, IntList kernel, IntList size, const Tensor& samples);
/// Zeros of spatial `size`, with each value back at its index.
Tensor max_unpool(const Tensor& values, const Tensor& indices, ShapeRef size);
/// The `order`-norm of each window, without absolute values unless `order` is infinite.
Tensor lp_pool(const Tensor& input, double order, IntList kernel, IntList stride = {}, bool ceil_mode = false);

}  // namespace pullback
