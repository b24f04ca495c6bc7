// Shares the heads of attention among threads, and picks the kernels of the best instruction set.
#include "pullback/kernels/attention/attention.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/attention/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <numeric>

#include "pullback/base/thread_team.h"
#include "pullback/kernels/attention/backward-inl.h"
#include "pullback/kernels/attention/forward-inl.h"
#include "pullback/kernels/gemm/tasks.h"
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

/// `Kernel` can cut a head into at most `most_parts`. Each part reads all the keys and values, so heads are cut only
/// when they are too few to keep the threads evenly busy.
template <class Kernel, class T>
void attend_heads(const Attention<T>& problem, const Heads<T>& out, T* log_sums, int64_t most_parts) {
  const int64_t heads = problem.batch * problem.heads;
  const int64_t threads = attention_threads(problem);
  const int64_t parts = heads >= 8 * threads ? 1 : std::min(threads / std::gcd(heads, threads), most_parts);
  share_tasks(heads * parts, threads, [&](TaskClaims& tasks) {
    Kernel kernel(problem, out, log_sums);
    while (const auto task = tasks.next()) kernel.run(*task / parts, *task % parts, parts);
  });
}

template <class T>
void attend(const Attention<T>& problem, const Heads<T>& out, T* log_sums) {
  if (problem.queries > kMostRowQueries) {
    attend_heads<StripAttention<T>>(problem, out, log_sums, count_steps(problem.queries, 4 * kQueriesPerStrip<T>));
  } else {
    attend_heads<RowAttention<T>>(problem, out, log_sums, 1);
  }
}

template <class T>
void attend_backward(const Attention<T>& problem, const AttentionGrads<T>& out, const Heads<const T>& grad,
                     const Heads<const T>& result, const T* log_sums) {
  share_tasks(problem.batch * problem.heads, attention_threads(problem), [&](TaskClaims& heads) {
    AttentionBackward<T> kernel(problem, out, grad, result, log_sums);
    while (const auto head = heads.next()) kernel.run(*head);
  });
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

template void attention(const Attention<float>&, const Heads<float>&, float*);
template void attention(const Attention<double>&, const Heads<double>&, double*);
template void attention_backward(const Attention<float>&, const AttentionGrads<float>&, const Heads<const float>&,
                                 const Heads<const float>&, const float*);
template void attention_backward(const Attention<double>&, const AttentionGrads<double>&, const Heads<const double>&,
                                 const Heads<const double>&, const double*);

}  // namespace pullback::kernels
#endif
