#include "pullback/kernels/pointwise/truth_table.h"

#include <array>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/pointwise/truth_table.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Any function of two bits is an exclusive or of some of 1, x, y and xy.
void apply_table(std::array<int64_t, 4> table, int64_t count, uint8_t* out, const uint8_t* x, const uint8_t* y) {
  const auto bit = [&](size_t row) { return static_cast<uint8_t>(table[row] != 0); };
  const uint8_t one = bit(0), of_x = one ^ bit(1), of_y = one ^ bit(2), of_both = of_x ^ bit(2) ^ bit(3);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    // Borrowed memory may hold any nonzero byte for true.
    const uint8_t first = x[i] != 0 ? 1 : 0, second = y[i] != 0 ? 1 : 0;
    out[i] = one ^ (of_x & first) ^ ((of_y ^ (of_both & first)) & second);
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

void pointwise_on_bools(const PointwiseKernel& kernel, int64_t count, void* out, const void* a, const void* b) {
  constexpr std::array<int64_t, 4> kFirsts = {0, 1, 0, 1}, kSeconds = {0, 0, 1, 1};
  const std::array<const void*, 2> operands = {kFirsts.data(), kSeconds.data()};
  std::array<int64_t, 4> table{};
  pointwise_contiguous(kernel, DType::int64, 4, table.data(), operands.data());
  const auto apply = PULLBACK_DISPATCH(apply_table);
  parallel_for(count, 8 * kElementsPerThread, [&](int64_t begin, int64_t end) {
    apply(table, end - begin, static_cast<uint8_t*>(out) + begin, static_cast<const uint8_t*>(a) + begin,
          static_cast<const uint8_t*>(b) + begin);
  });
}

}  // namespace pullback::kernels
#endif
