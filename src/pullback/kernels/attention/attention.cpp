// Shares the tasks of attention among threads, and picks the kernels of the best instruction set.
#include "pullback/kernels/attention/attention.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/attention/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <optional>

#include "pullback/base/parallel.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/attention/backward-inl.h"
#include "pullback/kernels/attention/forward-inl.h"
#include "pullback/kernels/attention/schedule.h"
#include "pullback/kernels/gemm/tasks.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Up to this many queries, handling them one by one is quicker than copying the keys and values.
constexpr int64_t kMostRowQueries = 3;

template <class T>
int64_t attention_threads(const Attention<T>& p) {
  constexpr double kWorkPerThread = 1 << 17;
  const double work = static_cast<double>(p.batch * p.heads) * std::max(p.queries, kMostRowQueries) * p.keys *
                      (p.key_width + p.value_width);
  return static_cast<int64_t>(std::clamp<double>(work / kWorkPerThread, 1, available_threads()));
}

/// Runs a schedule with a kernel for each thread. While tasks are plentiful, a thread claims its next one early, so
/// that the kernel can fetch that task's operands.
template <class MakeKernel>
void run_schedule(const AttentionSchedule& schedule, int64_t heads, int64_t threads, const MakeKernel& make_kernel) {
  for (const AttentionSchedule::Round& jobs : schedule.rounds) {
    const int64_t count = std::ssize(jobs) * heads;
    if (count == 0) continue;
    share_tasks(count, threads, [&](TaskClaims& claims) {
      auto kernel = make_kernel();
      for (std::optional<int64_t> task = claims.next(); task;) {
        const bool claims_early = *task + 2 * (threads - 1) < count - 1;
        const std::optional<int64_t> next = claims_early ? claims.next() : std::nullopt;
        const AttentionSchedule::Job& job = jobs[*task / heads];
        const int64_t head = *task % heads;
        for (size_t i = 0; i + 1 < job.size(); ++i) kernel.run(head, job[i], {head, &job[i + 1]});
        kernel.run(head, job.back(), next ? HeadPatch{*next % heads, jobs[*next / heads].data()} : HeadPatch{});
        task = claims_early ? next : claims.next();
      }
    });
  }
}

template <class T>
void attend_by_tiles(const Attention<T>& problem, const Documents& documents, const Heads<T>& out, T* log_sums) {
  const int64_t threads = attention_threads(problem);
  const AttentionSchedule schedule = forward_schedule(problem, documents, threads);
  run_schedule(schedule, problem.batch * problem.heads, threads, [&] {
    return TileAttention<T>(problem, out, log_sums, schedule.side);
  });
}

/// A task is as many heads of a group as leave a task for each thread.
template <class T>
void attend_by_rows(const Attention<T>& problem, const Documents& documents, const Heads<T>& out, T* log_sums) {
  const int64_t heads = problem.batch * problem.heads;
  const int64_t threads = attention_threads(problem);
  int64_t together = problem.group;
  while (together > 1 && (problem.group % together != 0 || heads / together < threads)) --together;
  share_tasks(heads / together, threads, [&](TaskClaims& tasks) {
    RowAttention<T> kernel(problem, out, log_sums, documents.most_keys(), together);
    while (const auto task = tasks.next()) {
      for (int64_t i = 0; i < documents.count(); ++i) kernel.run(*task * together, documents[i]);
    }
  });
}

template <class T>
void attend(const Attention<T>& problem, const Heads<T>& out, T* log_sums) {
  const Documents documents(problem);
  if (problem.queries > kMostRowQueries || problem.seeds != nullptr) {
    attend_by_tiles(problem, documents, out, log_sums);
  } else {
    attend_by_rows(problem, documents, out, log_sums);
  }
}

/// Zeroes some rows of `matrix_of(head)` for every head, unless its data is null.
template <class MatrixOf>
void clear_rows(int64_t heads, Positions rows, int64_t width, const MatrixOf& matrix_of) {
  if (heads == 0 || matrix_of(0).data == nullptr) return;
  parallel_for(heads * rows.count, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      std::fill_n(corner(matrix_of(i / rows.count), rows.begin + i % rows.count, 0).data, width, 0);
  });
}

