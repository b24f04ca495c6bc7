// The backward pass of attention for one patch of one head.
#if defined(PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_BACKWARD_INL_H_
#endif

#include <algorithm>
#include <optional>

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

/// What the tasks of a backward pass share.
template <class T>
struct SharedBackward {
  SharedBackward(const Attention<T>& p, const AttentionGrads<T>& out, const Heads<const T>& grad,
                 const Heads<const T>& result, const T* log_sums)
      : grad(grad),
        result(result),
        log_sums(log_sums),
        query_grad(out.query),
        key_grad(p, out.key, p.key_width),
        value_grad(p, out.value, p.value_width),
        mask_grad(out.mask),
        shifts(p.batch * p.heads * p.queries),
        factors(p.batch * p.heads * p.queries),
        mean_grads(p.batch * p.heads * p.queries) {}

  Heads<const T> grad;
  Heads<const T> result;
  const T* log_sums;

  Heads<T> query_grad;
  GroupedGradient<T> key_grad;
  GroupedGradient<T> value_grad;
  Heads<T> mask_grad;

  // The first patch that a query meets leaves these for the others.
  Scratch<T> shifts;      ///< Only after coarse log-sum-exps: a weight is exp(score - shift) times the factor.
  Scratch<T> factors;     ///< Every result is linear in a weight times the incoming gradient, so they scale that.
  Scratch<T> mean_grads;  ///< The weighted mean of a query's weight gradients, which is its grad times its result.
};

/// Recomputes the weights tile by tile from the log-sum-exps, and adds each tile's share to the gradients. Patches must
/// come in the order of `backward_schedule`.
template <class T>
class AttentionBackward {
 public:
  AttentionBackward(const Attention<T>& problem, const SharedBackward<T>& shared, int64_t most_keys)
      : problem_(problem),
        shared_(shared),
        tiles_(problem, most_keys),
        key_grads_(most_keys, problem.key_width),
        value_grads_(most_keys, problem.value_width) {}

  /// `next` is what this thread will run afterwards.
  void run(int64_t head, const Patch& patch, HeadPatch next) {
    const Attention<T>& p = problem_;
    const Positions keys = patch.keys, queries = patch.queries;
    head_ = head;
    patch_ = patch;
    masks_ = {p, head};
    tiles_.load(p, head, keys);
    const bool is_first = seeing_queries(p, patch.document->queries, keys).begin >= queries.begin;
    resume(key_grads_, shared_.key_grad.term(head), keys, p.key_width, is_first);
    resume(value_grads_, shared_.value_grad.term(head), keys, p.value_width, is_first);
    for (int64_t i = queries.begin; i < queries.end(); i += kScoreTileSide) {
      if (i + kLastPositions < queries.end()) {
        products_.forget();
        expect_queries(head, clipped(queries, i + kScoreTileSide, i + 2 * kScoreTileSide));
      } else if (i == queries.begin || i + kLastPositions - kScoreTileSide < queries.end()) {
        expect_end(clipped(queries, i + kScoreTileSide, queries.end()), next);
      }
      run_block(clipped(queries, i, i + kScoreTileSide));
    }
    key_grads_.store(shared_.key_grad.term(head), keys, p.key_width);
    value_grads_.store(shared_.value_grad.term(head), keys, p.value_width);
  }

 private:
  void expect_queries(int64_t head, Positions queries) {
    const Attention<T>& p = problem_;
    products_.expect(head_matrix(p, p.query, head), queries, p.key_width);
    products_.expect(head_matrix(p, shared_.grad, head), queries, p.value_width);
    products_.expect(head_matrix(p, shared_.result, head), queries, p.value_width);
    products_.expect(head_matrix(p, shared_.query_grad, head), queries, p.key_width);
  }

  void expect_end(Positions last_queries, HeadPatch next) {
    const Attention<T>& p = problem_;
    if (!is_worth_prefetching(p)) return;
    products_.forget();
    expect_queries(head_, last_queries);
    products_.expect(shared_.key_grad.term(head_), patch_.keys, p.key_width);
    products_.expect(shared_.value_grad.term(head_), patch_.keys, p.value_width);
    if (next.patch == nullptr) return;
    products_.expect(shared_head_matrix(p, p.key, next.head), next.patch->keys, p.key_width);
    products_.expect(shared_head_matrix(p, p.value, next.head), next.patch->keys, p.value_width);
    expect_queries(next.head, clipped(next.patch->queries, 0, next.patch->queries.begin + kScoreTileSide));
  }

