// Convolutions and their two transposes. `T` is float, double or int64_t.
#pragma once

#include <array>
#include <cstdint>

#include "pullback/base/function_ref.h"

namespace pullback::kernels {

/// Output `o` meets tap `k` at input `o * stride + k * dilation - padding`. Positions outside the input hold zeros.
struct ConvolutionAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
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
};

/// The operand that is computed from the other two, which are passed in the order output, input, weight.
enum class ConvolutionTarget : uint8_t { output, input, weight };

/// Some channels and consecutive positions of one image of the output.
struct OutputBlock {
  int64_t image;
  int64_t channel;
  int64_t channels;
  int64_t position;
  int64_t positions;
};

using ConvolutionEpilogue = FunctionRef<void(const OutputBlock&)>;

/// Only the output as the target may have a bias or an epilogue.
template <class T>
struct ConvolutionOperands {
  T* result;
  const T* first;
  const T* second;
  const T* bias = nullptr;  ///< One value for each channel.
  /// Gets each block on the thread that has just finished it, while it is in cache. The blocks cover the output once.
  const ConvolutionEpilogue* epilogue = nullptr;
};

template <class T>
void convolve(const Convolution& problem, ConvolutionTarget target, const ConvolutionOperands<T>& operands);

/// Covers an output that is already complete, for kernels that do not finish it block by block.
void run_epilogue_afterwards(const Convolution& problem, ConvolutionEpilogue epilogue);

}  // namespace pullback::kernels
