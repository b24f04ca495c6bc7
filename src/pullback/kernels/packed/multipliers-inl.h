// Chooses the multiplier of bytes for this processor.
#if defined(PULLBACK_KERNELS_PACKED_MULTIPLIERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_PACKED_MULTIPLIERS_INL_H_
#undef PULLBACK_KERNELS_PACKED_MULTIPLIERS_INL_H_
#else
#define PULLBACK_KERNELS_PACKED_MULTIPLIERS_INL_H_
#endif

#include "pullback/kernels/packed/integer_tile-inl.h"
#include "pullback/kernels/packed/vnni.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

// The multiply-adds are assembly. VNNI is outside of these targets, so its intrinsics cannot be called here. And the
// compiler would reorder the integer sums of `add_maddubs`, and then run out of registers.
struct X86Instructions : ByteVectors<HWY_TARGET == HWY_AVX3 ? 64 : 32> {
  static constexpr int kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

  static HWY_INLINE Words add_maddubs(Words sums, Words weights, Words inputs) {
    Words pairs;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sums), "=&v"(pairs) : "v"(weights), "v"(inputs));
    return sums;
  }
#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE Words add_dpbusd(Words sums, Words weights, Words inputs) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
    return sums;
  }
  static HWY_INLINE Words madd(Words a, Words b) { return Words(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
  static HWY_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
#else
  static HWY_INLINE Words add_dpbusd(Words sums, Words weights, Words inputs) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(inputs));
    return sums;
  }
  static HWY_INLINE Words madd(Words a, Words b) { return Words(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
  static HWY_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
#endif
};

inline const IntegerTiles& best_integer_tiles() {
  static const bool has_vnni = HWY_TARGET == HWY_AVX3 ? has_avx512_vnni() : has_avx_vnni();
  return has_vnni ? kIntegerTiles<VnniMultiplier<X86Instructions>> : kIntegerTiles<PairMultiplier<X86Instructions>>;
}

#else

inline const IntegerTiles& best_integer_tiles() { return kIntegerTiles<PortableMultiplier>; }

#endif

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
