#include "pullback/kernels/indexed/moves.h"

#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/indexed/moves.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Calls `body(move, to, from)`. Offsets count `unit` values of `T`.
template <class Move, class T, class Body>
HWY_INLINE void for_each_move(std::span<const Move> moves, int64_t unit, int64_t row_bytes, T* target, const T* source,
                              const Body& body) {
  const int64_t count = std::ssize(moves), ahead = rows_ahead(row_bytes);
  for (int64_t i = -ahead; i < count; ++i) {
    if (i + ahead < count) {
      prefetch_row(source + moves[i + ahead].from * unit, row_bytes);
      prefetch_row(target + moves[i + ahead].to * unit, row_bytes);
    }
    if (i >= 0) body(moves[i], target + moves[i].to * unit, source + moves[i].from * unit);
  }
}

/// Uses the widest vector that a row fills. The last one of a row overlaps the one before.
template <int64_t kBytes = simd::kLanes<uint8_t>>
HWY_INLINE void copy_rows_in_vectors(std::span<const RowMove> moves, int64_t bytes, int64_t unit, uint8_t* target,
                                     const uint8_t* source) {
  if constexpr (kBytes > 1) {
    if (bytes < kBytes) return copy_rows_in_vectors<kBytes / 2>(moves, bytes, unit, target, source);
  }
  const hn::CappedTag<uint8_t, kBytes> d;
  for_each_move(moves, unit, bytes, target, source, [&](RowMove, uint8_t* to, const uint8_t* from) HWY_ATTR {
    for (int64_t i = 0; i + kBytes < bytes; i += kBytes) hn::StoreU(hn::LoadU(d, from + i), d, to + i);
    hn::StoreU(hn::LoadU(d, from + bytes - kBytes), d, to + bytes - kBytes);
  });
}

HWY_FLATTEN void copy_listed_rows(std::span<const RowMove> moves, int64_t length, int64_t item_bytes, void* target,
                                  const void* source) {
  copy_rows_in_vectors(
      moves, length * item_bytes, item_bytes, static_cast<uint8_t*>(target), static_cast<const uint8_t*>(source));
}

/// Ends with ever narrower vectors instead of a masked one, whose store would stall the next load of the same row.
template <class T, int64_t kStep = simd::kLanes<T>, class Merge>
HWY_INLINE void merge_row(int64_t length, T* to, const T* from, const Merge& merge) {
  const hn::CappedTag<T, kStep> d;
  for (; length >= kStep; length -= kStep, to += kStep, from += kStep)
    hn::StoreU(merge(hn::LoadU(d, to), hn::LoadU(d, from)), d, to);
  if constexpr (kStep > 1) {
    if (length > 0) merge_row<T, kStep / 2>(length, to, from, merge);
  }
}

template <class T>
HWY_FLATTEN void combine_listed_rows(Combine combine, std::span<const RowMove> moves, int64_t length, T* target,
                                     const T* source) {
  const auto run = [&](const auto& merge) HWY_ATTR {
    for_each_move(moves, 1, length * sizeof(T), target, source, [&](RowMove, T* to, const T* from) HWY_ATTR {
      merge_row(length, to, from, merge);
    });
  };
  if (combine == Combine::add) {
    run([](auto a, auto b) HWY_ATTR { return hn::Add(a, b); });
  } else if (combine == Combine::max) {
    run([](auto a, auto b) HWY_ATTR { return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a); });
  } else {
    run([](auto a, auto b) HWY_ATTR { return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a); });
  }
}

template <class T>
HWY_FLATTEN void add_listed_scaled_rows(std::span<const ScaledRowMove> moves, int64_t length, T* target,
                                        const T* source) {
  const auto add = [&](const ScaledRowMove& move, T* to, const T* from) HWY_ATTR {
    merge_row(length, to, from, [scale = static_cast<T>(move.scale)]<class V>(V a, V b) HWY_ATTR {
      return hn::MulAdd(hn::Set(hn::DFromV<V>(), scale), b, a);
    });
  };
  for_each_move(moves, 1, length * sizeof(T), target, source, add);
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

void copy_rows(std::span<const RowMove> moves, int64_t length, int64_t item_bytes, void* target, const void* source) {
  PULLBACK_DISPATCH(copy_listed_rows)(moves, length, item_bytes, target, source);
}

template <class T>
void combine_rows(Combine combine, std::span<const RowMove> moves, int64_t length, T* target, const T* source) {
  if (combine == Combine::replace) return copy_rows(moves, length, sizeof(T), target, source);
  PULLBACK_DISPATCH(combine_listed_rows<T>)(combine, moves, length, target, source);
}

template <class T>
void add_scaled_rows(std::span<const ScaledRowMove> moves, int64_t length, T* target, const T* source) {
  PULLBACK_DISPATCH(add_listed_scaled_rows<T>)(moves, length, target, source);
}

template void combine_rows(Combine, std::span<const RowMove>, int64_t, float*, const float*);
template void combine_rows(Combine, std::span<const RowMove>, int64_t, double*, const double*);
template void add_scaled_rows(std::span<const ScaledRowMove>, int64_t, float*, const float*);
template void add_scaled_rows(std::span<const ScaledRowMove>, int64_t, double*, const double*);

}  // namespace pullback::kernels
#endif
