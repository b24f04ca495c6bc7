#include "pullback/kernels/convolution/patch_product.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/convolution/patch_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pullback/kernels/convolution/patch_result-inl.h"
#include "pullback/kernels/convolution/patch_weight-inl.h"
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

}  // namespace

void patch_convolve(const Convolution& problem, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  PULLBACK_DISPATCH(multiply_patches)(Correlation(with_long_lines(problem), target), target, operands);
}

}  // namespace pullback::kernels
#endif
