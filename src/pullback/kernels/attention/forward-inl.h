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

/// Attends with some blocks of queries to one tile of keys after another, and corrects what it has summed whenever a
/// query's largest score rises.
template <class T>
class TileAttention {
 public:
  TileAttention(const Attention<T>& problem, const Heads<T>& out, T* log_sums, int64_t most_queries)
      : problem_(problem),
        out_(out),
        log_sums_(log_sums),
        query_columns_(most_queries / kScoreTileSide * query_rows_.stride(), kScoreTileSide),
        query_norms_(most_queries / kScoreTileSide),
        mixed_(most_queries, problem.value_width),
        shifts_(most_queries),
        sums_(most_queries) {}

  /// `next` is what this thread will run afterwards.
  void run(int64_t head, const Patch& patch, HeadPatch next) {
    const Attention<T>& p = problem_;
    start(head, patch.queries);
    const Positions all_keys = patch.document->keys;
    const int64_t first_tile = patch.keys.begin - (patch.keys.begin - all_keys.begin) % kScoreTileSide;
    for (int64_t j = first_tile; j < patch.keys.end(); j += kScoreTileSide) {
      const Positions tile = clipped(all_keys, j, j + kScoreTileSide);
      tile_.load(p, head, tile);
      if (j + kLastPositions < patch.keys.end()) {
        products_.forget();
        expect_keys(head, clipped(patch.keys, tile.end(), tile.end() + kScoreTileSide));
      } else if (j == first_tile || j + kLastPositions - kScoreTileSide < patch.keys.end()) {
        expect_end(head, clipped(patch.keys, tile.end(), patch.keys.end()), next);
      }
      const auto norms = masks_.exist() ? tile_.norms_of_tile(j) : typename KeysAndValues<T>::Norms{};
      for (int64_t i = 0; i < queries_.count; i += kScoreTileSide) {
        const T bound = score_bound(query_norms_[i / kScoreTileSide], norms.keys);
        // A weight of 0 still passes on a value that is not finite.
        const bool may_skip = masks_.exist() && std::isfinite(bound + norms.values);
        for_each_piece(
            p, *patch.document, tile, clipped(queries_, queries_.begin + i, queries_.begin + i + kScoreTileSide),
            [&](const Piece& cell) HWY_ATTR {
              return may_skip && masks_.erase(cell, bound, &shifts_[cell.queries.begin - queries_.begin]);
            },
            [&](const Piece& piece) HWY_ATTR { attend(head, piece); });
      }
    }
    finish(head);
  }

 private:
  void expect_keys(int64_t head, Positions keys) {
    products_.expect(shared_head_matrix(problem_, problem_.key, head), keys, problem_.key_width);
    products_.expect(shared_head_matrix(problem_, problem_.value, head), keys, problem_.value_width);
  }

  void expect_end(int64_t head, Positions last_keys, HeadPatch next) {
    const Attention<T>& p = problem_;
    if (!is_worth_prefetching(p)) return;
    products_.forget();
    expect_keys(head, last_keys);
    products_.expect(head_matrix(p, out_, head), queries_, p.value_width);
    if (next.patch == nullptr) return;
    products_.expect(head_matrix(p, p.query, next.head), next.patch->queries, p.key_width);
    expect_keys(next.head, clipped(next.patch->keys, 0, next.patch->keys.begin + kScoreTileSide));
  }

  void start(int64_t head, Positions queries) {
    const Attention<T>& p = problem_;
    queries_ = queries;
    masks_ = {p, head};
    for (int64_t i = 0; i < queries.count; i += kScoreTileSide) {
      const Positions block = clipped(queries, queries.begin + i, queries.begin + i + kScoreTileSide);
      query_rows_.load(head_matrix(p, p.query, head), block, p.key_width, static_cast<T>(p.scale));
      query_norms_[i / kScoreTileSide] = masks_.exist() ? query_rows_.norm(0, block.count) : 0;
      query_rows_.transpose_to(query_columns_, block.count, i / kScoreTileSide * query_rows_.stride());
    }
    mixed_.clear(queries.count);
    std::fill_n(shifts_.data(), pad_to(queries.count, kCellSide), std::numeric_limits<T>::lowest());
    std::fill_n(sums_.data(), pad_to(queries.count, kCellSide), T{0});
  }

