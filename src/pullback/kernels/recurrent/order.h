// The order of a sweep's steps, and how its sequences are shared among threads.
#pragma once

#include <algorithm>
#include <vector>

#include "pullback/base/thread_team.h"
#include "pullback/kernels/recurrent/sweep.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// A run of the batch's sequences, which may be empty.
struct Sequences {
  int64_t begin;
  int64_t end;

  int64_t count() const { return std::max<int64_t>(end - begin, 0); }
  Sequences below(int64_t limit) const { return {begin, std::min(end, limit)}; }
  Sequences from(int64_t first) const { return {std::max(begin, first), end}; }
};

/// The first `size` sequences reach a step, and have its rows from `first_row` on.
struct SweepStep {
  int64_t first_row;
  int64_t size;
};

/// The steps in the order in which the forward pass takes them. No sequence reaches steps -1 and `count()`.
class SweepSteps {
 public:
  template <class T, class Record>
  explicit SweepSteps(const Sweep<T, Record>& p) : steps_(p.steps + 2) {
    for (int64_t t = 0; t < p.steps; ++t) {
      const int64_t size = p.batch_sizes.empty() ? p.batch : p.batch_sizes[t];
      steps_[p.backwards ? p.steps - t : t + 1] = {rows_, size};
      rows_ += size;
    }
  }

  int64_t count() const { return std::ssize(steps_) - 2; }
  int64_t rows() const { return rows_; }
  SweepStep operator[](int64_t i) const { return steps_[i + 1]; }

  /// The row of `Sweep::hiddens` that holds a sequence's state after step `i`.
  int64_t row_after(int64_t i, int64_t sequence) const {
    const SweepStep next = (*this)[i + 1];
    return (sequence < next.size ? next.first_row : rows_) + sequence;
  }

 private:
  std::vector<SweepStep> steps_;
  int64_t rows_ = 0;
};

/// A thread's share of one step's product is worth its start from this many multiply-adds on.
inline constexpr int64_t kStepWorkPerThread = 1 << 18;

/// Sequences are independent, so a thread can take some of them through all the steps and wait for nobody. It then
/// reads the whole weight at each step, which only a small weight or many sequences make up for. Returns into how many
/// such parts to cut the batch. With one part, the threads share each step instead.
template <class T, class Record>
int64_t count_batch_parts(const Sweep<T, Record>& p) {
  constexpr int64_t kCachedBytes = 512 << 10;
  const int64_t threads = available_threads(), weights = gates_of(p.cell) * p.width * p.outputs;
  const int64_t fewest_sequences = weights * static_cast<int64_t>(sizeof(T)) <= kCachedBytes ? 2 : 24;
  const int64_t parts =
      std::min({threads, p.batch / fewest_sequences, p.steps * p.batch * (weights + 4096) / kStepWorkPerThread});
  return parts >= std::clamp<int64_t>(p.batch * weights / kStepWorkPerThread, 1, threads) ? parts : 1;
}

/// Calls `body(sequences)` for each part of the batch.
template <class Body>
void for_each_batch_part(int64_t batch, int64_t parts, const Body& body) {
  if (parts == 1) return body(Sequences{0, batch});
  parallel_for(
      parts, 1, [&](int64_t begin, int64_t end) { body(Sequences{begin * batch / parts, end * batch / parts}); });
}

}  // namespace pullback::kernels
