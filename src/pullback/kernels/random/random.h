// Philox 4x32-10 random numbers. Element i of a draw depends on its key and on i alone, so neither the number of
// threads nor the instruction set changes which random bits it gets.
#pragma once

#include <cstdint>

#include "pullback/base/dtype.h"

namespace pullback::kernels {

/// Names one draw: `seed` is Philox's key, `offset` the upper half of its counter. Element indices fill the lower half.
struct RandomKey {
  uint64_t seed;
  uint64_t offset;
};

/// Uniform in [0, 1) for any floating dtype, with as many random bits as its significand holds.
void random_uniform(RandomKey key, DType dtype, int64_t count, void* out);

/// Standard normal, for any floating dtype.
void random_normal(RandomKey key, DType dtype, int64_t count, void* out);

/// Uniform in [low, high), which is not empty.
void random_integers(RandomKey key, int64_t low, int64_t high, DType dtype, int64_t count, void* out);

/// True with the given probability.
void random_bernoulli(RandomKey key, double probability, int64_t count, bool* out);

}  // namespace pullback::kernels
