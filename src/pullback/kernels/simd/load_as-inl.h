// A vector load that widens halves to float32.
#if defined(PULLBACK_KERNELS_SIMD_LOAD_AS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_LOAD_AS_INL_H_
#undef PULLBACK_KERNELS_SIMD_LOAD_AS_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_LOAD_AS_INL_H_
#endif

#include "pullback/kernels/simd/targets.h"

#include <hwy/highway.h>

#include <algorithm>
#include <type_traits>

#include "pullback/base/half.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Loads a vector of `From`, which is the lane type or a half.
template <class D, class From>
HWY_INLINE hn::Vec<D> load_as(D d, const From* from) {
  if constexpr (std::is_same_v<From, BFloat16>) {
    const auto halves = hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from));
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
  } else if constexpr (std::is_same_v<From, Float16> && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<hwy::float16_t, D>(), reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr (std::is_same_v<From, Float16>) {
    // Highway's portable conversion takes infinities and NaNs for numbers.
    HWY_ALIGN float lanes[hn::MaxLanes(D())];
    std::copy_n(from, hn::MaxLanes(d), lanes);
    return hn::Load(d, lanes);
  } else {
    return hn::LoadU(d, from);
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
