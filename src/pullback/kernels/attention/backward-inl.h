// The backward pass of attention for one head of one document.
#if defined(PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#endif

#include <algorithm>
#include <span>

#include "pullback/kernels/attention/dropout-inl.h"
#include "pullback/kernels/attention/scores-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/log_sum.h"
#include "pullback/kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// The gradient of keys or values, to which each head of a group adds a term. The first head writes its term to the
/// gradient itself and the others to scratch space, so any thread can take any head, and the sum has a fixed order.
template <class T>
class GroupedGradient {
 public:
  GroupedGradient(const Attention<T>& problem, const Heads<T>& total, int64_t width)
      : problem_(problem),
        total_(total),
        width_(width),
        others_(total.data != nullptr ? problem.group - 1 : 0),
        terms_(problem.batch * problem.heads / problem.group * others_ * problem.keys * width) {}

  bool is_wanted() const { return total_.data != nullptr; }

  /// Where a head of the query writes its term.
  Matrix<T> term(int64_t head) const {
    const int64_t member = head % problem_.group;
    if (member == 0 || !is_wanted()) return shared_head_matrix(problem_, total_, head);
    return {terms_.data() + (head / problem_.group * others_ + member - 1) * problem_.keys * width_, width_, 1};
  }

  /// Completes a run of keys of the group that starts at `head`, once all of its heads have written their terms.
  void add_up(int64_t head, Positions keys) const {
    const Matrix<T> total = term(head);
    for (int64_t other = 1; other <= others_; ++other) {
      const Matrix<T> part = term(head + other);
      for (int64_t j = keys.begin; j < keys.end(); ++j)
        add_row(corner(part, j, 0).data, width_, corner(total, j, 0).data);
    }
  }

 private:
  const Attention<T>& problem_;
  Heads<T> total_;
  int64_t width_;
  int64_t others_;
  Scratch<T> terms_;
};

template <class T>
struct BackwardResults {
  Heads<T> query;
  GroupedGradient<T> key;
  GroupedGradient<T> value;
};

/// Recomputes the weights tile by tile from the log-sum-exps, and adds each tile's share to the three gradients.
template <class T>
class AttentionBackward {
 public:
  AttentionBackward(const Attention<T>& problem, const BackwardResults<T>& out, const Heads<const T>& grad,
                    const Heads<const T>& result, const T* log_sums, int64_t most_keys)
      : problem_(problem),
        out_(out),
        grad_(grad),
        result_(result),
        log_sums_(log_sums),
        head_(problem, most_keys),
        key_grads_(most_keys, problem.key_width),
        value_grads_(most_keys, problem.value_width) {}

  void run(int64_t head, const Document& document) {
    const Attention<T>& p = problem_;
    const auto [queries, keys] = document_ = document;
    head_.load(p, head, keys);
    std::fill(key_grads_.row(0), key_grads_.row(keys.count), T{0});
    std::fill(value_grads_.row(0), value_grads_.row(keys.count), T{0});
    for (int64_t i = queries.begin; i < queries.end(); i += kBlock) run_block(head, clipped(queries, i, i + kBlock));
    store(key_grads_, out_.key.term(head), keys, p.key_width);
    store(value_grads_, out_.value.term(head), keys, p.value_width);
  }

 private:
  static constexpr int64_t kBlock = kQueriesPerBlock;
  /// The causal diagonal and the edge of a window are followed in stairs of this size, a whole number of vectors on
  /// every target.
  static constexpr int64_t kStair = 16;

  void run_block(int64_t head, Positions block) {
    load_block(head, block);
    const Positions keys = visible_keys(problem_, document_, block);
    // The keys from `plain_begin` up to `plain_end` are seen by every query of the block.
    const int64_t plain_begin = visible_keys(problem_, document_, {block.end() - 1, 1}).begin;
    const int64_t plain_end = problem_.causal ? problem_.first_query + block.begin : keys.end();
    for (int64_t j = keys.begin; j < keys.end();) {
      const bool is_plain = j >= plain_begin && j < plain_end;
      const Positions tile = clipped(keys, j, is_plain ? std::min(j + kKeysPerTile, plain_end) : j + kStair);
      const Positions seeing = seeing_queries(problem_, block, tile);
      const int64_t first = (seeing.begin - block.begin) / kStair * kStair;
      run_tile(head, tile, clipped(block, block.begin + first, seeing.end()), first);
      j = tile.end();
    }
    store(query_grads_, head_matrix(problem_, out_.query, head), block, problem_.key_width);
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
    const Positions keys = visible_keys(problem_, document_, queries);
    for (int64_t j = keys.begin; j < keys.end(); j += kKeysPerTile) {
      const int64_t count = std::min(kKeysPerTile, keys.end() - j);
      compute_scores(problem_, head, {j, count}, queries, head_.keys_from(j), query_columns_.from(0), weights_);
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

  /// `first` is the place of the first of `queries` in the block.
  void run_tile(int64_t head, Positions keys, Positions queries, int64_t first) {
    const int64_t lanes = pad_to(queries.count, kVectorSize<T>);
    const Matrix<const T> key_rows = head_.keys_from(keys.begin);
    compute_scores(problem_, head, keys, queries, key_rows, query_columns_.from(0, first), weights_, &cap_slopes_);
    multiply_panels<T>(
        {.m = keys.count,
         .n = lanes,
         .k = problem_.value_width,
         .a = head_.values_from(keys.begin),
         .b = grad_columns_.from(0, first),
         .out = score_grads_.row(0),
         .out_row_stride = kBlock});
    const bool drops = problem_.seeds != nullptr;
    if (drops) {
      draw_dropout_factors(problem_.seeds[head], problem_.dropout, keys, queries, dropout_factors_);
      multiply_elements(score_grads_.row(0), dropout_factors_, keys.count, lanes);
    }
    differentiate_softmax(keys.count, first, lanes);
    if (drops) multiply_elements(weights_.row(0), dropout_factors_, keys.count, lanes);
    if (problem_.soft_cap != 0) multiply_elements(score_grads_.row(0), cap_slopes_, keys.count, lanes);

    const int64_t row = keys.begin - document_.keys.begin;
    if (out_.value.is_wanted())
      add_product(value_grads_, row, keys.count, queries.count, weights_.from(0), grads_.from(first));
    if (out_.key.is_wanted())
      add_product(key_grads_, row, keys.count, queries.count, score_grads_.from(0), queries_.from(first));
    if (out_.query.data != nullptr)
      add_product(query_grads_, first, queries.count, keys.count, transposed(score_grads_.from(0)), key_rows);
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

  static void store(const PaddedMatrix<T>& sums, Matrix<T> out, Positions rows, int64_t width) {
    if (out.data != nullptr)
      copy_matrix(sums.from(0), rows.count, width, corner(out, rows.begin, 0).data, out.row_stride);
  }

  Attention<T> problem_;
  const BackwardResults<T>& out_;
  Heads<const T> grad_;
  Heads<const T> result_;
  const T* log_sums_;

  // The head of the document.
  Document document_ = {};
  KeysAndValues<T> head_;
  PaddedMatrix<T> key_grads_;
  PaddedMatrix<T> value_grads_;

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
  PaddedMatrix<T> cap_slopes_{problem_.soft_cap != 0 ? kKeysPerTile : 0, kBlock};
  PaddedMatrix<T> dropout_factors_{problem_.seeds != nullptr ? kKeysPerTile : 0, kBlock};
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
