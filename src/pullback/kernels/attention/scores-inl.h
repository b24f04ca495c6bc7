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
#include "pullback/kernels/attention/attention.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/tile-inl.h"
#include "pullback/kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

template <class T>
inline constexpr T kMaskedScore = -std::numeric_limits<T>::infinity();

/// As many keys as keep their values and a tile of scores in the first-level cache.
inline constexpr int64_t kKeysPerTile = 64;

/// A run of keys or queries.
struct Positions {
  int64_t begin;
  int64_t count;

  int64_t end() const { return begin + count; }
};

/// One head of an operand, counting through all the heads of the batch. Null data stays null.
template <class T, class U>
Matrix<U> head_matrix(const Attention<T>& problem, const Heads<U>& operand, int64_t head) {
  if (operand.data == nullptr) return {nullptr, 0, 1};
  const int64_t offset = head / problem.heads * operand.batch_stride + head % problem.heads * operand.head_stride;
  return {operand.data + offset, operand.row_stride, 1};
}

/// How many keys the given queries see between them.
template <class T>
int64_t visible_keys(const Attention<T>& problem, Positions queries) {
  return problem.causal ? std::min(problem.keys, queries.end()) : problem.keys;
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

/// Writes the masked scores of `keys` against `queries` to the corner of `scores`. The operands start at the first of
/// these keys and queries.
template <class T>
void compute_scores(const Attention<T>& problem, int64_t head, Positions keys, Positions queries,
                    Matrix<const T> key_rows, Matrix<const T> query_columns, PaddedMatrix<T>& scores) {
  const bool has_mask = problem.mask.data != nullptr;
  if (has_mask) {
    const Matrix<const T> mask = corner(head_matrix(problem, problem.mask, head), queries.begin, keys.begin);
    scores.assign(transposed(mask), keys.count, queries.count);
  }
  multiply_panels<T>(
      {.m = keys.count,
       .n = pad_to(queries.count, kVectorSize<T>),
       .k = problem.key_width,
       .a = key_rows,
       .b = query_columns,
       .out = scores.row(0),
       .out_row_stride = scores.stride(),
       .accumulate = has_mask});
  if (!problem.causal) return;

  const hn::ScalableTag<T> d;
  for (int64_t key = std::max(keys.begin, queries.begin + 1); key < keys.end(); ++key) {
    T* const row = scores.row(key - keys.begin);
    const int64_t earlier = key - queries.begin;
    for (int64_t i = 0; i < earlier; i += kVectorSize<T>) {
      hn::Store(
          hn::IfThenElse(hn::FirstN(d, earlier - i), hn::Set(d, kMaskedScore<T>), hn::Load(d, row + i)), d, row + i);
    }
  }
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
