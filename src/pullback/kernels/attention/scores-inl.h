// What the forward and backward passes of attention share.
//
// Scores are kept transposed, with a row for each key and a lane for each query. A softmax then needs no sums across
// lanes, and the keys and values, which are the long operands, need no transposing.
#if defined(PULLBACK_KERNELS_ATTENTION_SCORES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_SCORES_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_SCORES_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_SCORES_INL_H_
#endif

#include <algorithm>
#include <limits>

#include "pullback/kernels/attention/masks-inl.h"
#include "pullback/kernels/simd/math-inl.h"
#include "pullback/kernels/simd/sigmoids-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Multiplies the corner of `tile`, element by element, by that of `factors`.
template <class T>
void multiply_elements(T* tile, const PaddedMatrix<T>& factors, int64_t keys, int64_t queries) {
  const hn::ScalableTag<T> d;
  for (int64_t j = 0; j < keys; ++j, tile += factors.stride()) {
    for (int64_t i = 0; i < queries; i += kVectorSize<T>)
      hn::Store(hn::Mul(hn::Load(d, tile + i), hn::Load(d, factors.row(j) + i)), d, tile + i);
  }
}

/// Applies the soft cap to a row of scores. Its derivatives go to `slopes`, unless that is null.
template <class T>
HWY_INLINE void cap_scores(T* scores, int64_t count, double soft_cap, T* slopes) {
  const auto cap = simd::broadcast(static_cast<T>(soft_cap));
  const auto inverse = simd::broadcast(static_cast<T>(1 / soft_cap));
  simd::for_each<T>(count, [&](auto at) HWY_ATTR {
    const auto bounded = math::tanh(hn::Mul(at.load(scores), inverse));
    at.store(hn::Mul(bounded, cap), scores);
    if (slopes != nullptr) at.store(hn::NegMulAdd(bounded, bounded, simd::broadcast(T{1})), slopes);
  });
}

/// Writes the masked scores of a piece to the corner of `scores`, and the derivatives of a soft cap to that of
/// `slopes`, if given. The operands start at the piece's first key and query.
template <class T>
void compute_scores(const Attention<T>& p, const HeadMasks<T>& masks, const Piece& piece, Matrix<const T> key_rows,
                    Matrix<const T> query_columns, PrefetchingProducts<T>& products, PaddedMatrix<T>& scores,
                    PaddedMatrix<T>* slopes = nullptr) {
  const int64_t lanes = pad_to(piece.queries.count, kVectorSize<T>);
  products.multiply(
      {.m = piece.keys.count,
       .n = lanes,
       .k = p.key_width,
       .a = key_rows,
       .b = query_columns,
       .out = scores.row(0),
       .out_row_stride = kScoreTileSide});
  for (int64_t j = 0; p.soft_cap != 0 && j < piece.keys.count; ++j)
    cap_scores(scores.row(j), lanes, p.soft_cap, slopes != nullptr ? slopes->row(j) : nullptr);
  if (masks.added.data != nullptr) add_mask(masks.added, piece, scores.row(0));
  if (masks.hidden.data != nullptr) fill_hidden(masks.hidden, piece, masks.filler, scores.row(0));
  if (p.causal) mask_unseen_keys(p, piece.keys, piece.queries, scores);
}

/// No score of scaled queries and keys that have these norms exceeds this, however it is rounded.
template <class T>
T score_bound(T query_norm, T key_norm) {
  return 2 * query_norm * key_norm + 1;
}

/// The lane-wise largest of `count` vectors that lie `stride` apart. It is finite even if all are masked, so that
/// subtracting it leaves them masked.
template <class T>
HWY_INLINE auto largest_scores(const T* scores, int64_t stride, int64_t count) {
  const hn::ScalableTag<T> d;
  auto largest = hn::Set(d, std::numeric_limits<T>::lowest());
  const auto at = [=](int64_t i) HWY_ATTR { return hn::Load(d, scores + i * stride); };
  int64_t i = 0;
  for (; i + 4 <= count; i += 4)
    largest = hn::Max(largest, hn::Max(hn::Max(at(i), at(i + 1)), hn::Max(at(i + 2), at(i + 3))));
  for (; i < count; ++i) largest = hn::Max(largest, at(i));
  return largest;
}

/// Replaces each score by exp(score - shift), and returns their lane-wise sums.
template <class T, class V>
HWY_INLINE V exponentiate_scores(T* scores, int64_t stride, int64_t count, V shift) {
  const hn::ScalableTag<T> d;
  V sums = hn::Zero(d);
  for (int64_t i = 0; i < count; ++i) {
    const V weights = math::exp_bounded(hn::Sub(hn::Load(d, scores + i * stride), shift));
    hn::Store(weights, d, scores + i * stride);
    sums = hn::Add(sums, weights);
  }
  return sums;
}

/// Takes `keys` more rows of a tile of scores into the softmax of a vector of queries, whose `shifts` are near their
/// largest scores so far. The scores become weights. Returns the factor by which the earlier weights have shrunk.
template <class T>
HWY_INLINE simd::Vector<T> extend_softmax(T* scores, int64_t keys, T* shifts, T* sums) {
  constexpr T kSlack = 3;  // A shift stays while scores exceed it by no more, which saves most corrections.
  const hn::ScalableTag<T> d;
  const auto before = hn::LoadU(d, shifts), largest = largest_scores(scores, kScoreTileSide, keys);
  const auto shift = hn::IfThenElse(hn::Gt(hn::Sub(largest, before), hn::Set(d, kSlack)), largest, before);
  const auto earlier = hn::LoadU(d, sums), decay = math::exp_bounded(hn::Sub(before, shift));
  hn::StoreU(hn::MulAdd(earlier, decay, exponentiate_scores(scores, kScoreTileSide, keys, shift)), d, sums);
  hn::StoreU(shift, d, shifts);
  return hn::IfThenElse(hn::Eq(earlier, hn::Zero(d)), hn::Set(d, 1), decay);
}

/// What a query's weights are multiplied by, so that they add up to 1.
template <class T>
T normalizer(const Attention<T>& p, T sum) {
  if (sum != 0) return 1 / sum;
  return p.blind_gets_nan ? std::numeric_limits<T>::quiet_NaN() : 0;
}

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
