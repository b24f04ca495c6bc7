// The Philox 4x32-10 generator of Salmon, Moraes, Dror and Shaw (2011), with one counter in each 64-bit lane.
#if defined(PULLBACK_KERNELS_RANDOM_PHILOX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_RANDOM_PHILOX_INL_H_
#undef PULLBACK_KERNELS_RANDOM_PHILOX_INL_H_
#else
#define PULLBACK_KERNELS_RANDOM_PHILOX_INL_H_
#endif

#include <cstdint>

#include "pullback/kernels/random/random.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Turns the four words of each lane's counter into its random words. A word is the low half of its lane. The
/// multiplication ignores the high half, so it is never cleared. Several vectors of counters hide each other's latency.
template <size_t N>
HWY_INLINE void philox_rounds(uint64_t seed, simd::Vector<uint64_t> (&counters)[N][4]) {
  const simd::Tag<uint64_t> d;
  const simd::Tag<uint32_t> narrow;
  const auto multiply = [&](auto word, uint32_t factor) HWY_ATTR {
    return hn::MulEven(hn::BitCast(narrow, word), hn::Set(narrow, factor));
  };
#pragma GCC unroll 10
  for (uint64_t round = 0; round < 10; ++round) {
#pragma GCC unroll 4
    for (auto& x : counters) {
      const auto product0 = multiply(x[0], 0xD2511F53);
      const auto product2 = multiply(x[2], 0xCD9E8D57);
      x[0] = hn::Xor3(hn::ShiftRight<32>(product2), x[1], hn::Set(d, seed + round * 0x9E3779B9));
      x[2] = hn::Xor3(hn::ShiftRight<32>(product0), x[3], hn::Set(d, (seed >> 32) + round * 0xBB67AE85));
      x[1] = product2;
      x[3] = product0;
    }
  }
}

/// Writes the four words of each of `blocks` counters, starting at `first`. `blocks` is a multiple of 8.
inline void philox(RandomKey key, uint64_t first, int64_t blocks, uint32_t* words) {
  const simd::Tag<uint64_t> d;
  const auto join = [&](auto low, auto high) HWY_ATTR {
    return hn::OrAnd(hn::ShiftLeft<32>(high), low, hn::Set(d, 0xFFFFFFFF));
  };
  const auto lane_numbers = hn::Iota(d, 0);
  for (int64_t block = 0; block < blocks; block += simd::kLanes<uint64_t>) {
    const auto low = hn::Add(lane_numbers, hn::Set(d, first + block)), high = hn::Set(d, key.offset);
    simd::Vector<uint64_t> x[][4] = {{low, hn::ShiftRight<32>(low), high, hn::ShiftRight<32>(high)}};
    philox_rounds(key.seed, x);
    hn::StoreInterleaved2(
        join(x[0][0], x[0][1]), join(x[0][2], x[0][3]), d, reinterpret_cast<uint64_t*>(words + 4 * block));
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