  /// Starts the sums of some rows of a gradient, or takes them up where an earlier patch has left them.
  static HWY_INLINE void resume(PaddedMatrix<T>& sums, Matrix<T> gradient, Positions rows, int64_t width,
                                bool is_first) {
    if (gradient.data == nullptr) return;
    if (is_first) {
      sums.clear(rows.count);
    } else {
      sums.load({gradient.data, gradient.row_stride, 1}, rows, width);
    }
  }

  void run_block(Positions block) {
    const Attention<T>& p = problem_;
    const Positions keys = patch_.keys, visible = visible_keys(p, *patch_.document, block);
    if (overlap(keys, visible).count == 0) return;
    const bool is_first = visible.end() <= keys.end(), is_last = visible.begin >= keys.begin;
    const Matrix<T> query_grad = head_matrix(p, shared_.query_grad, head_);
    load_block(block, is_first);
    resume(query_grads_, query_grad, block, p.key_width, is_first);

    if (shared_.mask_grad.data != nullptr) {
      const Matrix<T> rows = head_matrix(p, shared_.mask_grad, head_);
      for (int64_t i = block.begin; i < block.end(); ++i)
        std::fill_n(corner(rows, i, keys.begin).data, keys.count, T{0});
    }

    const std::optional<BlockNorms> norms = norms_if_needed(block);
    for (int64_t j = keys.begin + pad_to(keys.count, kScoreTileSide) - kScoreTileSide; j >= keys.begin;
         j -= kScoreTileSide) {
      T bound = 0;
      bool may_skip = false;
      if (norms) {
        const auto tile = tiles_.norms_of_tile(j);
        bound = score_bound(norms->queries, tile.keys);
        // A weight or a gradient of 0 still passes on a factor that is not finite.
        may_skip = std::isfinite(bound + score_bound(norms->grads, tile.values) + norms->mean_grads);
      }
      for_each_piece(
          p, *patch_.document, clipped(keys, j, j + kScoreTileSide), block,
          [&](const Piece& cell) HWY_ATTR {
            const int64_t first = cell.queries.begin - block.begin;
            return may_skip && (has_no_grad_[first / kCellSide] || masks_.erase(cell, bound, shifts_ + first));
          },
          [&](const Piece& piece) HWY_ATTR { run_piece(piece, piece.queries.begin - block.begin); });
    }
    query_grads_.store(query_grad, block, p.key_width, static_cast<T>(is_last ? p.scale : 1));
  }

  struct BlockNorms {
    T queries;
    T grads;
    T mean_grads;
  };

  /// They are needed only if there may be cells to skip.
  std::optional<BlockNorms> norms_if_needed(Positions block) const {
    const bool* const end = has_no_grad_ + count_steps(block.count, kCellSide);
    if (!masks_.exist() && std::find(has_no_grad_, end, true) == end) return std::nullopt;
    const T kept_factor = static_cast<T>(problem_.dropout < 1 ? 1 / (1 - problem_.dropout) : 1);
    return BlockNorms{queries_.norm(0, block.count), grads_.norm(0, block.count) * kept_factor,
                      simd::sum<T>(kScoreTileSide, [&](auto at) HWY_ATTR { return hn::Abs(at.load(mean_grads_)); })};
  }

