// What the driver knows of a formula.
#pragma once

#include <cstdint>

namespace pullback::kernels {

inline constexpr int kMostPointwiseInputs = 4;

/// Runs a formula over `count` contiguous elements of one type.
using PointwiseLoop = void (*)(int64_t count, void* out, const void* const* inputs);

/// A loop is null if the formula is not defined for its type.
struct PointwiseKernel {
  PointwiseLoop float32 = nullptr;
  PointwiseLoop float64 = nullptr;
  PointwiseLoop int64 = nullptr;
  int arity;
  int64_t grain;  ///< The fewest elements that are worth a thread.
};

}  // namespace pullback::kernels
