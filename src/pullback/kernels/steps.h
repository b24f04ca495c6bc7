// The arithmetic of cutting a size into steps. Sizes are not negative, and steps are positive.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// How many steps cover `size`, of which the last may be short.
constexpr int64_t count_steps(int64_t size, int64_t step) { return (size + step - 1) / step; }
constexpr int64_t pad_to(int64_t size, int64_t step) { return count_steps(size, step) * step; }

}  // namespace pullback::kernels