  void load_block(Positions block, bool is_first) {
    const Attention<T>& p = problem_;
    queries_.load(head_matrix(p, p.query, head_), block, p.key_width, static_cast<T>(p.scale));
    queries_.transpose_to(query_columns_, block.count);
    grads_.load(head_matrix(p, shared_.grad, head_), block, p.value_width);

    const int64_t offset = head_ * p.queries + block.begin;
    const T* const log_sums = shared_.log_sums + offset;
    std::fill_n(shifts_, kScoreTileSide, T{0});
    if (std::none_of(log_sums, log_sums + block.count, [](T each) { return is_too_coarse(each); })) {
      // A query that sees no key has only masked scores, which a finite shift leaves masked.
      const T least = p.blind_gets_nan ? kMaskedScore<T> : std::numeric_limits<T>::lowest();
      for (int64_t i = 0; i < block.count; ++i) shifts_[i] = std::max(log_sums[i], least);
    } else {
      T *const shifts = &shared_.shifts[offset], *const factors = &shared_.factors[offset];
      if (is_first) normalize_again(block, shifts, factors);
      std::copy_n(shifts, block.count, shifts_);
      for (int64_t i = 0; i < block.count; ++i) scale_row(grads_.row(i), p.value_width, factors[i], grads_.row(i));
    }
    T* const means = &shared_.mean_grads[offset];
    if (is_first) find_mean_grads(block, means);
    std::fill(std::copy_n(means, block.count, mean_grads_), mean_grads_ + kScoreTileSide, T{0});
    grads_.transpose_to(grad_columns_, block.count);

    for (int64_t i = 0; i < block.count; i += kCellSide) {
      const int64_t end = std::min(i + kCellSide, block.count);
      has_no_grad_[i / kCellSide] =
          are_zeros(grads_.row(i), grads_.row(end)) &&
          std::all_of(shifts_ + i, shifts_ + end, [](T each) { return std::isfinite(each); });
    }
  }

  static bool are_zeros(const T* begin, const T* end) {
    const hn::ScalableTag<T> d;
    while (begin != end && hn::AllTrue(d, hn::Eq(hn::Load(d, begin), hn::Zero(d)))) begin += kVectorSize<T>;
    return begin == end;
  }

  /// For log-sum-exps that are too coarse to be the shifts: computes the softmax's shifts and sums again.
  void normalize_again(Positions block, T* shifts, T* factors) {
    const Attention<T>& p = problem_;
    T largest[kScoreTileSide], sums[kScoreTileSide] = {};
    std::fill_n(largest, kScoreTileSide, std::numeric_limits<T>::lowest());
    const Positions keys = visible_keys(p, *patch_.document, block);
    for (int64_t j = keys.begin; j < keys.end(); j += kScoreTileSide) {
      const Piece piece{clipped(keys, j, j + kScoreTileSide), block};
      compute_scores(p, masks_, piece, corner(shared_head_matrix(p, p.key, head_), j, 0), query_columns_.from(0),
                     products_, weights_);
      for (int64_t i = 0; i < block.count; i += kVectorSize<T>)
        extend_softmax(weights_.row(0) + i, piece.keys.count, largest + i, sums + i);
    }
    std::copy_n(largest, block.count, shifts);
    for (int64_t i = 0; i < block.count; ++i) factors[i] = normalizer(p, sums[i]);
  }

  void find_mean_grads(Positions block, T* means) {
    const Matrix<const T> results = corner(head_matrix(problem_, shared_.result, head_), block.begin, 0);
    for (int64_t i = 0; i < block.count; ++i) {
      const T *const grad = grads_.row(i), *const result = corner(results, i, 0).data;
      means[i] =
          simd::sum<T>(problem_.value_width, [=](auto at) HWY_ATTR { return hn::Mul(at.load(grad), at.load(result)); });
    }
  }

  /// `first` is the place of the piece's first query in the block.
  void run_piece(const Piece& piece, int64_t first) {
    const Attention<T>& p = problem_;
    const Positions keys = piece.keys, queries = piece.queries;
    const int64_t lanes = pad_to(queries.count, kVectorSize<T>), row = keys.begin - patch_.keys.begin;
    const Matrix<const T> key_rows = tiles_.keys_from(keys.begin);
    compute_scores(p, masks_, piece, key_rows, query_columns_.from(0, first), products_, weights_, &cap_slopes_);
    products_.multiply(
        {.m = keys.count,
         .n = lanes,
         .k = p.value_width,
         .a = tiles_.values_from(keys.begin),
         .b = grad_columns_.from(0, first),
         .out = score_grads_.row(0),
         .out_row_stride = kScoreTileSide});
    if (p.seeds != nullptr) {
      draw_dropout_factors(p.seeds[head_], p.dropout, keys, queries, dropout_factors_);
      differentiate_softmax<true>(keys.count, first, lanes);
    } else {
      differentiate_softmax<false>(keys.count, first, lanes);
    }
    if (masks_.hidden.data != nullptr) fill_hidden(masks_.hidden, piece, T{0}, score_grads_.row(0));
    if (shared_.mask_grad.data != nullptr) {
      const Matrix<T> out = corner(head_matrix(p, shared_.mask_grad, head_), queries.begin, keys.begin);
      copy_matrix(transposed(score_grads_.from(0)), queries.count, keys.count, out.data, out.row_stride);
    }
    if (p.soft_cap != 0) multiply_elements(score_grads_.row(0), cap_slopes_, keys.count, lanes);

    if (shared_.query_grad.data != nullptr)
      add_product(query_grads_, first, queries.count, keys.count, transposed(score_grads_.from(0)), key_rows);
    if (shared_.key_grad.is_wanted())
      add_product(key_grads_, row, keys.count, queries.count, score_grads_.from(0), queries_.from(first));
    if (shared_.value_grad.is_wanted())
      add_product(value_grads_, row, keys.count, queries.count, weights_.from(0), grads_.from(first));
  }

