// Shares the heads and documents of attention among threads, and picks the kernels of the best instruction set.
#include "pullback/kernels/attention/attention.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/attention/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/attention/backward-inl.h"
#include "pullback/kernels/attention/forward-inl.h"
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

/// A task is one head of one document, or a part of its strips. Each part reads all the keys and values, so heads are
/// cut only when they are too few to keep the threads evenly busy.
template <class T>
void attend_by_strips(const Attention<T>& problem, const Documents& documents, const Heads<T>& out, T* log_sums) {
  const int64_t heads = problem.batch * problem.heads;
  const int64_t threads = attention_threads(problem);
  const int64_t most_parts = count_steps(problem.queries, 4 * kQueriesPerStrip<T>);
  const int64_t parts = heads >= 8 * threads ? 1 : std::min(threads / std::gcd(heads, threads), most_parts);
  share_tasks(documents.count() * heads * parts, threads, [&](TaskClaims& tasks) {
    StripAttention<T> kernel(problem, out, log_sums, documents.most_keys());
    while (const auto task = tasks.next())
      kernel.run(*task / parts % heads, documents[*task / parts / heads], *task % parts, parts);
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
    attend_by_strips(problem, documents, out, log_sums);
  } else {
    attend_by_rows(problem, documents, out, log_sums);
  }
}

template <class T>
void attend_backward(const Attention<T>& problem, const AttentionGrads<T>& out, const Heads<const T>& grad,
                     const Heads<const T>& result, const T* log_sums) {
  const Documents documents(problem);
  const int64_t heads = problem.batch * problem.heads;
  const BackwardResults<T> results{
      out.query, {problem, out.key, problem.key_width}, {problem, out.value, problem.value_width}};
  // The thread that finishes the last head of a group in a document adds up the group's terms.
  const int64_t tasks = documents.count() * heads;
  std::vector<std::atomic<int64_t>> finished(tasks / problem.group);
  share_tasks(tasks, attention_threads(problem), [&](TaskClaims& claims) {
    AttentionBackward<T> kernel(problem, results, grad, result, log_sums, documents.most_keys());
    while (const auto task = claims.next()) {
      const Document& document = documents[*task / heads];
      const int64_t head = *task % heads;
      kernel.run(head, document);
      if (++finished[*task / problem.group] < problem.group) continue;
      results.key.add_up(head - head % problem.group, document.keys);
      results.value.add_up(head - head % problem.group, document.keys);
    }
  });
}

void draw_head_mask(int64_t queries, int64_t keys, int64_t seed, double dropout, bool* kept) {
  PaddedMatrix<float> factors(keys, kQueriesPerBlock);
  for (int64_t first = 0; first < queries; first += kQueriesPerBlock) {
    const Positions block = clipped({0, queries}, first, first + kQueriesPerBlock);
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
