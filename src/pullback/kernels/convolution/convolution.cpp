// Chooses the kernel for a convolution.
#include "pullback/kernels/convolution/convolution.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "pullback/kernels/convolution/box_product.h"
#include "pullback/kernels/convolution/correlation.h"
#include "pullback/kernels/convolution/depthwise.h"
#include "pullback/kernels/convolution/patch_product.h"
#include "pullback/kernels/convolution/pixel_depthwise.h"
#include "pullback/kernels/convolution/unfolding.h"
#include "pullback/kernels/convolution/winograd.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {
namespace {

/// Whether each image is a single pixel, which makes the convolution a linear layer.
bool is_linear_layer(const Convolution& p) {
  return p.groups == 1 &&
         std::ranges::all_of(p.axes, [](const ConvolutionAxis& axis) { return is_pointwise(axis) && axis.input == 1; });
}

template <class T>
Product<T> linear_layer(const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<T>& operands) {
  const auto& [result, first, second, bias, epilogue] = operands;
  if (target == ConvolutionTarget::output)
    return {p.batch, p.outputs, p.inputs, {first, p.inputs, 1}, {second, 1, p.inputs}, result, p.outputs, bias};
  if (target == ConvolutionTarget::input)
    return {p.batch, p.inputs, p.outputs, {first, p.outputs, 1}, {second, p.inputs, 1}, result, p.inputs};
  return {p.outputs, p.inputs, p.batch, {first, 1, p.outputs}, {second, p.inputs, 1}, result, p.inputs};
}

bool has_finite_weight(const Convolution& p, const float* weight) {
  constexpr uint32_t kExponent = 0x7f800000;
  const int64_t count = p.groups * p.outputs * p.inputs * p.axes[0].taps * p.axes[1].taps * p.axes[2].taps;
  std::atomic<bool> finite = true;
  parallel_for(count, 4 * kElementsPerThread, [&](int64_t begin, int64_t end) {
    uint32_t found = 0;
#pragma omp simd reduction(| : found)
    for (int64_t i = begin; i < end; ++i)
      found |= (std::bit_cast<uint32_t>(weight[i]) & kExponent) == kExponent ? 1 : 0;
    if (found != 0) finite = false;
  });
  return finite;
}

bool convolve_floats(const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  if (winograd_convolve(p, target, operands)) return true;
  if (target == ConvolutionTarget::input && !std::ranges::all_of(p.axes, is_pointwise) &&
      !has_finite_weight(p, operands.second)) {
    return false;
  }
  for (const auto kernel : {pixel_depthwise_convolve, depthwise_convolve, box_convolve}) {
    if (kernel(p, target, operands)) return true;
  }
  patch_convolve(p, target, operands);
  return true;
}

template <class T>
void convolve_unfolded(const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<T>& operands) {
  const auto& [result, first, second, bias, epilogue] = operands;
  const Unfolding<T> unfolding(p);
  switch (target) {
    case ConvolutionTarget::output: return unfolding.to_output(result, first, second, bias);
    case ConvolutionTarget::input: return unfolding.to_input(result, first, second);
    case ConvolutionTarget::weight: return unfolding.to_weight(result, first, second);
  }
}

}  // namespace

template <class T>
void convolve(const Convolution& p, ConvolutionTarget target, const ConvolutionOperands<T>& operands) {
  if (is_linear_layer(p)) {
    gemm(linear_layer(p, target, operands));
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (convolve_floats(p, target, operands)) return;
    }
    convolve_unfolded(p, target, operands);
  }
  if (operands.epilogue != nullptr) run_epilogue_afterwards(p, *operands.epilogue);
}

void run_epilogue_afterwards(const Convolution& p, ConvolutionEpilogue epilogue) {
  const int64_t channels = p.groups * p.outputs, positions = p.axes[0].output * p.axes[1].output * p.axes[2].output;
  const int64_t size = std::min(positions, grain_for(channels)), blocks = count_steps(positions, size);
  parallel_for(p.batch * blocks, grain_for(channels * size), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t position = i % blocks * size;
      epilogue({i / blocks, 0, channels, position, std::min(size, positions - position)});
    }
  });
}

template void convolve(const Convolution&, ConvolutionTarget, const ConvolutionOperands<float>&);
template void convolve(const Convolution&, ConvolutionTarget, const ConvolutionOperands<double>&);
template void convolve(const Convolution&, ConvolutionTarget, const ConvolutionOperands<int64_t>&);

}  // namespace pullback::kernels
