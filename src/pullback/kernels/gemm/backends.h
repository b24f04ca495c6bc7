// The implementations that `gemm` chooses between. Each runs on the calling thread, and requires that no size is 0.
#pragma once

#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {

/// Computes a product whose result is float32 or float64, with this library's own kernels.
template <class T, class B>
void highway_gemm(const Product<T, B>& product, const Needed& needed);

/// The same for a product of halves.
template <class H>
void widened_gemm(const Product<H>& product, const Needed& needed);

/// The width of the panels in which those two take b, in the type of their sums.
int64_t panel_bytes();

inline constexpr int64_t kTinySide = 8;

/// For a floating-point product with no size above `kTinySide`, which has no bias and does not accumulate.
template <class T>
void tiny_gemm(const Product<T>& product);

/// Whether the kernels run with AVX2 or AVX-512.
bool runs_avx2_or_avx512();

/// For float32 and bfloat16. Returns false, having written nothing, if oneDNN has no fast kernel for the product.
template <class T>
bool onednn_gemm(const Product<T>& product);

}  // namespace pullback::kernels
