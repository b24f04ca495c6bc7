// How kernels are told about memory: a pointer, an element type and strides.
//
// `kernels/` holds the loops that touch elements. A kernel takes raw pointers, extents and strides, trusts them, and
// cuts its work across threads with `parallel_for`. It knows nothing of `Tensor`, so it can be tested alone. A kernel
// with several parts has a folder, such as `gemm/`. Highway compiles each `-inl.h` file once for every instruction set,
// and the best version is chosen at run time. `simd/` has the vector types and math functions, and `loops/` walks
// strided operands.
#pragma once

#include <cstdint>
#include <span>

#include "pullback/base/dtype.h"

namespace pullback::kernels {

/// The sizes of a loop nest, outermost first. There may be none (one element), and a size may be 0 (no elements).
using Extents = std::span<const int64_t>;

/// One operand of a loop nest. It has a stride for each extent, in elements: never negative, and 0 to repeat.
struct Strided {
  void* data;
  DType dtype;
  const int64_t* strides;
};

/// A matrix whose element (i, j) is at `data[i * row_stride + j * column_stride]`.
template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride;
};

}  // namespace pullback::kernels
