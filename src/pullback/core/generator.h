// The state behind random numbers.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "pullback/base/function_ref.h"

namespace pullback {

namespace kernels {
struct MersenneTwister;
}  // namespace kernels

enum class RandomEngine : uint8_t {
  philox,            ///< Computes the elements of a draw independently, on all threads.
  mersenne_twister,  ///< Gives PyTorch's numbers for a seed, one after the other.
};

/// A stream of random numbers. It is safe to draw from it on several threads.
class Generator {
 public:
  /// For Philox, a seed and the number of draws made with it. Each random op is one draw, whatever its size.
  struct State {
    uint64_t seed;
    uint64_t offset;
    std::shared_ptr<const kernels::MersenneTwister> twister;  ///< Null for Philox.
  };

  /// Has the engine of the default generator.
  explicit Generator(uint64_t seed = 0);
  Generator(uint64_t seed, RandomEngine engine);

  /// Starts the stream of this seed, with the engine of the default generator.
  void manual_seed(uint64_t seed);
  void manual_seed(uint64_t seed, RandomEngine engine);
  RandomEngine engine() const { return engine_; }

  State state() const;
  /// Continues from that state, with its engine.
  void set_state(const State& state);

  /// Returns a Philox state for one draw, which no other draw gets. A Mersenne Twister draws the seed of that state.
  State next();
  /// Lends the Mersenne Twister to `draw`, while other threads wait. It must be this generator's engine.
  void draw_from_twister(FunctionRef<void(kernels::MersenneTwister&)> draw);

 private:
  std::atomic<RandomEngine> engine_ = RandomEngine::philox;
  std::atomic<uint64_t> seed_ = 0;
  std::atomic<uint64_t> offset_ = 0;
  mutable std::mutex twister_mutex_;
  std::shared_ptr<kernels::MersenneTwister> twister_;
};

/// Serves every random op that is given no generator. Until it is seeded, it differs from run to run. Its engine starts
/// as the one that the environment variable PULLBACK_RANDOM names: `philox`, the default, or `pytorch`.
Generator& default_generator();

inline void manual_seed(uint64_t seed) { default_generator().manual_seed(seed); }

/// Restarts the default generator from its seed with this engine, unless it has that engine already. Other generators
/// follow when they are made or seeded.
void set_random_engine(RandomEngine engine);

}  // namespace pullback
