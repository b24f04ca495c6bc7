// The state behind random numbers.
#pragma once

#include <atomic>
#include <cstdint>

namespace pullback {

/// A Philox seed and the number of draws made with it. Each random op is one draw, whatever its size.
class Generator {
 public:
  struct State {
    uint64_t seed;
    uint64_t offset;
  };

  explicit Generator(uint64_t seed = 0) : seed_(seed) {}

  void manual_seed(uint64_t seed) { set_state({seed, 0}); }
  State state() const { return {seed_, offset_}; }
  void set_state(State state) {
    seed_ = state.seed;
    offset_ = state.offset;
  }
  /// Returns the state for one draw and advances the offset, so that no other draw gets the same state.
  State next() { return {seed_, offset_++}; }

 private:
  std::atomic<uint64_t> seed_;
  std::atomic<uint64_t> offset_ = 0;
};

/// Serves every random op that is given no generator. Until it is seeded, it differs from run to run.
Generator& default_generator();

inline void manual_seed(uint64_t seed) { default_generator().manual_seed(seed); }

}  // namespace pullback
