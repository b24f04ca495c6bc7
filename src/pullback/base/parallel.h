// Loops over the OpenMP thread pool, which oneDNN shares.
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

/// Covers [0, count) with calls of `body(begin, end)`, one for each thread that gets at least `grain` items.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count >= 2 * grain) {
    detail::split_over_threads(count, grain, body);
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

}  // namespace pullback
