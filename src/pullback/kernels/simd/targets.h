// Limits Highway to three targets for an architecture, which bounds the build time. Include it before any Highway
// header.
#pragma once

#include <hwy/detect_compiler_arch.h>

// The names expand when hwy/detect_targets.h tests them. What is left is AVX-512, AVX2 or NEON, and the portable code.
#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