  void finish(int64_t head) {
    const Attention<T>& p = problem_;
    T *const sums = sums_.data(), *const log_sums = log_sums_ + head * p.queries + queries_.begin;
    simd::for_each<T>(queries_.count, [&](auto at) HWY_ATTR {
      at.store(hn::Add(at.load(shifts_.data()), math::log(at.load(sums))), log_sums);
    });
    const Matrix<T> out = corner(head_matrix(p, out_, head), queries_.begin, 0);
    const Matrix<const T> mixed = mixed_.from(0);
    for (int64_t i = 0, count = queries_.count, width = p.value_width; i < count; ++i)
      scale_row(mixed.data + i * mixed.row_stride, width, normalizer(p, sums[i]), out.data + i * out.row_stride);
  }

  void attend(int64_t head, const Piece& piece) {
    const Attention<T>& p = problem_;
    const Positions keys = piece.keys, queries = piece.queries;
    const int64_t first = queries.begin - queries_.begin;
    compute_scores(
        p, masks_, piece, tile_.keys_from(keys.begin),
        query_columns_.from(first / kScoreTileSide * query_rows_.stride(), first % kScoreTileSide), products_, scores_);
    const hn::ScalableTag<T> d;
    for (int64_t i = 0; i < queries.count; i += kVectorSize<T>) {
      const auto decay = extend_softmax(scores_.row(0) + i, keys.count, &shifts_[first + i], &sums_[first + i]);
      if (hn::AllTrue(d, hn::Eq(decay, hn::Set(d, 1)))) continue;
      HWY_ALIGN T decays[kVectorSize<T>];
      hn::Store(decay, d, decays);
      for (int64_t lane = 0; lane < std::min(kVectorSize<T>, queries.count - i); ++lane) {
        T* const row = mixed_.row(first + i + lane);
        scale_row(row, mixed_.stride(), decays[lane], row);
      }
    }
    if (p.seeds != nullptr) {
      draw_dropout_factors(p.seeds[head], p.dropout, keys, queries, dropout_factors_);
      multiply_elements(scores_.row(0), dropout_factors_, keys.count, queries.count);
    }
    products_.multiply(
        {.m = queries.count,
         .n = mixed_.stride(),
         .k = keys.count,
         .a = transposed(scores_.from(0)),
         .b = tile_.values_from(keys.begin),
         .out = mixed_.row(first),
         .out_row_stride = mixed_.stride(),
         .accumulate = true});
  }

  Attention<T> problem_;
  Heads<T> out_;
  T* log_sums_;
  PrefetchingProducts<T> products_;

  // The patch.
  Positions queries_ = {};
  HeadMasks<T> masks_;
  PaddedMatrix<T> query_rows_{kScoreTileSide, problem_.key_width};
  PaddedMatrix<T> query_columns_;  ///< One block below another.
  Scratch<T> query_norms_;
  PaddedMatrix<T> mixed_;
  Scratch<T> shifts_;
  Scratch<T> sums_;

  // The tile.
  KeysAndValues<T> tile_{problem_, kScoreTileSide};
  PaddedMatrix<T> scores_{kScoreTileSide, kScoreTileSide};
  PaddedMatrix<T> dropout_factors_{problem_.seeds != nullptr ? kScoreTileSide : 0, kScoreTileSide};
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
    if (p.hidden.data != nullptr) {
      const uint8_t* const hidden = corner(head_matrix(p, p.hidden, head), query, keys.begin).data;
      for (int64_t j = 0; j < keys.count; ++j) scores[j] = hidden[j] != 0 ? static_cast<T>(p.filler) : scores[j];
    }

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
      T* const out = first_out + i * out_.head_stride;
      scale_row(out, p.value_width, normalizer(p, sums_[i]), out);
      log_sum += std::log(sums_[i]);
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
