// The backward pass of attention for one head.
#if defined(PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#endif

#include <algorithm>
#include <span>

#include "pullback/kernels/attention/scores-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/log_sum.h"
#include "pullback/kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Recomputes the weights tile by tile from the log-sum-exps, and adds each tile's share to the three gradients.
template <class T>
class AttentionBackward {
 public:
  AttentionBackward(const Attention<T>& problem, const AttentionGrads<T>& out, const Heads<const T>& grad,
                    const Heads<const T>& result, const T* log_sums)
      : problem_(problem), out_(out), grad_(grad), result_(result), log_sums_(log_sums) {}

  void run(int64_t head) {
    const Attention<T>& p = problem_;
    keys_.assign(head_matrix(p, p.key, head), p.keys, p.key_width);
    values_.assign(head_matrix(p, p.value, head), p.keys, p.value_width);
    std::fill(key_grads_.row(0), key_grads_.row(p.keys), T{0});
    std::fill(value_grads_.row(0), value_grads_.row(p.keys), T{0});
    for (int64_t i = 0; i < p.queries; i += kBlock) run_block(head, {i, std::min(kBlock, p.queries - i)});
    store(key_grads_, out_.key, head, {0, p.keys}, p.key_width);
    store(value_grads_, out_.value, head, {0, p.keys}, p.value_width);
  }

 private:
  /// The number of queries in a block. It is the inner dimension of the products that give the gradients of keys and
  /// values.
  static constexpr int64_t kBlock = 64;
  /// The causal diagonal is followed in stairs of this size, a whole number of vectors on every target.
  static constexpr int64_t kStair = 16;

  void run_block(int64_t head, Positions queries) {
    load_block(head, queries);
    const int64_t keys = visible_keys(problem_, queries);
    const int64_t seen_by_all = problem_.causal ? std::min(keys, queries.begin) : keys;
    for (int64_t j = 0; j < seen_by_all; j += kKeysPerTile) {
      run_tile(head, {j, std::min(kKeysPerTile, seen_by_all - j)}, queries);
    }
    for (int64_t j = seen_by_all; j < keys; j += kStair) {
      run_tile(head, {j, std::min(kStair, keys - j)}, {j, queries.end() - j});
    }
    store(query_grads_, out_.query, head, queries, problem_.key_width);
  }

  void load_block(int64_t head, Positions queries) {
    const Attention<T>& p = problem_;
    const Matrix<const T> grads = corner(head_matrix(p, grad_, head), queries.begin, 0);
    const Matrix<const T> results = corner(head_matrix(p, result_, head), queries.begin, 0);
    queries_.assign(corner(head_matrix(p, p.query, head), queries.begin, 0), queries.count, p.key_width);
    load_query_columns(p, head, queries, query_columns_);
    grads_.assign(grads, queries.count, p.value_width);
    std::fill(query_grads_.row(0), query_grads_.row(queries.count), T{0});

    std::fill_n(shifts_, kBlock, T{0});
    std::fill_n(mean_grads_, kBlock, T{0});
    const std::span<const T> log_sums(log_sums_ + head * p.queries + queries.begin, queries.count);
    // A query that sees no key has only masked scores, which any finite shift leaves masked.
    for (int64_t i = 0; i < queries.count; ++i) shifts_[i] = std::max(log_sums[i], std::numeric_limits<T>::lowest());
    if (std::ranges::any_of(log_sums, is_too_coarse<T>)) normalize_again(head, queries);
    grad_columns_.assign(transposed(grads_.from(0)), p.value_width, queries.count);
    for (int64_t i = 0; i < queries.count; ++i)
      add_column_dots<1>(grads_.row(i), corner(results, i, 0).data, 0, p.value_width, mean_grads_ + i);
  }

  /// For log-sum-exps that are too coarse: makes each query's shift its largest score. The weights are then not divided
  /// by their sum, so the query's incoming gradient is divided instead. That is equivalent, because every result is
  /// linear in the product of the two.
  void normalize_again(int64_t head, Positions queries) {
    const hn::ScalableTag<T> d;
    HWY_ALIGN T sums[kBlock] = {};
    std::fill_n(shifts_, queries.count, std::numeric_limits<T>::lowest());
    const int64_t keys = visible_keys(problem_, queries);
    for (int64_t j = 0; j < keys; j += kKeysPerTile) {
      const int64_t count = std::min(kKeysPerTile, keys - j);
      compute_scores(problem_, head, {j, count}, queries, keys_.from(j), query_columns_.from(0), weights_);
      for (int64_t i = 0; i < queries.count; i += kVectorSize<T>) {
        const auto before = hn::LoadU(d, shifts_ + i);
        const auto shift = hn::Max(before, largest_scores(weights_.row(0) + i, kBlock, count));
        const auto added = exponentiate_scores(weights_.row(0) + i, kBlock, count, shift);
        hn::Store(hn::MulAdd(hn::Load(d, sums + i), math::exp_bounded(hn::Sub(before, shift)), added), d, sums + i);
        hn::StoreU(shift, d, shifts_ + i);
      }
    }
    for (int64_t i = 0; i < queries.count; ++i)
      scale_row(grads_.row(i), problem_.value_width, sums[i] == 0 ? T{0} : 1 / sums[i]);
  }

