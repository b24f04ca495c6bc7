// Hands out tasks as threads become free, so that a slow or shared core does not hold up the others.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "pullback/base/thread_team.h"

namespace pullback::kernels {

/// The tasks that one thread claims. Its first task has the thread's own number, so that data stays with its core when
/// each thread has just one.
class TaskClaims {
 public:
  TaskClaims(int thread, int threads, int64_t count, std::atomic<int64_t>& claimed)
      : thread_(thread), threads_(threads), count_(count), claimed_(claimed) {}

  std::optional<int64_t> next() {
    if (!task_) {
      task_ = thread_;
    } else if (count_ <= threads_ || Rehearsal::current() != nullptr) {
      // A rehearsal runs the threads' parts one after another, and the first would claim all the tasks.
      *task_ += threads_;
    } else {
      task_ = threads_ + claimed_.fetch_add(1, std::memory_order_relaxed);
    }
    return *task_ < count_ ? task_ : std::nullopt;
  }

 private:
  int thread_;
  int threads_;
  int64_t count_;
  std::atomic<int64_t>& claimed_;
  std::optional<int64_t> task_;
};

/// Runs `body(claims)` on each of at most `threads` threads, whose claims cover [0, count) once between them.
template <class Body>
void share_tasks(int64_t count, int64_t threads, const Body& body) {
  std::atomic<int64_t> claimed = 0;
  parallel_region(static_cast<int>(std::min(threads, count)), [&](int thread, int team) {
    TaskClaims claims(thread, team, count, claimed);
    body(claims);
  });
}

}  // namespace pullback::kernels
