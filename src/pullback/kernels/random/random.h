// Philox 4x32-10 random numbers. Element i of a draw depends on its key and on i alone, so neither the number of
// threads nor the instruction set changes which random bits it gets.
#pragma once

#include <cstdint>
#include <vector>

#include "pullback/base/dtype.h"

namespace pullback::kernels {

/// Names one draw: `seed` is Philox's key, `offset` the upper half of its counter. Element indices fill the lower half.
struct RandomKey {
  uint64_t seed;
  uint64_t offset;
};

/// Which elements of a draw to make: `length` from each of `starts`. They are written one after the other.
struct RandomRuns {
  /// The first `length` elements.
  RandomRuns(int64_t length) : length(length) {}

  int64_t length;
  std::vector<int64_t> starts = {0};
};

/// Uniform in [0, 1) for any floating dtype, with as many random bits as its significand holds.
void random_uniform(RandomKey key, DType dtype, const RandomRuns& runs, void* out);

/// Standard normal, for any floating dtype.
void random_normal(RandomKey key, DType dtype, const RandomRuns& runs, void* out);

/// Uniform in [low, high), which is not empty.
void random_integers(RandomKey key, int64_t low, int64_t high, DType dtype, const RandomRuns& runs, void* out);

/// True with the given probability.
void random_bernoulli(RandomKey key, double probability, const RandomRuns& runs, bool* out);

}  // namespace pullback::kernels
