// The team of threads, for kernels that cut their work into tasks themselves or leave that to a library.
#pragma once

#include "pullback/base/parallel.h"

namespace pullback {

/// The threads that a kernel called here would get: one inside a parallel loop, `num_threads()` outside.
int available_threads();

/// Runs `body(part, parts)` once for each of at most `wanted` parts, and no more than there are threads. Any thread may
/// run any part, so parts must not wait for each other. Rethrows the first exception.
void parallel_region(int wanted, FunctionRef<void(int, int)> body);

/// Within its scope, a library that asks OpenMP for the number of threads, as OpenBLAS and oneDNN do, gets
/// `count`. More than one are OpenMP's own, and not the team's.
class LentThreads {
 public:
  explicit LentThreads(int count = available_threads());
  LentThreads(const LentThreads&) = delete;
  LentThreads& operator=(const LentThreads&) = delete;
  ~LentThreads();

  int count() const { return count_; }

 private:
  int count_;
  int previous_;
};

/// While it lives, this thread runs all the tasks of its parallel loops itself and times them. That predicts the time
/// on `num_threads()` cores, which the machine need not have.
class Rehearsal {
 public:
  struct Totals {
    int64_t loops = 0;
    double work = 0;     ///< The seconds that their tasks took.
    double longest = 0;  ///< The sum of the seconds of each loop's longest task.
    double shared = 0;   ///< The seconds that the loops would take, if each task went to the first free thread.
  };

  Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal();

  /// The rehearsal of this thread, or null.
  static Rehearsal* current();
  void run(int tasks, FunctionRef<void(int)> task);
  const Totals& totals() const { return totals_; }

 private:
  Rehearsal* outer_;
  Totals totals_;
};

}  // namespace pullback
