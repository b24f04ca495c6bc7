// Products so small that choosing blocks and tiles would take longer than the arithmetic.
#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/gemm/tiny.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Four rows at a time hide the latency of their sums. Past the last row, they repeat it.
template <class T>
HWY_FLATTEN void multiply_tiny(const Product<T>& product) {
  const Product<T> p = product;
  HWY_ALIGN T copied[kTinySide * kTinySide];
  Matrix<const T> b = p.b;
  if (b.column_stride != 1) {
    for (int64_t j = 0; j < p.n; ++j) {
      for (int64_t l = 0; l < p.k; ++l) copied[l * kTinySide + j] = b.data[l * b.row_stride + j * b.column_stride];
    }
    b = {copied, kTinySide, 1};
  }
  for (int64_t i = 0; i < p.m; i += 4) {
    const int64_t i1 = std::min(i + 1, p.m - 1), i2 = std::min(i + 2, p.m - 1), i3 = std::min(i + 3, p.m - 1);
    simd::for_each<T>(p.n, [&](auto at) HWY_ATTR {
      auto s0 = simd::broadcast<T>(0), s1 = s0, s2 = s0, s3 = s0;
      for (int64_t l = 0; l < p.k; ++l) {
        const auto row = at.load(b.data + l * b.row_stride);
        const T* const column = p.a.data + l * p.a.column_stride;
        s0 = hn::MulAdd(simd::broadcast(column[i * p.a.row_stride]), row, s0);
        s1 = hn::MulAdd(simd::broadcast(column[i1 * p.a.row_stride]), row, s1);
        s2 = hn::MulAdd(simd::broadcast(column[i2 * p.a.row_stride]), row, s2);
        s3 = hn::MulAdd(simd::broadcast(column[i3 * p.a.row_stride]), row, s3);
      }
      at.store(s0, p.out + i * p.out_row_stride);
      at.store(s1, p.out + i1 * p.out_row_stride);
      at.store(s2, p.out + i2 * p.out_row_stride);
      at.store(s3, p.out + i3 * p.out_row_stride);
    });
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void tiny_gemm(const Product<T>& product) {
  PULLBACK_DISPATCH(multiply_tiny<T>)(product);
}

template void tiny_gemm(const Product<float>&);
template void tiny_gemm(const Product<double>&);

}  // namespace pullback::kernels
#endif
