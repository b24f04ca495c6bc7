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
/// kept one. There are at most `kTileSide` queries.
template <class T>
void draw_dropout_factors(int64_t seed, double dropout, Positions keys, Positions queries, PaddedMatrix<T>& factors) {
  constexpr int64_t kWords = 4;
  constexpr int kBits = 24;  // A float holds so many exactly, so both dtypes drop the same weights.
  const hn::ScalableTag<T> d;
  const hn::Rebind<uint32_t, decltype(d)> du;
  const hn::Rebind<int32_t, decltype(d)> di;
  const auto threshold = hn::Set(d, static_cast<T>(std::round(dropout * (1 << kBits))));
  const auto factor = hn::Set(d, static_cast<T>(dropout < 1 ? 1 / (1 - dropout) : 0));
  const auto store = [&](auto word, int64_t key, int64_t lane) HWY_ATTR {
    if (key < keys.begin || key >= keys.end()) return;
    const auto bits = hn::BitCast(di, hn::ShiftRight<32 - kBits>(word));
    auto drawn = hn::Zero(d);
    if constexpr (std::is_same_v<T, float>) {
      drawn = hn::ConvertTo(d, bits);
    } else {
      drawn = hn::PromoteTo(d, bits);
    }
    hn::Store(hn::IfThenZeroElse(hn::Lt(drawn, threshold), factor), d, factors.row(key - keys.begin) + lane);
  };

  HWY_ALIGN uint32_t words[kWords * kTileSide];
  const int64_t counters = pad_to(queries.count, std::max<int64_t>(8, kVectorSize<T>));
  for (int64_t key = keys.begin - keys.begin % kWords; key < keys.end(); key += kWords) {
    philox({static_cast<uint64_t>(seed), static_cast<uint64_t>(key / kWords)}, queries.begin, counters, words);
    for (int64_t lane = 0; lane < queries.count; lane += kVectorSize<T>) {
      hn::Vec<decltype(du)> first, second, third, fourth;
      hn::LoadInterleaved4(du, words + kWords * lane, first, second, third, fourth);
      store(first, key, lane);
      store(second, key + 1, lane);
      store(third, key + 2, lane);
      store(fourth, key + 3, lane);
    }
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
