#include "pullback/kernels/random/twister_draws.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

namespace pullback::kernels {
namespace {

constexpr size_t kBlock = 16;
constexpr double kTurn = 2 * std::numbers::pi;

/// Uniform in [0, 1), from the low bits.
template <class Real>
Real fraction(MersenneTwister& twister) {
  constexpr uint64_t kSteps = uint64_t{1} << std::numeric_limits<Real>::digits;
  const uint64_t bits = std::is_same_v<Real, float> ? twister.word() : twister.two_words();
  return static_cast<Real>(static_cast<int64_t>(bits % kSteps)) / kSteps;
}

double normal_of_pair(MersenneTwister& twister) {
  if (const std::optional<double> spare = std::exchange(twister.spare_normal, std::nullopt)) return *spare;
  const double angle = kTurn * fraction<double>(twister);
  const double radius = std::sqrt(-2 * std::log1p(-fraction<double>(twister)));
  twister.spare_normal = radius * std::sin(angle);
  return radius * std::cos(angle);
}

/// The first half of the block's fractions give the radii, and the second half the angles.
template <class Real>
void draw_normal_block(MersenneTwister& twister, Real mean, Real deviation, std::span<Real> block) {
  for (Real& each : block) each = fraction<Real>(twister);
  for (size_t i = 0; i < kBlock / 2; ++i) {
    const Real radius = std::sqrt(-2 * std::log(1 - block[i]));
    const Real angle = static_cast<Real>(kTurn) * block[i + kBlock / 2];
    block[i] = radius * std::cos(angle) * deviation + mean;
    block[i + kBlock / 2] = radius * std::sin(angle) * deviation + mean;
  }
}

}  // namespace

template <class Real>
void draw_uniform(MersenneTwister& twister, Real low, Real high, std::span<Real> out) {
  for (Real& each : out) {
    const Real value = std::fma(fraction<Real>(twister), high - low, low);
    each = value < high ? value : low;
  }
}

template <class Real>
void draw_normal(MersenneTwister& twister, NormalOrder order, double mean, double deviation, std::span<Real> out) {
  if (order == NormalOrder::pairs || out.size() < kBlock) {
    for (Real& each : out) each = static_cast<Real>(normal_of_pair(twister) * deviation + mean);
    return;
  }
  const auto fill = [&](std::span<Real> block) {
    draw_normal_block(twister, static_cast<Real>(mean), static_cast<Real>(deviation), block);
  };
  const size_t rest = out.size() % kBlock;
  for (size_t first = 0; first < out.size() - rest; first += kBlock) fill(out.subspan(first, kBlock));
  for (size_t i = 0; order == NormalOrder::blocks_then_skip && i < rest; ++i) fraction<Real>(twister);
  if (rest > 0) fill(out.last(kBlock));
}

template void draw_uniform(MersenneTwister&, float, float, std::span<float>);
template void draw_uniform(MersenneTwister&, double, double, std::span<double>);
template void draw_normal(MersenneTwister&, NormalOrder, double, double, std::span<float>);
template void draw_normal(MersenneTwister&, NormalOrder, double, double, std::span<double>);

void draw_integers(MersenneTwister& twister, int64_t low, uint64_t span, bool is_wide, std::span<int64_t> out) {
  for (int64_t& each : out) {
    const uint64_t bits = is_wide ? twister.two_words() : twister.word();
    each = static_cast<int64_t>(bits % span + static_cast<uint64_t>(low));
  }
}

void draw_bernoulli(MersenneTwister& twister, double probability, std::span<bool> out) {
  for (bool& each : out) each = fraction<double>(twister) < probability;
}

void draw_permutation(MersenneTwister& twister, std::span<int64_t> out) {
  // The remainder of one word would be noticeably uneven for more elements than this.
  constexpr size_t kMostForOneWord = std::numeric_limits<uint32_t>::max() / 20;
  std::iota(out.begin(), out.end(), 0);
  if (out.size() < kMostForOneWord) {
    for (size_t i = 0; i + 1 < out.size(); ++i) std::swap(out[i], out[i + twister.word() % (out.size() - i)]);
  } else {
    for (size_t i = 0; i < out.size(); ++i) std::swap(out[i], out[twister.two_words() % (i + 1)]);
  }
}

}  // namespace pullback::kernels
