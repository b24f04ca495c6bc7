// Chooses how to spread a transform over the lanes, and picks the kernels of the best instruction set.
#include "pullback/kernels/fft/lines.h"

#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/fft/lines.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/fft/across_lines-inl.h"
#include "pullback/kernels/fft/within_line-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Work across lines is the simpler, but it needs enough lines to fill the lanes, and room for them all in the cache.
template <class T>
bool prefers_work_within_lines(const FourierLines<T>& lines) {
  constexpr int64_t kLanes = simd::kLanes<T>;
  constexpr int64_t kLongLine = (512 << 10) / (2 * kLanes * sizeof(T));
  const int64_t padded = FourierSizes(lines.kind, lines.length, 0).padded;
  const int64_t count = count_points(lines.batch);
  if (padded < std::max<int64_t>(kLanes * kLanes, 16)) return false;
  if (2 * count <= std::max<int64_t>(kLanes, 2)) return true;
  // Work within a strided line must gather it first. That is worth it only to spare each thread many megabytes.
  if (padded >= 32 * kLongLine) return true;
  return lines.has_contiguous_input() && lines.has_contiguous_output() && (padded >= kLongLine || count < kLanes);
}

template <class T>
void transform_lines_on_vectors(const FourierLines<T>& lines) {
  if (prefers_work_within_lines(lines)) {
    fourier::transform_within_lines(lines, *fourier_plan<T>(lines.kind, lines.length, simd::kLanes<T>));
  } else {
    fourier::transform_across_lines(lines, *fourier_plan<T>(lines.kind, lines.length, 0));
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void transform_lines(const FourierLines<T>& lines) {
  PULLBACK_DISPATCH(transform_lines_on_vectors<T>)(lines);
}

template void transform_lines(const FourierLines<float>&);
template void transform_lines(const FourierLines<double>&);

}  // namespace pullback::kernels
#endif
