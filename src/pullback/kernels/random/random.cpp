#include "pullback/kernels/random/random.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "pullback/base/allocator.h"
#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/random/random.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/random/philox-inl.h"
#include "pullback/kernels/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Turns random words into multiples of 2^-bits in [0, 1). A float takes one word and a double two.
template <class T>
void words_to_uniform(int64_t count, T* out, const uint32_t* words, int bits) {
  const simd::Tag<T> d;
  const hn::RebindToSigned<decltype(d)> di;
  const hn::RebindToUnsigned<decltype(d)> du;
  const auto* source = reinterpret_cast<const hwy::MakeUnsigned<T>*>(words);
  const auto unit = hn::Set(d, 1 / static_cast<T>(int64_t{1} << bits));
  for (int64_t i = 0; i < count; i += simd::kLanes<T>) {
    const auto top = hn::ShiftRightSame(hn::LoadU(du, source + i), static_cast<int>(8 * sizeof(T)) - bits);
    hn::StoreU(hn::Mul(hn::ConvertTo(d, hn::BitCast(di, top)), unit), d, out + i);
  }
}

/// The Box-Muller transform, in place, on groups of `2 * half` values: value i of a group pairs with value i + half.
template <class T>
void uniform_to_normal(int64_t count, T* values, int64_t half) {
  using V = simd::Vector<T>;
  for (T* group = values; group < values + count; group += 2 * half) {
    for (simd::Whole<T> at{0}; at.offset < half; at.offset += simd::kLanes<T>) {
      const V radius = hn::Sqrt(hn::Mul(math::log(hn::Sub(math::splat<V>(1), at.load(group))), math::splat<V>(-2)));
      const V angle = hn::Mul(at.load(group + half), math::splat<V>(2 * std::numbers::pi));
      at.store(hn::Mul(radius, math::cos(angle)), group);
      at.store(hn::Mul(radius, math::sin(angle)), group + half);
    }
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

/// Elements are made in groups that fill two vectors of any instruction set, and groups in batches that fit the cache.
constexpr int64_t kRandomGroup = 32;
constexpr int64_t kRandomBatch = 512;

/// A batch makes `size` elements, which are written from `first` on. They follow `skipped` others in their first group.
struct RandomBatch {
  int64_t first;
  int64_t skipped;
  int64_t size;

  int64_t padded_size() const { return pad_to(skipped + size, kRandomGroup); }
};

constexpr int64_t kLargestPaddedBatch = kRandomBatch + kRandomGroup;

/// Calls `body(batch, words)` for each batch. There are `Words` words for each element of its whole groups.
template <int64_t Words, class Body>
void for_each_random_batch(RandomKey key, const RandomRuns& runs, const Body& body) {
  if (runs.length == 0) return;
  const auto generate = PULLBACK_DISPATCH(philox);
  const int64_t per_run = count_steps(runs.length, kRandomBatch);
  parallel_for(per_run * std::ssize(runs.starts), grain_for(4 * Words * kRandomBatch), [&](int64_t begin, int64_t end) {
    alignas(detail::kAlignment) uint32_t words[Words * kLargestPaddedBatch];
    for (int64_t i = begin; i < end; ++i) {
      const int64_t run = i / per_run, done = i % per_run * kRandomBatch, start = runs.starts[run] + done;
      const RandomBatch batch{
          run * runs.length + done, start % kRandomGroup, std::min(kRandomBatch, runs.length - done)};
      generate(key, (start - batch.skipped) * Words / 4, batch.padded_size() * Words / 4, words);
      body(batch, words);
    }
  });
}

template <class T>
void draw_reals(RandomKey key, bool normal, DType dtype, const RandomRuns& runs, void* out) {
  int bits = std::numeric_limits<T>::digits;
  if (!normal && is_half(dtype)) bits = dtype == DType::float16 ? 11 : 8;  // More could round up to 1.
  const auto to_uniform = PULLBACK_DISPATCH(words_to_uniform<T>);
  const auto to_normal = PULLBACK_DISPATCH(uniform_to_normal<T>);
  const Converter convert = converter(dtype, dtype_of<T>);
  for_each_random_batch<sizeof(T) / 4>(key, runs, [&](RandomBatch batch, const uint32_t* words) {
    alignas(detail::kAlignment) T values[kLargestPaddedBatch];
    to_uniform(batch.padded_size(), values, words, bits);
    if (normal) to_normal(batch.padded_size(), values, kRandomGroup / 2);
    convert(1, batch.size, {element_at({out, dtype}, batch.first), 0, 1}, {values + batch.skipped, 0, 1});
  });
}

}  // namespace

void random_uniform(RandomKey key, DType dtype, const RandomRuns& runs, void* out) {
  (dtype == DType::float64 ? draw_reals<double> : draw_reals<float>)(key, false, dtype, runs, out);
}

void random_normal(RandomKey key, DType dtype, const RandomRuns& runs, void* out) {
  (dtype == DType::float64 ? draw_reals<double> : draw_reals<float>)(key, true, dtype, runs, out);
}

void random_integers(RandomKey key, int64_t low, int64_t high, DType dtype, const RandomRuns& runs, void* out) {
  // The range times a fraction of 128 bits, which leaves a bias below 2^-64 for any range without rejecting draws.
  const __uint128_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const Converter convert = converter(dtype, DType::int64);
  for_each_random_batch<4>(key, runs, [&](RandomBatch batch, const uint32_t* words) {
    int64_t values[kRandomBatch];
    words += 4 * batch.skipped;
    for (int64_t i = 0; i < batch.size; ++i, words += 4) {
      const uint64_t lower = words[0] | uint64_t{words[1]} << 32;
      const uint64_t upper = words[2] | uint64_t{words[3]} << 32;
      const auto above_low = static_cast<uint64_t>((range * upper + (range * lower >> 64)) >> 64);
      values[i] = static_cast<int64_t>(static_cast<uint64_t>(low) + above_low);
    }
    convert(1, batch.size, {element_at({out, dtype}, batch.first), 0, 1}, {values, 0, 1});
  });
}

void random_bernoulli(RandomKey key, double probability, const RandomRuns& runs, bool* out) {
  const double scaled = std::round(probability * 0x1p32);
  if (!(scaled > 0 && scaled < 0x1p32)) {
    std::fill_n(out, runs.length * std::ssize(runs.starts), scaled > 0);
    return;
  }
  for_each_random_batch<1>(key, runs, [&](RandomBatch batch, const uint32_t* words) {
    const auto threshold = static_cast<uint32_t>(scaled);
    bool* flags = out + batch.first;
    words += batch.skipped;
#pragma omp simd
    for (int64_t i = 0; i < batch.size; ++i) flags[i] = words[i] < threshold;
  });
}

}  // namespace pullback::kernels
#endif
