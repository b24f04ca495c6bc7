// The autograd layer, which serves plain tensors and each `grad` or `jvp` level alike.
#pragma once

#include "pullback/core/op/op.h"
#include "pullback/core/thread_state.h"

namespace pullback::autograd {

class Function;

namespace detail {

/// Where one instance of the autograd layer sends its calls. For plain tensors, that is the rest of the dispatch chain:
/// modes, subclasses, capture and evaluation. For a `grad` or `jvp` level, it is the next level outwards.
class LayersBeneath {
 public:
  virtual Tensors call(const Call& call) const = 0;
  virtual Tensors forward(Function& function, TensorList inputs) const = 0;

  /// Runs `work` without this instance deriving tangents for its ops. `work` must use tensors that `lower` has
  /// returned.
  virtual void below(FunctionRef<void()> work) const = 0;
  virtual Tensor lower(const Tensor& tensor) const = 0;

  /// Whether this is the instance for plain tensors, which is the only one that bumps version counters.
  virtual bool is_lowest() const = 0;

  /// Whether this instance records nothing. Inference mode turns off the lowest instance whatever the grad mode is, but
  /// transforms still differentiate.
  bool is_silent() const { return is_inference_mode_enabled() && is_lowest(); }

 protected:
  ~LayersBeneath() = default;
};

/// What lies beneath the instance that serves plain tensors.
const LayersBeneath& plain_layers();

/// Makes the call, and gives its results their history and tangents.
Tensors differentiate(const Call& call, const LayersBeneath& beneath);
/// The same for a custom function.
Tensors differentiate(Function& function, TensorList inputs, const LayersBeneath& beneath);

}  // namespace detail
}  // namespace pullback::autograd