  /// Turns the scores in `weights_` into weights after dropout, and their gradients in `score_grads_` into those of the
  /// scores.
  template <bool drops>
  void differentiate_softmax(int64_t keys, int64_t first, int64_t lanes) {
    const hn::ScalableTag<T> d;
    T* const weights = weights_.row(0);
    T* const grads = score_grads_.row(0);
    const T* const factors = dropout_factors_.row(0);
    for (int64_t i = 0; i < lanes; i += kVectorSize<T>) {
      const auto shift = hn::LoadU(d, shifts_ + first + i);
      const auto mean = hn::LoadU(d, mean_grads_ + first + i);
      for (int64_t at = i; at < keys * kScoreTileSide; at += kScoreTileSide) {
        const auto weight = math::exp_bounded(hn::Sub(hn::Load(d, weights + at), shift));
        const auto dropped = [&](auto v) HWY_ATTR { return drops ? hn::Mul(v, hn::Load(d, factors + at)) : v; };
        hn::Store(dropped(weight), d, weights + at);
        hn::Store(hn::Mul(weight, hn::Sub(dropped(hn::Load(d, grads + at)), mean)), d, grads + at);
      }
    }
  }

  /// Adds a b to `rows` rows of `sums`, padding included.
  void add_product(PaddedMatrix<T>& sums, int64_t first, int64_t rows, int64_t depth, Matrix<const T> a,
                   Matrix<const T> b) {
    products_.multiply(
        {.m = rows,
         .n = sums.stride(),
         .k = depth,
         .a = a,
         .b = b,
         .out = sums.row(first),
         .out_row_stride = sums.stride(),
         .accumulate = true});
  }

  Attention<T> problem_;
  const SharedBackward<T>& shared_;
  PrefetchingProducts<T> products_;

  // The patch.
  int64_t head_ = 0;
  Patch patch_ = {};
  HeadMasks<T> masks_;
  KeysAndValues<T> tiles_;
  PaddedMatrix<T> key_grads_;
  PaddedMatrix<T> value_grads_;

  // The block of queries, which are scaled.
  PaddedMatrix<T> queries_{kScoreTileSide, problem_.key_width};
  PaddedMatrix<T> query_columns_{queries_.stride(), kScoreTileSide};
  PaddedMatrix<T> query_grads_{kScoreTileSide, problem_.key_width};
  PaddedMatrix<T> grads_{kScoreTileSide, problem_.value_width};
  PaddedMatrix<T> grad_columns_{grads_.stride(), kScoreTileSide};
  T shifts_[kScoreTileSide];
  T mean_grads_[kScoreTileSide];
  bool has_no_grad_[kScoreTileSide / kCellSide];  ///< For each cell's queries: finite weights, and a gradient of zeros.

  // The tile.
  PaddedMatrix<T> weights_{kScoreTileSide, kScoreTileSide};
  PaddedMatrix<T> score_grads_{kScoreTileSide, kScoreTileSide};
  PaddedMatrix<T> cap_slopes_{problem_.soft_cap != 0 ? kScoreTileSide : 0, kScoreTileSide};
  PaddedMatrix<T> dropout_factors_{problem_.seeds != nullptr ? kScoreTileSide : 0, kScoreTileSide};
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
