// The implementations that `gemm` chooses between. All require that no size is 0.
#pragma once

#include "pullback/kernels/gemm/gemm.h"

namespace pullback::kernels {

/// Computes any floating-point product with this library's own kernels, on at most `threads` threads. Each
/// finished block goes to the epilogue, if there is one.
template <class T>
void highway_gemm(const Product<T>& product, int threads,
                  const FunctionRef<void(const ResultBlock&)>* epilogue = nullptr);

inline constexpr int64_t kTinySide = 8;

/// For a floating-point product with no size above `kTinySide`, which has no bias and does not accumulate.
template <class T>
void tiny_gemm(const Product<T>& product);

/// Whether the kernels run with AVX2 or AVX-512.
bool runs_avx2_or_avx512();

/// Computes the product on `available_threads()` threads. Returns false, having written nothing, if oneDNN has no
/// fast kernel for it.
template <class T>
bool onednn_gemm(const Product<T>& product);

}  // namespace pullback::kernels