/// Zeroes the gradients of which the patches might leave a part unwritten.
template <class T>
void clear_unreached(const Attention<T>& p, const Documents& documents, const SharedBackward<T>& shared) {
  const int64_t heads = p.batch * p.heads;
  if (p.causal || p.documents != nullptr)
    clear_rows(heads, {0, p.queries}, p.keys, [&](int64_t head) { return head_matrix(p, shared.mask_grad, head); });
  for (int64_t i = 0; i < documents.count(); ++i) {
    const auto [queries, keys] = documents[i];
    if (keys.count == 0 || seeing_queries(p, queries, keys) != queries)
      clear_rows(heads, queries, p.key_width, [&](int64_t head) { return head_matrix(p, shared.query_grad, head); });
    if (queries.count == 0 || visible_keys(p, documents[i], queries) != keys) {
      clear_rows(heads, keys, p.key_width, [&](int64_t head) { return shared.key_grad.term(head); });
      clear_rows(heads, keys, p.value_width, [&](int64_t head) { return shared.value_grad.term(head); });
    }
  }
}

template <class T>
void attend_backward(const Attention<T>& p, const AttentionGrads<T>& out, const Heads<const T>& grad,
                     const Heads<const T>& result, const T* log_sums) {
  const Documents documents(p);
  const int64_t heads = p.batch * p.heads, threads = attention_threads(p);
  const SharedBackward<T> shared(p, out, grad, result, log_sums);
  clear_unreached(p, documents, shared);
  const AttentionSchedule schedule = backward_schedule(p, documents, threads);
  run_schedule(schedule, heads, threads, [&] { return AttentionBackward<T>(p, shared, schedule.side); });
  if (p.group == 1) return;
  const int64_t tiles = count_steps(p.keys, kScoreTileSide),
                tile_work = kScoreTileSide * p.group * (p.key_width + p.value_width);
  parallel_for(heads / p.group * tiles, grain_for(tile_work), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Positions keys = clipped({0, p.keys}, i % tiles * kScoreTileSide, (i % tiles + 1) * kScoreTileSide);
      shared.key_grad.add_up(i / tiles * p.group, keys);
      shared.value_grad.add_up(i / tiles * p.group, keys);
    }
  });
}

void draw_head_mask(int64_t queries, int64_t keys, int64_t seed, double dropout, bool* kept) {
  PaddedMatrix<float> factors(keys, kScoreTileSide);
  for (int64_t first = 0; first < queries; first += kScoreTileSide) {
    const Positions block = clipped({0, queries}, first, first + kScoreTileSide);
    draw_dropout_factors(seed, dropout, {0, keys}, block, factors);
    for (int64_t i = 0; i < block.count; ++i) {
      for (int64_t j = 0; j < keys; ++j) kept[(first + i) * keys + j] = factors.row(j)[i] != 0;
    }
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void attention(const Attention<T>& problem, const Heads<T>& out, T* log_sums) {
  PULLBACK_DISPATCH(attend<T>)(problem, out, log_sums);
}

template <class T>
void attention_backward(const Attention<T>& problem, const AttentionGrads<T>& out, const Heads<const T>& grad,
                        const Heads<const T>& result, const T* log_sums) {
  PULLBACK_DISPATCH(attend_backward<T>)(problem, out, grad, result, log_sums);
}

void attention_dropout_mask(int64_t heads, int64_t queries, int64_t keys, const int64_t* seeds, double dropout,
                            bool* kept) {
  const auto kernel = PULLBACK_DISPATCH(draw_head_mask);
  parallel_for(heads, grain_for(4 * queries * keys), [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head)
      kernel(queries, keys, seeds[head], dropout, kept + head * queries * keys);
  });
}

template void attention(const Attention<float>&, const Heads<float>&, float*);
template void attention(const Attention<double>&, const Heads<double>&, double*);
template void attention_backward(const Attention<float>&, const AttentionGrads<float>&, const Heads<const float>&,
                                 const Heads<const float>&, const float*);
template void attention_backward(const Attention<double>&, const AttentionGrads<double>&, const Heads<const double>&,
                                 const Heads<const double>&, const double*);

}  // namespace pullback::kernels
#endif