  void run_tile(int64_t head, Positions keys, Positions queries) {
    const int64_t first = queries.begin % kBlock;
    const int64_t lanes = pad_to(queries.count, kVectorSize<T>);
    compute_scores(problem_, head, keys, queries, keys_.from(keys.begin), query_columns_.from(0, first), weights_);
    multiply_panels<T>(
        {.m = keys.count,
         .n = lanes,
         .k = problem_.value_width,
         .a = values_.from(keys.begin),
         .b = grad_columns_.from(0, first),
         .out = score_grads_.row(0),
         .out_row_stride = kBlock});
    differentiate_softmax(keys.count, first, lanes);

    if (out_.value.data != nullptr)
      add_product(value_grads_, keys.begin, keys.count, queries.count, weights_.from(0), grads_.from(first));
    if (out_.key.data != nullptr)
      add_product(key_grads_, keys.begin, keys.count, queries.count, score_grads_.from(0), queries_.from(first));
    if (out_.query.data != nullptr)
      add_product(
          query_grads_, first, queries.count, keys.count, transposed(score_grads_.from(0)), keys_.from(keys.begin));
  }

  /// Turns the scores in `weights_` into weights, and the weights' gradients in `score_grads_` into those of the
  /// unscaled scores.
  void differentiate_softmax(int64_t keys, int64_t first, int64_t lanes) {
    const hn::ScalableTag<T> d;
    const auto scale = hn::Set(d, static_cast<T>(problem_.scale));
    T* const weights = weights_.row(0);
    T* const grads = score_grads_.row(0);
    for (int64_t i = 0; i < lanes; i += kVectorSize<T>) {
      const auto shift = hn::LoadU(d, shifts_ + first + i);
      const auto mean = hn::LoadU(d, mean_grads_ + first + i);
      for (int64_t at = i; at < keys * kBlock; at += kBlock) {
        const auto weight = math::exp_bounded(hn::Sub(hn::Load(d, weights + at), shift));
        hn::Store(weight, d, weights + at);
        hn::Store(hn::Mul(weight, hn::Mul(hn::Sub(hn::Load(d, grads + at), mean), scale)), d, grads + at);
      }
    }
  }

  /// Adds a b to `rows` rows of `sums`, padding included.
  static void add_product(PaddedMatrix<T>& sums, int64_t first, int64_t rows, int64_t depth, Matrix<const T> a,
                          Matrix<const T> b) {
    multiply_panels<T>(
        {.m = rows,
         .n = sums.stride(),
         .k = depth,
         .a = a,
         .b = b,
         .out = sums.row(first),
         .out_row_stride = sums.stride(),
         .accumulate = true});
  }

  void store(const PaddedMatrix<T>& sums, const Heads<T>& out, int64_t head, Positions rows, int64_t width) const {
    if (out.data == nullptr) return;
    copy_matrix(
        sums.from(0), rows.count, width, corner(head_matrix(problem_, out, head), rows.begin, 0).data, out.row_stride);
  }

  Attention<T> problem_;
  AttentionGrads<T> out_;
  Heads<const T> grad_;
  Heads<const T> result_;
  const T* log_sums_;

  // The head.
  PaddedMatrix<T> keys_{problem_.keys, problem_.key_width};
  PaddedMatrix<T> values_{problem_.keys, problem_.value_width};
  PaddedMatrix<T> key_grads_{problem_.keys, problem_.key_width};
  PaddedMatrix<T> value_grads_{problem_.keys, problem_.value_width};

  // The block of queries.
  PaddedMatrix<T> queries_{kBlock, problem_.key_width};
  PaddedMatrix<T> query_columns_{problem_.key_width, kBlock};
  PaddedMatrix<T> query_grads_{kBlock, problem_.key_width};
  PaddedMatrix<T> grads_{kBlock, problem_.value_width};
  PaddedMatrix<T> grad_columns_{problem_.value_width, kBlock};
  T shifts_[kBlock];
  T mean_grads_[kBlock];  ///< The weighted mean of each query's weight gradients, which is its grad times its result.

  // The tile.
  PaddedMatrix<T> weights_{kKeysPerTile, kBlock};
  PaddedMatrix<T> score_grads_{kKeysPerTile, kBlock};
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
