// The autograd layer, which serves plain tensors and each `grad` or `jvp` level alike.
#pragma once

#include "pullback/core/op.h"
#include "pullback/core/thread_state.h"

namespace pullback::autograd {

class Function;

namespace detail {

/// What lies beneath one instance of the layer.
class Floor {
 public:
  virtual Tensors call(const Call& call) const = 0;
  virtual Tensors forward(Function& function, TensorList inputs) const = 0;

  /// Runs `work`, whose ops this instance gives no tangents, on tensors that `lower` has returned.
  virtual void below(FunctionRef<void()> work) const = 0;
  virtual Tensor lower(const Tensor& tensor) const = 0;

  /// Whether this is the lowest instance, which alone counts writes.
  virtual bool is_ground() const = 0;

  /// Inference mode silences the lowest instance whatever the grad mode. Transforms differentiate regardless.
  bool is_silent() const { return is_inference_mode_enabled() && is_ground(); }

 protected:
  ~Floor() = default;
};

/// The floor of plain tensors.
const Floor& ground();

/// Makes the call, and gives its results their history and tangents.
Tensors differentiate(const Call& call, const Floor& floor);
/// The same for a custom function.
Tensors differentiate(Function& function, TensorList inputs, const Floor& floor);

}  // namespace detail
}  // namespace pullback::autograd
