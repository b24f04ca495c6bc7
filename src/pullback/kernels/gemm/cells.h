// Shares a product among threads.
#pragma once

#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {

/// Computes the needed parts of a product on the calling thread.
template <class T, class B>
using CellKernel = void (*)(const Product<T, B>&, const Needed&);

/// Computes a product with no size of 0, as cells that `threads` threads take. Where `needed` lists rows, all the other
/// rows of a must be zeros. Each finished block goes to the epilogue, if there is one.
template <class T, class B>
void multiply_in_cells(const Product<T, B>& product, const Needed& needed, CellKernel<T, B> kernel, int threads,
                       const Epilogue* epilogue);

}  // namespace pullback::kernels
