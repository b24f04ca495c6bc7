// Runs a kernel's test with each instruction set and several numbers of threads.
#pragma once

#include "pullback/kernels/simd/targets.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "pullback/base/parallel.h"

namespace pullback::kernels {

/// Calls `body()` for every target that this processor supports, with 1, 2 and 3 threads.
template <class Body>
void for_each_configuration(const Body& body) {
  const int threads_before = num_threads();
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (int threads = 1; threads <= 3; ++threads) {
      SCOPED_TRACE(testing::Message() << hwy::TargetName(target) << " on " << threads << " threads");
      set_num_threads(threads);
      body();
    }
  }
  hwy::SetSupportedTargetsForTest(0);
  set_num_threads(threads_before);
}

}  // namespace pullback::kernels
