// The forward pass of attention for one head of one document.
#if defined(PULLBACK_KERNELS_ATTENTION_FORWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_FORWARD_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_FORWARD_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_FORWARD_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "pullback/kernels/attention/dropout-inl.h"
#include "pullback/kernels/attention/scores-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// The number of queries that are scored together. It is small, so that little of a causal strip is masked, but large
/// enough that each key and value is used 16 times for each load.
template <class T>
inline constexpr int64_t kQueriesPerStrip = std::max<int64_t>(16, 2 * kVectorSize<T>);

/// Divides a query's weighted values by the sum of the weights, and returns the log-sum-exp of its scores.
template <class T>
HWY_INLINE T normalize_query(T* out, int64_t width, T shift, T sum) {
  scale_row(out, width, sum == 0 ? T{0} : 1 / sum);
  return shift + std::log(sum);
}

/// Attends strip by strip. All the scores of a strip are kept, so the softmax is exact without running corrections.
template <class T>
class StripAttention {
 public:
  StripAttention(const Attention<T>& problem, const Heads<T>& out, T* log_sums, int64_t most_keys)
      : problem_(problem),
        out_(out),
        log_sums_(log_sums),
        head_(problem, most_keys),
        query_columns_(problem.key_width, kStrip),
        scores_(most_keys, kStrip),
        dropout_factors_(problem.seeds != nullptr ? kKeysPerTile : 0, kStrip) {}

  /// Computes every `parts`th strip, starting at `part`, which shares out a causal triangle evenly.
  void run(int64_t head, const Document& document, int64_t part, int64_t parts) {
    const Positions all = document.queries;
    for (int64_t i = all.begin + part * kStrip; i < all.end(); i += parts * kStrip) {
      head_.load(problem_, head, visible_keys(problem_, document, all));
      const Positions queries = clipped(all, i, i + kStrip);
      attend(head, queries, visible_keys(problem_, document, queries));
    }
  }

 private:
  static constexpr int64_t kStrip = kQueriesPerStrip<T>;

  void attend(int64_t head, Positions queries, Positions keys) {
    load_query_columns(problem_, head, queries, query_columns_);
    compute_scores(problem_, head, keys, queries, head_.keys_from(keys.begin), query_columns_.from(0), scores_);

    const hn::ScalableTag<T> d;
    HWY_ALIGN T shifts[kStrip];
    HWY_ALIGN T sums[kStrip];
    for (int64_t i = 0; i < queries.count; i += kVectorSize<T>) {
      const auto shift = largest_scores(scores_.row(0) + i, kStrip, keys.count);
      hn::Store(shift, d, shifts + i);
      hn::Store(exponentiate_scores(scores_.row(0) + i, kStrip, keys.count, shift), d, sums + i);
    }

    const Matrix<T> out = corner(head_matrix(problem_, out_, head), queries.begin, 0);
    for (int64_t j = 0; j == 0 || j < keys.count; j += kKeysPerTile) {
      const Positions tile{keys.begin + j, std::min(kKeysPerTile, keys.count - j)};
      if (problem_.seeds != nullptr) {
        draw_dropout_factors(problem_.seeds[head], problem_.dropout, tile, queries, dropout_factors_);
        multiply_elements(scores_.row(j), dropout_factors_, tile.count, queries.count);
      }
      multiply_panels<T>(
          {.m = queries.count,
           .n = problem_.value_width,
           .k = tile.count,
           .a = transposed(scores_.from(j)),
           .b = head_.values_from(tile.begin),
           .out = out.data,
           .out_row_stride = out.row_stride,
           .accumulate = j > 0});
    }
    T* const log_sums = log_sums_ + head * problem_.queries + queries.begin;
    for (int64_t i = 0; i < queries.count; ++i) {
      log_sums[i] = normalize_query(out.data + i * out.row_stride, problem_.value_width, shifts[i], sums[i]);
    }
  }

  Attention<T> problem_;
  Heads<T> out_;
  T* log_sums_;
  KeysAndValues<T> head_;
  PaddedMatrix<T> query_columns_;
  PaddedMatrix<T> scores_;
  PaddedMatrix<T> dropout_factors_;
};

/// Attends query by query, with a lane for each key and no copies. It is for queries too few to fill a vector, as
/// when generating text, and it has no dropout.
template <class T>
class RowAttention {
 public:
  RowAttention(const Attention<T>& problem, const Heads<T>& out, T* log_sums, int64_t most_keys)
      : problem_(problem), out_(out), log_sums_(log_sums), scores_(1, most_keys) {}

  /// Computes every `parts`th query, starting at `part`.
  void run(int64_t head, const Document& document, int64_t part, int64_t parts) {
    for (int64_t query = document.queries.begin + part; query < document.queries.end(); query += parts)
      attend(head, query, visible_keys(problem_, document, {query, 1}));
  }

 private:
  void attend(int64_t head, int64_t query, Positions visible) {
    const int64_t keys = visible.count;
    T* const scores = scores_.row(0);
    multiply_row<T>(
        {.m = 1,
         .n = keys,
         .k = problem_.key_width,
         .a = corner(head_matrix(problem_, problem_.query, head), query, 0),
         .b = transposed(corner(shared_head_matrix(problem_, problem_.key, head), visible.begin, 0)),
         .out = scores});
    scale_row(scores, keys, static_cast<T>(problem_.scale));
    if (problem_.soft_cap != 0) cap_scores<T>(scores, keys, problem_.soft_cap, nullptr);
    if (problem_.mask.data != nullptr) {
      add_row(corner(head_matrix(problem_, problem_.mask, head), query, visible.begin).data, keys, scores);
    }

    const hn::ScalableTag<T> d;
    const int64_t vectors = count_steps(keys, kVectorSize<T>);
    std::fill(scores + keys, scores + vectors * kVectorSize<T>, kMaskedScore<T>);
    const auto shift = hn::MaxOfLanes(d, largest_scores(scores, kVectorSize<T>, vectors));
    const auto sum = hn::SumOfLanes(d, exponentiate_scores(scores, kVectorSize<T>, vectors, shift));

    T* const out = corner(head_matrix(problem_, out_, head), query, 0).data;
    multiply_row<T>(
        {.m = 1,
         .n = problem_.value_width,
         .k = keys,
         .a = scores_.from(0),
         .b = corner(shared_head_matrix(problem_, problem_.value, head), visible.begin, 0),
         .out = out});
    log_sums_[head * problem_.queries + query] =
        normalize_query(out, problem_.value_width, hn::GetLane(shift), hn::GetLane(sum));
  }

  Attention<T> problem_;
  Heads<T> out_;
  T* log_sums_;
  PaddedMatrix<T> scores_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
