#include "pullback/kernels/axis_filter.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/axis_filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <numeric>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/kernels/simd/transpose-inl.h"
#include "pullback/kernels/steps.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// The terms of each result of a filter or of its transpose.
template <class T>
class FilterTerms {
 public:
  FilterTerms(const AxisFilter& filter, bool transposed)
      : sources(transposed ? filter.outputs : filter.inputs),
        results(transposed ? filter.inputs : filter.outputs),
        starts_(results + 1),
        terms_(filter.sources.size()) {
    const int64_t count = std::ssize(terms_), taps = count / filter.outputs;
    const auto result_of = [&](int64_t i) { return transposed ? filter.sources[i] : i / taps; };
    for (int64_t i = 0; i < count; ++i) ++starts_[result_of(i)];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (int64_t i = count; i-- > 0;)
      terms_[--starts_[result_of(i)]] = {transposed ? i / taps : filter.sources[i], static_cast<T>(filter.weights[i])};
  }

  /// Computes one result of `inner` elements from [sources, inner].
  HWY_INLINE void sum(int64_t result, const T* from, int64_t inner, T* to) const {
    const std::span<const Term> own(terms_.data() + starts_[result], terms_.data() + starts_[result + 1]);
    simd::for_each<T>(inner, [=](auto at) HWY_ATTR {
      auto total = simd::broadcast(T{0});
      for (const Term& term : own)
        total = hn::MulAdd(simd::broadcast(term.weight), at.load(from + term.source * inner), total);
      at.store(total, to);
    });
  }

  int64_t sources;
  int64_t results;

 private:
  struct Term {
    int64_t source;
    T weight;
  };

  std::vector<int64_t> starts_;
  std::vector<Term> terms_;
};

/// Along the last axis, each of several rows takes a lane.
void filter_last_axis(const FilterTerms<float>& terms, int64_t rows, float* out, const float* input) {
  constexpr int64_t kSide = simd::kSquareSide;
  parallel_for(
      count_steps(rows, kSide), grain_for(kSide * (terms.sources + terms.results)),
      [&](int64_t begin, int64_t end) HWY_ATTR {
        const Scratch<float> from(terms.sources * kSide), to(terms.results * kSide);
        for (int64_t row = begin * kSide; row < end * kSide; row += kSide) {
          const int64_t count = std::min(kSide, rows - row);
          simd::planes_to_pixels(input + row * terms.sources, terms.sources, count, terms.sources, from.data(), kSide);
          for (int64_t i = 0; i < terms.results; ++i) terms.sum(i, from.data(), kSide, to.data() + i * kSide);
          simd::pixels_to_planes(to.data(), kSide, count, terms.results, out + row * terms.results, terms.results);
        }
      });
}

template <class T>
void apply_filter(const AxisFilter& filter, bool transposed, int64_t outer, int64_t inner, T* out, const T* input) {
  const FilterTerms<T> terms(filter, transposed);
  if constexpr (std::is_same_v<T, float>) {
    if (inner == 1 && outer >= simd::kSquareSide / 2) return filter_last_axis(terms, outer, out, input);
  }
  parallel_for(outer * terms.results, grain_for(2 * inner), [&](int64_t begin, int64_t end) HWY_ATTR {
    const T* from = input + begin / terms.results * terms.sources * inner;
    for (int64_t i = begin, result = begin % terms.results; i < end; ++i) {
      terms.sum(result, from, inner, out + i * inner);
      if (++result < terms.results) continue;
      result = 0;
      from += terms.sources * inner;
    }
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void filter_axis(const AxisFilter& filter, bool transposed, int64_t outer, int64_t inner, T* out, const T* input) {
  PULLBACK_DISPATCH(apply_filter<T>)(filter, transposed, outer, inner, out, input);
}

template void filter_axis(const AxisFilter&, bool, int64_t, int64_t, float*, const float*);
template void filter_axis(const AxisFilter&, bool, int64_t, int64_t, double*, const double*);

}  // namespace pullback::kernels
#endif
