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

#include "pullback/base/scratch.h"
#include "pullback/kernels/attention/documents.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/tile-inl.h"
#include "pullback/kernels/simd/math-inl.h"
#include "pullback/kernels/simd/sigmoids-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

template <class T>
inline constexpr T kMaskedScore = -std::numeric_limits<T>::infinity();

/// As many keys as keep their values and a tile of scores in the first-level cache.
inline constexpr int64_t kKeysPerTile = 64;

/// The number of queries in a block of the backward pass. It is the inner dimension of the products that give the
/// gradients of keys and values.
inline constexpr int64_t kQueriesPerBlock = 64;

/// One head of an operand that has `heads` heads in each batch row, counting through the batch. Null data stays null.
template <class U>
Matrix<U> head_of(const Heads<U>& operand, int64_t heads, int64_t head) {
  if (operand.data == nullptr) return {nullptr, 0, 1};
  const int64_t offset = head / heads * operand.batch_stride + head % heads * operand.head_stride;
  return {operand.data + offset, operand.row_stride, 1};
}

/// One head of an operand that has the heads of the query.
template <class T, class U>
Matrix<U> head_matrix(const Attention<T>& problem, const Heads<U>& operand, int64_t head) {
  return head_of(operand, problem.heads, head);
}

/// The head of keys or values that serves the given head of the query.
template <class T, class U>
Matrix<U> shared_head_matrix(const Attention<T>& problem, const Heads<U>& operand, int64_t head) {
  return head_of(operand, problem.heads / problem.group, head / problem.group);
}

/// Scratch space for a matrix whose rows are whole vectors, so that it can be either operand of `multiply_panels`.
/// Heads are copied here because their own rows tend to lie so far apart that they compete for a few cache sets.
template <class T>
class PaddedMatrix {
 public:
  PaddedMatrix(int64_t rows, int64_t columns) : stride_(pad_to(columns, kVectorSize<T>)), data_(rows * stride_) {}

  int64_t stride() const { return stride_; }
  T* row(int64_t i) const { return data_.data() + i * stride_; }
  Matrix<const T> from(int64_t i, int64_t j = 0) const { return {row(i) + j, stride_, 1}; }

  void assign(Matrix<const T> source, int64_t rows, int64_t columns) {
    copy_padded(source, rows, columns, row(0), stride_);
  }

 private:
  int64_t stride_;
  Scratch<T> data_;
};

/// A copy of a run of one head's keys and values.
template <class T>
class KeysAndValues {
 public:
  KeysAndValues(const Attention<T>& problem, int64_t most_keys)
      : keys_(most_keys, problem.key_width), values_(most_keys, problem.value_width) {}

  /// Copies nothing if the previous call, for another head of the same group, has copied the same.
  void load(const Attention<T>& p, int64_t head, Positions run) {
    if (head / p.group == shared_head_ && run == run_) return;
    shared_head_ = head / p.group;
    run_ = run;
    keys_.assign(corner(shared_head_matrix(p, p.key, head), run.begin, 0), run.count, p.key_width);
    values_.assign(corner(shared_head_matrix(p, p.value, head), run.begin, 0), run.count, p.value_width);
  }

  Matrix<const T> keys_from(int64_t position) const { return keys_.from(position - run_.begin); }
  Matrix<const T> values_from(int64_t position) const { return values_.from(position - run_.begin); }

 private:
  PaddedMatrix<T> keys_;
  PaddedMatrix<T> values_;
  int64_t shared_head_ = -1;
  Positions run_ = {};
};

/// Multiplies the corner of `tile`, element by element, by that of `factors`.
template <class T>
void multiply_elements(T* tile, const PaddedMatrix<T>& factors, int64_t keys, int64_t queries) {
  const hn::ScalableTag<T> d;
  for (int64_t j = 0; j < keys; ++j, tile += factors.stride()) {
    for (int64_t i = 0; i < queries; i += kVectorSize<T>)
      hn::Store(hn::Mul(hn::Load(d, tile + i), hn::Load(d, factors.row(j) + i)), d, tile + i);
  }
}

template <class T>
HWY_INLINE void scale_row(T* row, int64_t count, T factor) {
  const hn::ScalableTag<T> d;
  int64_t j = 0;
  for (; j + kVectorSize<T> <= count; j += kVectorSize<T>)
    hn::StoreU(hn::Mul(hn::LoadU(d, row + j), hn::Set(d, factor)), d, row + j);
  for (; j < count; ++j) row[j] *= factor;
}

/// Fills `columns` with the given queries of one head, transposed and scaled.
template <class T>
void load_query_columns(const Attention<T>& problem, int64_t head, Positions queries, PaddedMatrix<T>& columns) {
  const Matrix<const T> rows = corner(head_matrix(problem, problem.query, head), queries.begin, 0);
  columns.assign(transposed(rows), problem.key_width, queries.count);
  const int64_t lanes = pad_to(queries.count, kVectorSize<T>);
  for (int64_t i = 0; i < problem.key_width; ++i) scale_row(columns.row(i), lanes, static_cast<T>(problem.scale));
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

/// Writes the masked scores of `keys` against `queries` to the corner of `scores`, and the derivatives of a soft cap to
/// that of `slopes`, if given. The operands start at the first of these keys and queries.
template <class T>
void compute_scores(const Attention<T>& problem, int64_t head, Positions keys, Positions queries,
                    Matrix<const T> key_rows, Matrix<const T> query_columns, PaddedMatrix<T>& scores,
                    PaddedMatrix<T>* slopes = nullptr) {
  const bool has_mask = problem.mask.data != nullptr;
  const bool is_capped = problem.soft_cap != 0;
  const auto mask = [&] { return corner(head_matrix(problem, problem.mask, head), queries.begin, keys.begin); };
  const int64_t lanes = pad_to(queries.count, kVectorSize<T>);
  if (has_mask && !is_capped) scores.assign(transposed(mask()), keys.count, queries.count);
  multiply_panels<T>(
      {.m = keys.count,
       .n = lanes,
       .k = problem.key_width,
       .a = key_rows,
       .b = query_columns,
       .out = scores.row(0),
       .out_row_stride = scores.stride(),
       .accumulate = has_mask && !is_capped});
  if (is_capped) {
    for (int64_t j = 0; j < keys.count; ++j)
      cap_scores(scores.row(j), lanes, problem.soft_cap, slopes != nullptr ? slopes->row(j) : nullptr);
    for (int64_t i = 0; has_mask && i < queries.count; ++i) {
      const T* const terms = corner(mask(), i, 0).data;
      for (int64_t j = 0; j < keys.count; ++j) scores.row(j)[i] += terms[j];
    }
  }
  if (problem.causal) mask_unseen_keys(problem, keys, queries, scores);
}

/// The lane-wise largest of `count` vectors that lie `stride` apart. It is finite even if all are masked, so that
/// subtracting it leaves them masked.
template <class T>
HWY_INLINE auto largest_scores(const T* scores, int64_t stride, int64_t count) {
  const hn::ScalableTag<T> d;
  auto largest = hn::Set(d, std::numeric_limits<T>::lowest());
  for (int64_t i = 0; i < count; ++i) largest = hn::Max(largest, hn::Load(d, scores + i * stride));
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

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
