// The thread pool, for kernels that share out their work themselves or leave that to oneDNN.
#pragma once

#include "pullback/base/parallel.h"

namespace pullback {

/// The threads that a kernel called here would get: one inside a parallel loop, `num_threads()` outside.
int available_threads();

/// Runs `body(thread, threads)` on each of at most `wanted` threads, and rethrows the first exception.
void parallel_region(int wanted, FunctionRef<void(int, int)> body);

/// Waits for the other threads of the enclosing `parallel_region`, whose body must not throw. Call it only when the
/// region has more than one thread.
void parallel_barrier();

/// Within its scope, a library that asks OpenMP for the number of threads, as oneDNN does, gets `available_threads()`.
class LentThreads {
 public:
  LentThreads();
  LentThreads(const LentThreads&) = delete;
  LentThreads& operator=(const LentThreads&) = delete;
  ~LentThreads();

  int count() const { return count_; }

 private:
  int count_ = available_threads();
  int previous_;
};

}  // namespace pullback
