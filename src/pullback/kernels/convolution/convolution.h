// Convolutions and their two transposes. `T` is float, double or int64_t.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

namespace pullback::kernels {

/// Output `o` meets tap `k` at input `o * stride + k * dilation - padding`. Positions outside the input hold zeros.
struct ConvolutionAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  auto operator<=>(const ConvolutionAxis&) const = default;
};

/// The input is [batch, groups * inputs, positions...], the output [batch, groups * outputs, positions...] and the
/// weight [groups * outputs, inputs, taps...]. All three are dense, and no size is 0.
struct Convolution {
  int64_t batch;
  int64_t groups;
  int64_t inputs;
  int64_t outputs;
  bool channels_last;  ///< Whether the second axis of all three is innermost in memory.
  int64_t rank;        ///< How many of the last `axes` are in use. The others keep their defaults.
  std::array<ConvolutionAxis, 3> axes = {};

  auto operator<=>(const Convolution&) const = default;
};

/// The operand that is computed from the other two, which are passed in the order output, input, weight.
enum class ConvolutionTarget : uint8_t { output, input, weight };

/// `bias` is null, or has one value for each channel of an output that is the target.
template <class T>
void convolve(const Convolution& problem, ConvolutionTarget target, T* result, const T* first, const T* second,
              const T* bias);

}  // namespace pullback::kernels
