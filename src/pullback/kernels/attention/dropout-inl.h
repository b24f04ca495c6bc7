// The dropout of attention's weights. Whether a weight is kept depends only on its head's seed and its position.
//
// The weight of query i for key j takes word j % 4 of the Philox counter whose lower half is i and upper half j / 4.
// Queries then lie along the lanes, as they do in a tile of scores, wherever the tile starts.
#if defined(PULLBACK_KERNELS_ATTENTION_DROPOUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_DROPOUT_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_DROPOUT_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_DROPOUT_INL_H_
#endif

#include <cmath>

#include "pullback/kernels/attention/scores-inl.h"
#include "pullback/kernels/random/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Fills the corner of `factors`, which has a row for each key, with 0 for a dropped weight and 1 / (1 - dropout) for a
/// kept one.
template <class T>
void draw_dropout_factors(int64_t seed, double dropout, Positions keys, Positions queries, PaddedMatrix<T>& factors) {
  constexpr int64_t kWords = 4;
  constexpr int kBits = 24;
  // A counter takes a lane of 64 bits, so a vector of floats needs two: one of the even queries, and one of the odd.
  constexpr bool kIsPaired = sizeof(T) == 4 && kVectorSize<T> > 1;
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> di;
  const simd::Tag<uint64_t> wide;
  using Word = hn::TFromD<decltype(di)>;
  const auto threshold = hn::Set(di, static_cast<Word>(std::round(dropout * (1 << kBits))));
  const auto factor = hn::Set(d, static_cast<T>(dropout < 1 ? 1 / (1 - dropout) : 0));
  const auto lane_numbers = hn::ShiftLeft<kIsPaired ? 1 : 0>(hn::Iota(wide, 0));
  T* const rows = factors.row(0);
  const int64_t stride = factors.stride();
  for (int64_t key = keys.begin - keys.begin % kWords; key < keys.end(); key += kWords) {
    const auto high = hn::Set(wide, key / kWords);
    for (int64_t lane = 0; lane < queries.count; lane += kVectorSize<T>) {
      simd::Vector<uint64_t> counters[kIsPaired ? 2 : 1][kWords];
      auto low = hn::Add(lane_numbers, hn::Set(wide, queries.begin + lane));
#pragma GCC unroll 2
      for (auto& counter : counters) {
        counter[0] = low;
        counter[1] = hn::ShiftRight<32>(low);
        counter[2] = high;
        counter[3] = hn::ShiftRight<32>(high);
        low = hn::Add(low, hn::Set(wide, 1));
      }
      philox_rounds(seed, counters);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kWords; ++i) {
        auto words = hn::BitCast(di, counters[0][i]);
        if constexpr (kIsPaired) words = hn::OddEven(hn::BitCast(di, hn::ShiftLeft<32>(counters[1][i])), words);
        const auto drawn = hn::And(hn::ShiftRight<32 - kBits>(words), hn::Set(di, (1 << kBits) - 1));
        if (key + i < keys.begin || key + i >= keys.end()) continue;
        hn::Store(hn::IfThenZeroElse(hn::RebindMask(d, hn::Lt(drawn, threshold)), factor), d,
                  rows + (key + i - keys.begin) * stride + lane);
      }
    }
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
