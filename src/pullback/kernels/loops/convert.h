// Copies a small matrix between any two layouts and dtypes. Kernels use it to bring operands to the form they compute
// in.
#pragma once

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// Converts values as `copy` does, on the calling thread. The matrices do not overlap.
using Converter = void (*)(int64_t rows, int64_t columns, const Matrix<void>& to, const Matrix<const void>& from);

Converter converter(DType to, DType from);

}  // namespace pullback::kernels
