// Root-mean-square normalisation along the last axis. `T` is float or double, and the results are contiguous.
#pragma once

#include "pullback/kernels/loops/rows.h"

namespace pullback::kernels {

/// `weight` may be null. Also writes each row's 1 / sqrt(mean square + eps).
template <class T>
void rms_norm(Extents shape, T* out, T* inverse_roots, StridedRows<T> input, const T* weight, double eps);

/// `weight` may be null, and so is a gradient that is not wanted. The result does not depend on the number of threads.
template <class T>
void rms_norm_backward(Extents shape, T* input_grad, T* weight_grad, StridedRows<T> grad, StridedRows<T> input,
                       const T* inverse_roots, const T* weight);

}  // namespace pullback::kernels
