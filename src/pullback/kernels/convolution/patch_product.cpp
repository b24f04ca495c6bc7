#include "pullback/kernels/convolution/patch_product.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/convolution/patch_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pullback/kernels/convolution/patch_result-inl.h"
#include "pullback/kernels/convolution/patch_weight-inl.h"
#include "pullback/kernels/copy.h"
#include "pullback/kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

void multiply_patches(const Correlation& c, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  if (target == ConvolutionTarget::weight) {
    PatchWeight(c, operands).compute();
  } else {
    PatchResult(c, operands).compute();
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

/// Joins a pointwise last axis to the one before it, which makes the runs of patches longer.
Convolution with_long_lines(Convolution p) {
  auto& [z, y, x] = p.axes;
  for (int joins = 0; joins < 2 && is_pointwise(x) && y.stride == 1 && y.padding <= y.input; ++joins) {
    const int64_t width = x.input;
    x = {y.input * width, y.output * width, y.taps, 1, y.padding * width, y.taps > 1 ? y.dilation * width : 1};
    y = std::exchange(z, {});
  }
  return p;
}

/// Room for a channels-last operand as planes.
class PlanarOperand {
 public:
  PlanarOperand(int64_t count, int64_t channels, int64_t positions)
      : shape_{count, channels, positions},
        as_planes_{channels * positions, positions, 1},
        as_pixels_{channels * positions, 1, channels},
        planes_(volume_of(shape_)) {}

  float* data() const { return planes_.data(); }

  const float* read(const float* pixels) const {
    copy(shape_, planes(), {const_cast<float*>(pixels), DType::float32, as_pixels_.data()});
    return data();
  }
  void write(float* pixels) const { copy(shape_, {pixels, DType::float32, as_pixels_.data()}, planes()); }

 private:
  Strided planes() const { return {data(), DType::float32, as_planes_.data()}; }

  Triple shape_;
  Triple as_planes_;
  Triple as_pixels_;
  Scratch<float> planes_;
};

/// Vectors along a few channels would be mostly idle, so it pays to copy a channels-last source into planes. A result
/// with few channels is computed in planes too.
void convolve_through_planes(Convolution p, ConvolutionTarget target, const ConvolutionOperands<float>& operands,
                             bool has_few_results) {
  p.channels_last = !has_few_results;
  const Correlation c(p, target, false);
  const PlanarOperand source(p.batch, c.source.channels, volume_of(c.source.size));
  const PlanarOperand weight(p.outputs, p.inputs, c.group_weights / p.outputs / p.inputs);
  const auto multiply = PULLBACK_DISPATCH(multiply_patches);
  if (target == ConvolutionTarget::weight) {
    multiply(c, target, {weight.data(), operands.first, source.read(operands.second)});
    return weight.write(operands.result);
  }
  ConvolutionOperands<float> own = operands;
  own.first = source.read(operands.first);
  own.second = weight.read(operands.second);
  if (!has_few_results) return multiply(c, target, own);
  const PlanarOperand result(p.batch, c.result.channels, volume_of(c.result.size));
  multiply(c, target, {result.data(), own.first, own.second, own.bias});
  result.write(operands.result);
  if (operands.epilogue != nullptr) run_epilogue_afterwards(p, *operands.epilogue);
}

}  // namespace

void patch_convolve(const Convolution& problem, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  constexpr int64_t kFewChannels = 4;
  const Convolution p = with_long_lines(problem);
  const auto [sources, results] =
      target == ConvolutionTarget::input ? std::pair(p.outputs, p.inputs) : std::pair(p.inputs, p.outputs);
  const bool has_few_results = results <= kFewChannels && target != ConvolutionTarget::weight;
  if (p.channels_last && p.groups == 1 && (sources <= kFewChannels || has_few_results) &&
      !std::ranges::all_of(p.axes, is_pointwise))
    return convolve_through_planes(p, target, operands, has_few_results);
  PULLBACK_DISPATCH(multiply_patches)(Correlation(p, target), target, operands);
}

}  // namespace pullback::kernels
#endif
