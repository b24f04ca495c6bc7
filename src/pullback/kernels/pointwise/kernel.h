// What the driver knows of a formula.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pullback::kernels {

inline constexpr int kMostPointwiseInputs = 4;

/// Enough copies of one value to fill a vector of any instruction set.
inline constexpr int64_t kRepeatedCopies = 16;

/// Runs a formula over `count` contiguous elements of one type. If bit i of `repeated` is set, input i is instead
/// `kRepeatedCopies` copies of a value that stands for every element.
using PointwiseLoop = void (*)(int64_t count, void* out, const void* const* inputs, unsigned repeated);

/// How far input `input` of a loop moves for each element: 0 or 1.
constexpr int64_t input_step(unsigned repeated, size_t input) { return ~repeated >> input & 1U; }

/// A loop is null if the formula is not defined for its type.
struct PointwiseKernel {
  PointwiseLoop float32 = nullptr;
  PointwiseLoop float64 = nullptr;
  PointwiseLoop int64 = nullptr;
  PointwiseLoop uint64 = nullptr;
  PointwiseLoop complex64 = nullptr;
  PointwiseLoop complex128 = nullptr;
  /// Only the commonest formulas have these. They compute in float32, and a repeated input is float32 too.
  PointwiseLoop float16 = nullptr;
  PointwiseLoop bfloat16 = nullptr;
  int arity;
  int64_t grain;  ///< The fewest elements that are worth a thread.
};

}  // namespace pullback::kernels
