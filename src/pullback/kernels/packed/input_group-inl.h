// Quantises rows of floats for a product with a quantised weight.
#if defined(PULLBACK_KERNELS_PACKED_INPUT_GROUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_PACKED_INPUT_GROUP_INL_H_
#undef PULLBACK_KERNELS_PACKED_INPUT_GROUP_INL_H_
#else
#define PULLBACK_KERNELS_PACKED_INPUT_GROUP_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include "pullback/kernels/packed/input_group.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

inline constexpr int64_t kFloatLanes = simd::kLanes<float>;
inline constexpr int64_t kGroupVectors = kTileSide / kFloatLanes;

/// The sums of `term(vector)` over each half of a group.
template <class T, class Term>
HWY_INLINE std::array<T, 2> half_sums(const Term& term) {
  constexpr int64_t kPeriod = std::max(kFloatLanes, kPatchSide), kVectors = kPeriod / kFloatLanes;
  HWY_ALIGN T lanes[kPeriod];
#pragma GCC unroll 4
  for (int64_t first = 0; first < kVectors; ++first) {
    auto sum = term(first);
#pragma GCC unroll 16
    for (int64_t i = first + kVectors; i < kGroupVectors; i += kVectors) sum = hn::Add(sum, term(i));
    hn::Store(sum, simd::Tag<T>(), lanes + first * kFloatLanes);
  }
#pragma GCC unroll 16
  for (int64_t i = kPatchSide; i < kPeriod; ++i) lanes[i % kPatchSide] += lanes[i];
  return {lanes[0] + lanes[1], lanes[2] + lanes[3]};
}

/// The least scale under which a group's integers keep to `kMostPairSum` and `kMostInputNorm`. It is NaN for a group
/// that is not finite.
HWY_INLINE float group_scale(const float* terms) {
  const simd::Tag<float> d;
  auto pair_sums = hn::Zero(d);
#pragma GCC unroll 16
  for (int64_t i = 0; i < kTileSide; i += kFloatLanes) {
    const auto magnitudes = hn::Abs(hn::Load(d, terms + i));
#if HWY_TARGET == HWY_SCALAR
    pair_sums = hn::Max(pair_sums, hn::Add(magnitudes, hn::Abs(hn::Load(d, terms + (i ^ 1)))));
#else
    pair_sums = hn::Max(pair_sums, hn::Add(magnitudes, hn::Reverse2(d, magnitudes)));
#endif
  }
  const float pair_sum = simd::fold_lanes(d, pair_sums, [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); });
  const auto squares = half_sums<float>([&](int64_t i) HWY_ATTR {
    const auto values = hn::Load(d, terms + i * kFloatLanes);
    return hn::Mul(values, values);
  });
  float norm = std::sqrt(std::max(squares[0], squares[1]));
  if (std::isnan(squares[0] + squares[1]) || std::isinf(pair_sum)) return std::numeric_limits<float>::quiet_NaN();
  if (pair_sum < 1e-17F || pair_sum > 1e17F) [[unlikely]] {
    if (pair_sum < 1e-35F) return 0;
    // The squares may have underflowed or overflowed. The 16 pairs of a half bound its norm.
    norm = 4 * pair_sum;
  }
  // Rounding adds at most 1 to a pair, and less than 3 to a norm.
  return std::max(pair_sum * (1.0F / (kMostPairSum - 1)), norm * (1.0F / (kMostInputNorm - 3)));
}

HWY_INLINE void round_group(const float* terms, float scale, InputGroup& group) {
  if (!(scale > 0)) [[unlikely]] {
    group = {.integers = {}, .scale = scale, .start = 0, .half_starts = {}};
    return;
  }
  const hn::Rebind<int8_t, simd::Tag<float>> narrow;
  const simd::Tag<int32_t> whole;
  // Floats near `rounder` are 1 apart, so adding it rounds, and leaves the integer in the low bits.
  const auto inverse = simd::broadcast(1 / scale), rounder = simd::broadcast(0x1.8p23F);
  const auto sums = half_sums<int32_t>([&](int64_t i) HWY_ATTR {
    const auto rounded = hn::MulAdd(hn::Load(simd::Tag<float>(), terms + i * kFloatLanes), inverse, rounder);
    const auto integers = hn::Sub(hn::BitCast(whole, rounded), hn::BitCast(whole, rounder));
    hn::StoreU(hn::DemoteTo(narrow, integers), narrow, group.integers.data() + i * kFloatLanes);
    return integers;
  });
  group.scale = scale;
  group.start = -kIntegerOffset * (sums[0] + sums[1]);
  group.half_starts = {
      static_cast<uint16_t>(-kIntegerOffset * sums[0]), static_cast<uint16_t>(-kIntegerOffset * sums[1])};
}

/// Quantises `row[k] * factors[k]` into groups that lie `stride` apart.
HWY_FLATTEN inline void quantise_row(const float* row, const float* factors, int64_t depth, InputGroup* groups,
                                     int64_t stride) {
  // Finding a scale is a long chain of dependent steps, so several groups take each stage together.
  constexpr int64_t kBatch = 16;
  HWY_ALIGN float terms[kBatch * kTileSide];
  float scales[kBatch];
  for (int64_t first = 0; first < depth; first += kBatch * kTileSide, groups += kBatch * stride) {
    const int64_t size = std::min(kBatch * kTileSide, depth - first), count = count_steps(size, kTileSide);
    simd::for_each<float>(
        size, [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(row + first), at.load(factors + first)), terms); });
    std::fill(terms + size, terms + count * kTileSide, 0.0F);
    for (int64_t i = 0; i < count; ++i) scales[i] = group_scale(terms + i * kTileSide);
    for (int64_t i = 0; i < count; ++i) round_group(terms + i * kTileSide, scales[i], groups[i * stride]);
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
