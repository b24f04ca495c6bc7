// Applies the masks of attention to a tile of scores, and finds the cells of the tile that need no computing.
#if defined(PULLBACK_KERNELS_ATTENTION_MASKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_MASKS_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_MASKS_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_MASKS_INL_H_
#endif

#include <algorithm>
#include <limits>
#include <optional>

#include "pullback/kernels/attention/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

template <class T>
inline constexpr T kMaskedScore = -std::numeric_limits<T>::infinity();

/// A score that lies this far below the shift of its softmax has a weight of exactly 0.
template <class T>
inline constexpr T kVanishingScore = std::is_same_v<T, float> ? -104 : -746;

/// A rectangle of scores within a tile. Its queries are those of whole cells.
struct Piece {
  Positions keys;
  Positions queries;
};

/// The value that a head's mask has throughout a cell, if it has only one.
template <class U>
std::optional<U> common_value(Matrix<const U> mask, const Piece& cell) {
  const hn::CappedTag<U, kCellSide> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const int64_t rows = mask.row_stride == 0 ? 1 : cell.queries.count, columns = cell.keys.count;
  const U* row = corner(mask, cell.queries.begin, cell.keys.begin).data;
  const U first = row[0];
  if (row[columns - 1] != first) return std::nullopt;
  auto same = hn::FirstN(d, kStep);
  for (int64_t i = 0; i < rows; ++i, row += mask.row_stride) {
    int64_t j = 0;
    for (; j + kStep <= columns; j += kStep) same = hn::And(same, hn::Eq(hn::LoadU(d, row + j), hn::Set(d, first)));
    for (; j < columns; ++j) {
      if (row[j] != first) return std::nullopt;
    }
  }
  return hn::AllTrue(d, same) ? std::optional(first) : std::nullopt;
}

/// Calls `body(cell, its first score)` for each cell of a piece whose scores are in the corner of `tile`.
template <class T, class Body>
HWY_INLINE void for_each_cell(const Piece& piece, T* tile, const Body& body) {
  for (int64_t i = piece.queries.begin; i < piece.queries.end(); i += kCellSide) {
    for (int64_t j = piece.keys.begin; j < piece.keys.end(); j += kCellSide) {
      body(Piece{clipped(piece.keys, j, j + kCellSide), clipped(piece.queries, i, i + kCellSide)},
           tile + (j - piece.keys.begin) * kScoreTileSide + i - piece.queries.begin);
    }
  }
}

template <class T>
void add_mask(Matrix<const T> mask, const Piece& piece, T* tile) {
  for_each_cell(piece, tile, [&](const Piece& cell, T* scores) HWY_ATTR {
    const std::optional<T> common = common_value(mask, cell);
    if (common == T{0}) return;
    HWY_ALIGN T terms[kCellSide * kCellSide];
    if (!common) {
      copy_padded(transposed(corner(mask, cell.queries.begin, cell.keys.begin)), cell.keys.count, cell.queries.count,
                  terms, kCellSide);
    }
    const hn::ScalableTag<T> d;
    for (int64_t j = 0; j < cell.keys.count; ++j, scores += kScoreTileSide) {
      for (int64_t i = 0; i < cell.queries.count; i += kVectorSize<T>) {
        const auto term = common ? hn::Set(d, *common) : hn::Load(d, terms + j * kCellSide + i);
        hn::Store(hn::Add(hn::Load(d, scores + i), term), d, scores + i);
      }
    }
  });
}

template <class T>
void fill_hidden(Matrix<const uint8_t> hidden, const Piece& piece, T filler, T* tile) {
  for_each_cell(piece, tile, [&](const Piece& cell, T* scores) HWY_ATTR {
    if (common_value(hidden, cell) == 0) return;
    for (int64_t i = 0; i < cell.queries.count; ++i) {
      const uint8_t* const flags = corner(hidden, cell.queries.begin + i, cell.keys.begin).data;
      for (int64_t j = 0; j < cell.keys.count; ++j) {
        const T choices[] = {scores[j * kScoreTileSide + i], filler};
        scores[j * kScoreTileSide + i] = choices[flags[j] != 0 ? 1 : 0];
      }
    }
  });
}

