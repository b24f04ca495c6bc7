#include "pullback/kernels/resample.h"

#include <algorithm>
#include <iterator>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

void resample_bytes(const ByteFilter& filter, int64_t outer, int64_t inner, uint8_t* out, const uint8_t* input) {
  const int64_t taps = std::ssize(filter.sources) / filter.outputs;
  const int32_t half = 1 << filter.bits >> 1;
  const auto pixel = [bits = filter.bits](int32_t sum) {
    return static_cast<uint8_t>(std::clamp(sum >> bits, 0, 255));
  };
  parallel_for(outer, grain_for(filter.outputs * taps * inner), [&](int64_t begin, int64_t end) {
    const Scratch<int32_t> memory(inner);
    int32_t* const sums = memory.data();
    for (int64_t plane = begin; plane < end; ++plane) {
      const uint8_t* const from = input + plane * filter.inputs * inner;
      for (int64_t i = 0; i < filter.outputs; ++i) {
        const int64_t *sources = &filter.sources[i * taps], *weights = &filter.weights[i * taps];
        uint8_t* const to = out + (plane * filter.outputs + i) * inner;
        if (inner == 1) {
          int32_t sum = half;
          for (int64_t tap = 0; tap < taps; ++tap) sum += static_cast<int32_t>(weights[tap]) * from[sources[tap]];
          *to = pixel(sum);
          continue;
        }
        std::fill_n(sums, inner, half);
        for (int64_t tap = 0; tap < taps; ++tap) {
          const uint8_t* const row = from + sources[tap] * inner;
          const auto weight = static_cast<int32_t>(weights[tap]);
#pragma omp simd
          for (int64_t j = 0; j < inner; ++j) sums[j] += weight * row[j];
        }
        std::transform(sums, sums + inner, to, pixel);
      }
    }
  });
}

}  // namespace pullback::kernels
