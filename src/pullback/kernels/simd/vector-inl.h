// Vector loops over arrays of any length, which never touch memory past the end.
#if defined(PULLBACK_KERNELS_SIMD_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SIMD_VECTOR_INL_H_
#undef PULLBACK_KERNELS_SIMD_VECTOR_INL_H_
#else
#define PULLBACK_KERNELS_SIMD_VECTOR_INL_H_
#endif

#include "pullback/kernels/simd/targets.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

namespace simd {

template <class T>
using Tag = hn::ScalableTag<T>;

template <class T>
using Vector = hn::Vec<Tag<T>>;

/// A constant, because targets.h leaves out the targets whose vectors have no fixed size.
template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

template <class T>
HWY_INLINE Vector<T> broadcast(T value) {
  return hn::Set(Tag<T>(), value);
}

/// Loads fewer elements than a vector holds, and zeros after them. Where a masked load might fault, the vector is put
/// together from halves, quarters and so on; going through a buffer would stall on store forwarding.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, [[maybe_unused]] const hn::TFromD<D>* from, [[maybe_unused]] int64_t count) {
#if !HWY_MEM_OPS_MIGHT_FAULT
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#else
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    const auto rest = load_first(half, from + (count & kHalf), count & (kHalf - 1));
    return (count & kHalf) != 0 ? hn::Combine(d, rest, hn::LoadU(half, from)) : hn::ZeroExtendVector(d, rest);
  }
#endif
  return hn::Zero(d);
#endif
}

/// Stores fewer elements than a vector holds.
template <class D>
HWY_INLINE void store_first([[maybe_unused]] hn::Vec<D> v, [[maybe_unused]] D d, [[maybe_unused]] hn::TFromD<D>* to,
                            [[maybe_unused]] int64_t count) {
#if !HWY_MEM_OPS_MIGHT_FAULT
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
#elif HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, v);
    if ((count & kHalf) != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, v);
    }
    store_first(rest, half, to + (count & kHalf), count & (kHalf - 1));
  }
#endif
}

/// Combines the lanes of `v` pairwise.
template <class D, class Combine>
HWY_INLINE hn::TFromD<D> fold_lanes(D, hn::Vec<D> v, [[maybe_unused]] const Combine& combine) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    return fold_lanes(half, combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), combine);
  }
#endif
  return hn::GetLane(v);
}

/// The position of a loop at a whole vector. A loop's body takes this or a `Tail`, and so is written once.
template <class T>
struct Whole {
  int64_t offset;

  HWY_INLINE Vector<T> load(const T* array) const { return hn::LoadU(Tag<T>(), array + offset); }
  HWY_INLINE void store(Vector<T> v, T* array) const { hn::StoreU(v, Tag<T>(), array + offset); }
};

/// The position of a loop at the last `count` elements, which do not fill a vector.
template <class T>
struct Tail {
  int64_t offset;
  int64_t count;

  HWY_INLINE Vector<T> load(const T* array) const { return load_first(Tag<T>(), array + offset, count); }
  HWY_INLINE void store(Vector<T> v, T* array) const { store_first(v, Tag<T>(), array + offset, count); }
};

/// Calls `body(position)` for each vector of `count` elements.
template <class T, class Body>
HWY_INLINE void for_each(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(Whole<T>{i});
  if (i < count) body(Tail<T>{i, count - i});
}

/// Combines `term(position)` over `count` elements. Four chains hide the latency of `combine`, and they restart every
/// few hundred vectors so that a long sum does not swallow its small terms.
template <class T, class Combine, class Term>
HWY_INLINE T fold(int64_t count, T identity, const Combine& combine, const Term& term) {
  constexpr int64_t kStep = kLanes<T>;
  const Vector<T> nothing = broadcast(identity);
  Vector<T> total = nothing;
  int64_t i = 0;
  while (i + 4 * kStep <= count) {
    Vector<T> a = nothing, b = nothing, c = nothing, d = nothing;
    for (const int64_t end = std::min(count, i + 256 * kStep); i + 4 * kStep <= end; i += 4 * kStep) {
      a = combine(a, term(Whole<T>{i}));
      b = combine(b, term(Whole<T>{i + kStep}));
      c = combine(c, term(Whole<T>{i + 2 * kStep}));
      d = combine(d, term(Whole<T>{i + 3 * kStep}));
    }
    total = combine(total, combine(combine(a, b), combine(c, d)));
  }
  for (; i + kStep <= count; i += kStep) total = combine(total, term(Whole<T>{i}));
  if (i < count) {
    total = combine(total, hn::IfThenElse(hn::FirstN(Tag<T>(), count - i), term(Tail<T>{i, count - i}), nothing));
  }
  return fold_lanes(Tag<T>(), total, combine);
}

template <class T, class Term>
HWY_INLINE T sum(int64_t count, const Term& term) {
  return fold(count, T{0}, [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); }, term);
}

}  // namespace simd
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
