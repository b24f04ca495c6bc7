// The draws of a generator whose engine is the Mersenne Twister, which are PyTorch's. The random ops call these.
//
// Unlike Philox's primitives, these are no pure functions: they take the generator itself, and advance it. So they run
// at once even under `compile`, where their results are inputs of the graph.
#pragma once

#include "pullback/core/generator.h"
#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Here and below, a null generator means the default one.
bool is_twister(const Generator* generator);

// These two need a floating dtype.
Tensor twister_uniform(ShapeRef shape, TensorOptions options, double low, double high, Generator* generator);
/// PyTorch makes other numbers for a tensor that is not contiguous.
Tensor twister_normal(ShapeRef shape, TensorOptions options, double mean, double deviation, bool is_contiguous,
                      Generator* generator);
/// Uniform in [low, low + span).
Tensor twister_integers(ShapeRef shape, TensorOptions options, int64_t low, uint64_t span, Generator* generator);
/// Uniform from 0 to the largest number below which the dtype holds all.
Tensor twister_whole_range(ShapeRef shape, TensorOptions options, Generator* generator);
Tensor twister_bernoulli(ShapeRef shape, Device device, double probability, Generator* generator);
Tensor twister_permutation(SymInt count, Device device, Generator* generator);

/// Gives a generator another state for one scope.
class ScopedRandomState {
 public:
  ScopedRandomState(Generator& generator, const Generator::State& state)
      : generator_(generator), previous_(generator.state()) {
    generator.set_state(state);
  }
  ScopedRandomState(const ScopedRandomState&) = delete;
  ScopedRandomState& operator=(const ScopedRandomState&) = delete;
  ~ScopedRandomState() { generator_.set_state(previous_); }

 private:
  Generator& generator_;
  Generator::State previous_;
};

}  // namespace pullback::detail
