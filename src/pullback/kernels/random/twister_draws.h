// Turns a Mersenne Twister's words into numbers, so that each draw gives PyTorch's values and leaves its state.
//
// How many words a number takes, and in which order, was found by comparing with PyTorch. Those are not free choices.
#pragma once

#include <span>

#include "pullback/kernels/random/mersenne_twister.h"

namespace pullback::kernels {

/// Uniform in [low, high). A float takes one word, and a double two.
template <class Real>
void draw_uniform(MersenneTwister& twister, Real low, Real high, std::span<Real> out);

/// The ways to make normal numbers from uniform ones, all by the Box-Muller transform.
enum class NormalOrder : uint8_t {
  /// From pairs of doubles. The second of a pair may be left for the next draw.
  pairs,
  /// From blocks of 16 numbers. If the count is no multiple of that, one more block overwrites the last 16.
  blocks,
  /// The same, but before that last block, a uniform number is skipped for each element after the whole blocks.
  blocks_then_skip,
};

/// Fewer numbers than a block are always made from pairs.
template <class Real>
void draw_normal(MersenneTwister& twister, NormalOrder order, double mean, double deviation, std::span<Real> out);

/// `low` plus the remainder by `span` of one word, or of two if `is_wide`.
void draw_integers(MersenneTwister& twister, int64_t low, uint64_t span, bool is_wide, std::span<int64_t> out);

void draw_bernoulli(MersenneTwister& twister, double probability, std::span<bool> out);

void draw_permutation(MersenneTwister& twister, std::span<int64_t> out);

}  // namespace pullback::kernels
