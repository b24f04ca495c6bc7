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

/// Loads floats as doubles.
template <class Position>
HWY_INLINE simd::Vector<double> load_widened(Position at, const float* values) {
  const hn::Rebind<float, simd::Tag<double>> narrow;
  if constexpr (std::is_same_v<Position, simd::Whole<double>>) {
    return hn::PromoteTo(simd::Tag<double>(), hn::LoadU(narrow, values + at.offset));
  } else {
    return hn::PromoteTo(simd::Tag<double>(), simd::load_first(narrow, values + at.offset, at.count));
  }
}

template <Reduction R, class T, class Position, class Value>
HWY_INLINE simd::Vector<T> load_term(Position at, const Value* values) {
  simd::Vector<T> value;
  if constexpr (std::is_same_v<T, Value>) {
    value = at.load(values);
  } else {
    value = load_widened(at, values);
  }
  return R == Reduction::sum_of_squares ? hn::Mul(value, value) : value;
}

/// Folds the lanes of the vectors `line(first)`, ..., `line(first + kCount - 1)` until they fit in one, in their order.
/// That takes two shuffles for each, where folding one alone takes one for each halving.
template <Reduction R, int64_t kCount, class Line>
HWY_INLINE auto fold_lines_together(int64_t first, const Line& line) {
  if constexpr (kCount == 1) {
    return line(first);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const auto a = fold_lines_together<R, kCount / 2>(first, line),
               b = fold_lines_together<R, kCount / 2>(first + kCount / 2, line);
    const hn::DFromV<decltype(a)> d;
    return combine_terms<R>(hn::ConcatEven(d, b, a), hn::ConcatOdd(d, b, a));
#endif
  }
}

template <Reduction R, class T, class Value>
HWY_INLINE void fold_short_lines(T* totals, int64_t width, int64_t depth, const Value* values, int64_t stride) {
  constexpr int64_t kLanes = simd::kLanes<T>;
  const simd::Tail<T> tail{depth & -kLanes, depth & (kLanes - 1)};
  const auto nothing = simd::broadcast(identity_of<R, T>());
  const auto in_tail = hn::FirstN(simd::Tag<T>(), tail.count);
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    HWY_ALIGN T partials[kLanes * kLanes];
    for (int64_t j = 0; j < kLanes; ++j) {
      const Value* const line = values + std::min(at.offset + j, width - 1) * stride;
      auto partial = tail.count > 0 ? hn::IfThenElse(in_tail, load_term<R, T>(tail, line), nothing) : nothing;
      for (int64_t i = 0; i < tail.offset; i += kLanes)
        partial = combine_terms<R>(partial, load_term<R, T>(simd::Whole<T>{i}, line));
      simd::Whole<T>{j * kLanes}.store(partial, partials);
    }
    const auto partial = [&](int64_t j) HWY_ATTR { return simd::Whole<T>{j * kLanes}.load(partials); };
    at.store(combine_terms<R>(at.load(totals), fold_lines_together<R, kLanes>(0, partial)), totals);
  });
}

template <Reduction R, class T, class Value>
HWY_FLATTEN void fold_along(T* totals, int64_t width, int64_t depth, const void* values, int64_t stride) {
  if (depth <= 4 * simd::kLanes<T> && width > 1)
    return fold_short_lines<R>(totals, width, depth, static_cast<const Value*>(values), stride);
  const hn::CappedTag<T, 1> one;
  const auto combine = [](auto a, auto b) HWY_ATTR { return combine_terms<R>(a, b); };
  for (int64_t j = 0; j < width; ++j) {
    const Value* line = static_cast<const Value*>(values) + j * stride;
    const T folded =
        simd::fold(depth, identity_of<R, T>(), combine, [&](auto at) HWY_ATTR { return load_term<R, T>(at, line); });
    totals[j] = hn::GetLane(combine(hn::Set(one, totals[j]), hn::Set(one, folded)));
  }
}

/// Takes four rows at a time: few enough streams for the prefetcher, and a quarter of the traffic to `totals`. The
/// totals of short rows stay in a register instead, since each step would wait for the store of the last.
template <Reduction R, class T, class Value>
HWY_FLATTEN void fold_across(T* totals, int64_t width, int64_t depth, const void* values, int64_t stride) {
  const auto one_row = [&](auto at, int64_t i) HWY_ATTR {
    return load_term<R, T>(at, static_cast<const Value*>(values) + i * stride);
  };
  const auto four_rows = [&](auto at, int64_t i) HWY_ATTR {
    return combine_terms<R>(
        combine_terms<R>(one_row(at, i), one_row(at, i + 1)), combine_terms<R>(one_row(at, i + 2), one_row(at, i + 3)));
  };
  if (width <= 4 * simd::kLanes<T>) {
    return simd::for_each<T>(width, [&](auto at) HWY_ATTR {
      auto total = at.load(totals);
      int64_t i = 0;
      for (; i + 4 <= depth; i += 4) total = combine_terms<R>(total, four_rows(at, i));
      for (; i < depth; ++i) total = combine_terms<R>(total, one_row(at, i));
      at.store(total, totals);
    });
  }
  int64_t i = 0;
  for (; i + 4 <= depth; i += 4)
    simd::for_each<T>(
        width, [&](auto at) HWY_ATTR { at.store(combine_terms<R>(at.load(totals), four_rows(at, i)), totals); });
  for (; i < depth; ++i)
    simd::for_each<T>(
        width, [&](auto at) HWY_ATTR { at.store(combine_terms<R>(at.load(totals), one_row(at, i)), totals); });
}

template <Reduction R, class T, class Value = T>
constexpr Folds<T> kFolds = {identity_of<R, T>(), dtype_of<Value>, fold_along<R, T, Value>, fold_across<R, T, Value>};

template <class T>
Folds<T> choose_folds(Reduction reduction, [[maybe_unused]] DType offered) {
  if constexpr (std::is_same_v<T, double>) {
    if (offered == DType::float32 && reduction == Reduction::sum) return kFolds<Reduction::sum, T, float>;
    if (offered == DType::float32 && reduction == Reduction::sum_of_squares)
      return kFolds<Reduction::sum_of_squares, T, float>;
  }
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
Folds<T> folds_for(Reduction reduction, DType offered) {
  return PULLBACK_DISPATCH(choose_folds<T>)(reduction, offered);
}

template Folds<float> folds_for(Reduction, DType);
template Folds<double> folds_for(Reduction, DType);
template Folds<int64_t> folds_for(Reduction, DType);
template Folds<uint64_t> folds_for(Reduction, DType);

}  // namespace pullback::kernels
#endif
