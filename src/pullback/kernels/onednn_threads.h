// Tells oneDNN how many threads to use.
#pragma once

#include <omp.h>

namespace pullback::kernels {

/// oneDNN asks OpenMP how many threads to use, both when it makes a primitive and when it runs one.
class OpenMpThreadsGuard {
 public:
  explicit OpenMpThreadsGuard(int threads) { omp_set_num_threads(threads); }
  OpenMpThreadsGuard(const OpenMpThreadsGuard&) = delete;
  OpenMpThreadsGuard& operator=(const OpenMpThreadsGuard&) = delete;
  ~OpenMpThreadsGuard() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

}  // namespace pullback::kernels
