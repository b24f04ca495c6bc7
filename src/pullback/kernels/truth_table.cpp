#include "pullback/kernels/truth_table.h"

#include <array>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

void pointwise_on_bools(const PointwiseKernel& kernel, int64_t count, void* out, const void* a, const void* b) {
  constexpr std::array<int64_t, 4> kFirsts = {0, 1, 0, 1}, kSeconds = {0, 0, 1, 1};
  const std::array<const void*, 2> operands = {kFirsts.data(), kSeconds.data()};
  std::array<int64_t, 4> table{};
  pointwise_contiguous(kernel, DType::int64, 4, table.data(), operands.data());
  // Any function of two bits is an exclusive or of some of 1, a, b and ab.
  const auto bit = [&](size_t row) { return static_cast<uint8_t>(table[row] != 0); };
  const uint8_t one = bit(0), of_a = one ^ bit(1), of_b = one ^ bit(2), of_both = of_a ^ bit(2) ^ bit(3);
  parallel_for(count, 8 * kElementsPerThread, [=](int64_t begin, int64_t end) {
    const auto *x = static_cast<const uint8_t*>(a), *y = static_cast<const uint8_t*>(b);
    auto* result = static_cast<uint8_t*>(out);
    const uint8_t c = one, cx = of_a, cy = of_b, cxy = of_both;  // Stores of bytes could alias the captures.
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) result[i] = c ^ (cx & x[i]) ^ ((cy ^ (cxy & x[i])) & y[i]);
  });
}

}  // namespace pullback::kernels
