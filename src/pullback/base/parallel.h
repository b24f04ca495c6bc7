// Loops over the team of threads.
#pragma once

#include <cstdint>

#include "pullback/base/function_ref.h"

namespace pullback {

/// The number of threads that kernels use. It starts as OMP_NUM_THREADS, or else the number of usable cores, divided
/// among a job's ranks.
int num_threads();
void set_num_threads(int count);

namespace detail {
void split_over_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);
}

/// Covers [0, count) with calls of `body(begin, end)`, of at least `grain` items each. Any thread may make any number
/// of the calls, but the ranges depend only on the arguments and on the number of threads.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count >= 2 * grain) {
    detail::split_over_threads(count, grain, body);
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

}  // namespace pullback
