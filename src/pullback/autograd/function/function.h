// The interface between autograd and a user-defined function. To write one in C++, see custom_function.h.
//
// A `Function` is the abstract form, which the Python bindings implement too. Applying one runs its forward pass with
// autograd off, and records a single node that calls its backward pass. Modes, subclasses and the compiler still see
// the ops inside.
#pragma once

#include "pullback/autograd/node.h"
#include "pullback/base/function_ref.h"

namespace pullback::autograd {

/// The derivative rules of one call of a custom function, and what the call declared about its tensors. In every list
/// of inputs, outputs or their derivatives, an undefined tensor stands for a value that is not a tensor.
class FunctionContext : public RefCounted {
 public:
  /// Returns a gradient for each input. `saved` unpacks the saved tensors, and throws if they are freed or changed.
  virtual Tensors backward(TensorList grads, FunctionRef<Tensors()> saved, EdgeMask wanted) = 0;
  /// Returns a tangent for each output.
  virtual Tensors jvp(TensorList tangents, TensorList saved) = 0;
  /// For the bindings: the Python context object, which `grad_fn` returns and the cycle collector must see.
  virtual void* host_object() const { return nullptr; }

  // Autograd moves these out after `forward`, so that the context does not own its outputs, which would be a cycle.
  struct Declarations {
    Tensors for_backward;
    Tensors for_forward;
    Tensors dirty;  ///< Inputs that were written to. Each is also an output.
    Tensors non_differentiable;
  } declared;

  /// Whether the latest `backward` may have looked at `wanted`. If it did not, it has returned every gradient.
  std::atomic<bool> has_read_mask = true;
  bool materialize = true;  ///< Whether missing gradients and tangents arrive as zeros.
};

enum class Randomness : uint8_t { error, same, different };

/// Tensors under `vmap`. Those that are `batched` have the batch as their first axis.
struct BatchedTensors {
  Tensors tensors;
  SmallVector<bool, 8> batched;
};

/// One call of a custom function. Each transform level unwraps the inputs and passes the call on, so `forward` runs
/// once, on plain tensors. Each level that differentiates then asks for a `context` over its own wrappers of the inputs
/// and outputs.
class Function {
 public:
  virtual ~Function() = default;

  virtual std::string name() const = 0;
  virtual Tensors forward(TensorList inputs) = 0;
  virtual Ref<FunctionContext> context(TensorList inputs, TensorList outputs) = 0;

  /// The function's own batching rule. If it returns nothing, `forward` and the derivative rules run under `vmap`.
  virtual std::optional<BatchedTensors> vmap(const BatchedTensors& /*inputs*/, int64_t /*size*/,
                                             Randomness /*randomness*/) {
    return std::nullopt;
  }
};

Tensors apply(Function& function, TensorList inputs);

/// What a custom function saved. The node must have a `context`.
Tensors saved_tensors(Node& node);

}  // namespace pullback::autograd
