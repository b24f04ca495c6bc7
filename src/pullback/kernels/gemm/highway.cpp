// Picks the float32 and float64 kernels of the best instruction set.
#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/gemm/highway.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/blocked-inl.h"
#include "pullback/kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

template <class P>
void multiply_floats(const P& product, const Needed& needed) {
  multiply_serially(product, needed);
}

int64_t panel_bytes_of_target() { return kPanelWidth<float> * sizeof(float); }

bool is_avx2_or_avx512() { return HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3; }

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T, class B>
void highway_gemm(const Product<T, B>& product, const Needed& needed) {
  using P = Product<T, B>;
  PULLBACK_DISPATCH(multiply_floats<P>)(product, needed);
}

template void highway_gemm(const Product<float>&, const Needed&);
template void highway_gemm(const Product<double>&, const Needed&);
template void highway_gemm(const Product<float, BFloat16>&, const Needed&);
template void highway_gemm(const Product<float, Float16>&, const Needed&);

int64_t panel_bytes() { return PULLBACK_DISPATCH(panel_bytes_of_target)(); }

bool runs_avx2_or_avx512() { return PULLBACK_DISPATCH(is_avx2_or_avx512)(); }

}  // namespace pullback::kernels
#endif
