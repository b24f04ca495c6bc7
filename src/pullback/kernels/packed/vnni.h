// Whether an x86 processor has VNNI. The caller must know that it runs AVX2 or AVX-512, respectively.
#pragma once

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>

namespace pullback::kernels {

inline bool has_avx_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
}

inline bool has_avx512_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_AVX512VNNI) != 0;
}

}  // namespace pullback::kernels
#endif
