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
#include "pullback/kernels/attention/one_query-inl.h"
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
/// when generating text, and it has no dropout. It takes several heads of a group at once, so that it reads their keys
/// and values from memory once.
template <class T>
class RowAttention {
 public:
  /// `heads` divides the size of a group.
  RowAttention(const Attention<T>& problem, const Heads<T>& out, T* log_sums, int64_t most_keys, int64_t heads)
      : problem_(problem), out_(out), log_sums_(log_sums), heads_(heads), scores_(heads, most_keys), sums_(heads) {}

  void run(int64_t first_head, const Document& document) {
    for (int64_t query = document.queries.begin; query < document.queries.end(); ++query) {
      const Positions keys = visible_keys(problem_, document, {query, 1});
      score(first_head, query, keys);
      for (int64_t i = 0; i < heads_; ++i) sums_[i] = exponentiate(first_head + i, query, keys, scores_.row(i));
      mix(first_head, query, keys);
    }
  }

 private:
  /// So many values stay in the first-level cache while each head reads them.
  static constexpr int64_t kTile = 16;
  /// The heads share the prefetching of the rows this far ahead, so that it overlaps with their arithmetic.
  static constexpr int64_t kAhead = 16;

  void score(int64_t first_head, int64_t query, Positions keys) {
    const Attention<T>& p = problem_;
    const Matrix<const T> rows = corner(shared_head_matrix(p, p.key, first_head), keys.begin, 0);
    const T* const first_query = corner(head_matrix(p, p.query, first_head), query, 0).data;
    for (int64_t j = 0; j < keys.count; j += kVectorSize<T>) {
      for (int64_t i = 0; i < heads_; ++i) {
        prefetch_rows(rows, j + kAhead + i, j + kAhead + kVectorSize<T>, heads_, p.key_width);
        const auto dots =
            dots_with_rows<kVectorSize<T>>(first_query + i * p.query.head_stride, rows, j, keys.count - 1, p.key_width);
        hn::Store(hn::Mul(dots, simd::broadcast(static_cast<T>(p.scale))), simd::Tag<T>(), scores_.row(i) + j);
      }
    }
  }

  /// Turns a head's scores into weights, and returns their sum. The log-sum-exp gets its shift for now.
  T exponentiate(int64_t head, int64_t query, Positions keys, T* scores) {
    const Attention<T>& p = problem_;
    if (p.soft_cap != 0) cap_scores<T>(scores, keys.count, p.soft_cap, nullptr);
    if (p.mask.data != nullptr)
      add_row(corner(head_matrix(p, p.mask, head), query, keys.begin).data, keys.count, scores);

    const hn::ScalableTag<T> d;
    const int64_t vectors = count_steps(keys.count, kVectorSize<T>);
    std::fill(scores + keys.count, scores + vectors * kVectorSize<T>, kMaskedScore<T>);
    const auto shift = hn::MaxOfLanes(d, largest_scores(scores, kVectorSize<T>, vectors));
    log_sums_[head * p.queries + query] = hn::GetLane(shift);
    return hn::GetLane(hn::SumOfLanes(d, exponentiate_scores(scores, kVectorSize<T>, vectors, shift)));
  }

  void mix(int64_t first_head, int64_t query, Positions keys) {
    const Attention<T>& p = problem_;
    const Matrix<const T> rows = corner(shared_head_matrix(p, p.value, first_head), keys.begin, 0);
    T* const first_out = corner(head_matrix(p, out_, first_head), query, 0).data;
    for (int64_t i = 0; i < heads_; ++i) std::fill_n(first_out + i * out_.head_stride, p.value_width, T{0});
    for (int64_t j = 0; j < keys.count; j += kTile) {
      for (int64_t i = 0; i < heads_; ++i) {
        prefetch_rows(rows, j + kAhead + i, j + kAhead + kTile, heads_, p.value_width);
        add_weighted_rows(scores_.row(i) + j, corner(rows, j, 0), std::min(kTile, keys.count - j), p.value_width,
                          first_out + i * out_.head_stride);
      }
    }
    for (int64_t i = 0; i < heads_; ++i) {
      T& log_sum = log_sums_[(first_head + i) * p.queries + query];
      log_sum = normalize_query(first_out + i * out_.head_stride, p.value_width, log_sum, sums_[i]);
    }
  }

  Attention<T> problem_;
  Heads<T> out_;
  T* log_sums_;
  int64_t heads_;
  PaddedMatrix<T> scores_;
  Scratch<T> sums_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
