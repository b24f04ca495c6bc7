// The float32 forms of the pooling kernels, whose vectors run across lanes or, if there is only one, across planes.
#pragma once

#include "pullback/kernels/pooling/pooling.h"

namespace pullback::kernels {

/// Whether the functions below serve the problem.
bool pools_in_lanes(const Pooling& pooling);

void locate_maxima_in_lanes(const Pooling& pooling, int64_t* out, const float* input);
void average_windows_in_lanes(const Pooling& pooling, float* out, const float* input);
void spread_over_windows_in_lanes(const Pooling& pooling, float* out, const float* pooled);

}  // namespace pullback::kernels