/// Masks the scores of the keys that come after a query's own key, or before its window.
template <class T>
void mask_unseen_keys(const Attention<T>& problem, Positions keys, Positions queries, PaddedMatrix<T>& scores) {
  const hn::ScalableTag<T> d;
  const auto masked = hn::Set(d, kMaskedScore<T>);
  const int64_t own = problem.first_query + queries.begin;
  for (int64_t key = std::max(keys.begin, own + 1); key < keys.end(); ++key) {
    T* const row = scores.row(key - keys.begin);
    const int64_t earlier = std::min(key - own, queries.count);
    for (int64_t i = 0; i < earlier; i += kVectorSize<T>)
      hn::Store(hn::IfThenElse(hn::FirstN(d, earlier - i), masked, hn::Load(d, row + i)), d, row + i);
  }
  if (problem.window == 0) return;
  for (int64_t key = keys.begin; key < std::min(keys.end(), own + queries.count - problem.window); ++key) {
    T* const row = scores.row(key - keys.begin);
    const int64_t near = std::max<int64_t>(key + problem.window - own, 0);
    for (int64_t i = near - near % kVectorSize<T>; i < queries.count; i += kVectorSize<T>) {
      hn::Store(
          hn::IfThenElse(hn::FirstN(d, std::max<int64_t>(near - i, 0)), hn::Load(d, row + i), masked), d, row + i);
    }
  }
}

/// One head's masks.
template <class T>
struct HeadMasks {
  HeadMasks() = default;
  HeadMasks(const Attention<T>& p, int64_t head)
      : added(head_matrix(p, p.mask, head)), hidden(head_matrix(p, p.hidden, head)), filler(static_cast<T>(p.filler)) {}

  bool exist() const { return added.data != nullptr || hidden.data != nullptr; }

  /// Whether the masks leave every weight of a cell exactly 0. No unmasked score exceeds `bound`, and `shifts` are
  /// those of the cell's queries.
  bool erase(const Piece& cell, T bound, const T* shifts) const {
    const auto vanishes = [&](T score) {
      return std::all_of(
          shifts, shifts + cell.queries.count, [=](T shift) { return score - shift < kVanishingScore<T>; });
    };
    if (hidden.data != nullptr && *corner(hidden, cell.queries.begin, cell.keys.begin).data != 0)
      return vanishes(filler) && common_value(hidden, cell).has_value();
    return added.data != nullptr && vanishes(*corner(added, cell.queries.begin, cell.keys.begin).data + bound) &&
           common_value(added, cell).has_value() && (hidden.data == nullptr || vanishes(filler));
  }

  Matrix<const T> added = {};
  Matrix<const uint8_t> hidden = {};
  T filler = 0;
};

/// Calls `body(piece)` for pieces that cover what a block of queries sees of a tile of keys, but for some of the cells
/// for which `is_idle(cell)` holds. An edge such as the causal diagonal is followed in stairs.
template <class T, class IsIdle, class Body>
HWY_INLINE void for_each_piece(const Attention<T>& p, const Document& document, Positions tile, Positions block,
                               const IsIdle& is_idle, const Body& body) {
  const Positions visible = overlap(tile, visible_keys(p, document, block));
  Piece piece = {};
  for (int64_t j = visible.begin; j < visible.end(); j += kCellSide) {
    const Positions keys = clipped(visible, j, j + kCellSide), seeing = seeing_queries(p, block, keys);
    int64_t begin = seeing.begin - (seeing.begin - block.begin) % kCellSide;
    int64_t end = begin + pad_to(seeing.end() - begin, kCellSide);
    while (begin < end && is_idle(Piece{keys, clipped(block, begin, begin + kCellSide)})) begin += kCellSide;
    while (begin + kCellSide < end && is_idle(Piece{keys, clipped(block, end - kCellSide, end)})) end -= kCellSide;
    if (const Positions queries = clipped(block, begin, end); queries != piece.queries) {
      if (piece.queries.count > 0) body(piece);
      piece = {{j, 0}, queries};
    }
    piece.keys.count += keys.count;
  }
  if (piece.queries.count > 0) body(piece);
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
