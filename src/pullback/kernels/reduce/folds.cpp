#include "pullback/kernels/reduce/folds.h"

#include <limits>
#include <type_traits>

#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/reduce/folds.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

template <Reduction R, class T>
constexpr T identity_of() {
  using Limits = std::numeric_limits<T>;
  if (R == Reduction::max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (R == Reduction::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return R == Reduction::product ? 1 : 0;
}

template <Reduction R, class V>
HWY_INLINE V combine_terms(V a, V b) {
  if constexpr (R == Reduction::max || R == Reduction::min) {
    // Both forms give `b` if either is NaN.
    const V extreme =
        HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
            ? (R == Reduction::max ? hn::Max(a, b) : hn::Min(a, b))
            : hn::IfThenElse(R == Reduction::max ? hn::Gt(a, b) : hn::Lt(a, b), a, b);
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) return hn::IfThenElse(hn::IsNaN(a), a, extreme);
    return extreme;
  } else if constexpr (R == Reduction::product) {
    return hn::Mul(a, b);
  } else {
    return hn::Add(a, b);
  }
}

template <Reduction R, class Position, class T>
HWY_INLINE simd::Vector<T> load_term(Position at, const T* values) {
  const auto value = at.load(values);
  return R == Reduction::sum_of_squares ? hn::Mul(value, value) : value;
}

template <Reduction R, class T>
HWY_FLATTEN void fold_along(T* totals, int64_t width, int64_t depth, const T* values, int64_t stride) {
  const hn::CappedTag<T, 1> one;
  const auto combine = [](auto a, auto b) HWY_ATTR { return combine_terms<R>(a, b); };
  for (int64_t j = 0; j < width; ++j) {
    const T* line = values + j * stride;
    const T folded =
        simd::fold(depth, identity_of<R, T>(), combine, [&](auto at) HWY_ATTR { return load_term<R>(at, line); });
    totals[j] = hn::GetLane(combine(hn::Set(one, totals[j]), hn::Set(one, folded)));
  }
}

/// Takes four rows at a time: few enough streams for the prefetcher, and a quarter of the traffic to `totals`.
template <Reduction R, class T>
HWY_FLATTEN void fold_across(T* totals, int64_t width, int64_t depth, const T* values, int64_t stride) {
  int64_t i = 0;
  for (; i + 4 <= depth; i += 4) {
    const T* row = values + i * stride;
    simd::for_each<T>(width, [&](auto at) HWY_ATTR {
      const auto first = combine_terms<R>(load_term<R>(at, row), load_term<R>(at, row + stride));
      const auto second = combine_terms<R>(load_term<R>(at, row + 2 * stride), load_term<R>(at, row + 3 * stride));
      at.store(combine_terms<R>(at.load(totals), combine_terms<R>(first, second)), totals);
    });
  }
  for (; i < depth; ++i) {
    simd::for_each<T>(width, [&](auto at) HWY_ATTR {
      at.store(combine_terms<R>(at.load(totals), load_term<R>(at, values + i * stride)), totals);
    });
  }
}

template <Reduction R, class T>
constexpr Folds<T> kFolds = {identity_of<R, T>(), fold_along<R, T>, fold_across<R, T>};

template <class T>
Folds<T> choose_folds(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return kFolds<Reduction::sum, T>;
    case Reduction::sum_of_squares: return kFolds<Reduction::sum_of_squares, T>;
    case Reduction::product: return kFolds<Reduction::product, T>;
    case Reduction::max: return kFolds<Reduction::max, T>;
    case Reduction::min: break;
  }
  return kFolds<Reduction::min, T>;
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
Folds<T> folds_for(Reduction reduction) {
  return PULLBACK_DISPATCH(choose_folds<T>)(reduction);
}

template Folds<float> folds_for(Reduction);
template Folds<double> folds_for(Reduction);
template Folds<int64_t> folds_for(Reduction);
template Folds<uint64_t> folds_for(Reduction);

}  // namespace pullback::kernels
#endif
