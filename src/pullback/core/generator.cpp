#include "pullback/core/generator.h"

#include <cstdlib>
#include <random>
#include <string_view>

#include "pullback/base/error.h"
#include "pullback/kernels/random/mersenne_twister.h"

namespace pullback {
namespace {

using kernels::MersenneTwister;

uint64_t unpredictable_seed() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

RandomEngine engine_of_environment() {
  const char* variable = std::getenv("PULLBACK_RANDOM");
  const std::string_view name = variable != nullptr ? variable : "";
  if (name == "pytorch") return RandomEngine::mersenne_twister;
  check<ValueError>(name.empty() || name == "philox", "PULLBACK_RANDOM must be 'philox' or 'pytorch', got '{}'", name);
  return RandomEngine::philox;
}

}  // namespace

Generator::Generator(uint64_t seed) { manual_seed(seed); }

Generator::Generator(uint64_t seed, RandomEngine engine) { manual_seed(seed, engine); }

void Generator::manual_seed(uint64_t seed) { manual_seed(seed, default_generator().engine()); }

void Generator::manual_seed(uint64_t seed, RandomEngine engine) {
  set_state({seed, 0, engine == RandomEngine::philox ? nullptr : std::make_shared<MersenneTwister>(seed)});
}

Generator::State Generator::state() const {
  if (engine_ == RandomEngine::philox) return {seed_, offset_};
  const std::scoped_lock lock(twister_mutex_);
  return {seed_, 0, std::make_shared<MersenneTwister>(*twister_)};
}

void Generator::set_state(const State& state) {
  if (state.twister) {
    const std::scoped_lock lock(twister_mutex_);
    twister_ = std::make_shared<MersenneTwister>(*state.twister);
  }
  seed_ = state.seed;
  offset_ = state.offset;
  engine_ = state.twister ? RandomEngine::mersenne_twister : RandomEngine::philox;
}

Generator::State Generator::next() {
  if (engine_ == RandomEngine::philox) return {seed_, offset_++};
  const std::scoped_lock lock(twister_mutex_);
  return {twister_->two_words(), 0};
}

void Generator::draw_from_twister(FunctionRef<void(MersenneTwister&)> draw) {
  const std::scoped_lock lock(twister_mutex_);
  check(twister_ != nullptr, "this generator's engine is Philox, not the Mersenne Twister");
  draw(*twister_);
}

Generator& default_generator() {
  static Generator generator(unpredictable_seed(), engine_of_environment());
  return generator;
}

void set_random_engine(RandomEngine engine) {
  Generator& generator = default_generator();
  if (generator.engine() != engine) generator.manual_seed(generator.state().seed, engine);
}

}  // namespace pullback
