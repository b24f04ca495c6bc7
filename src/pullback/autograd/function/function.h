// The interface between autograd and a user-defined function. To write one in C++, see custom_function.h.
//
// A `Function` is the abstract form, which the Python bindings implement too. Applying one runs its forward pass with
// autograd off, and records a single node that calls its backward pass. Modes, subclasses and the compiler still see
// the ops inside.
#pragma once

#include "pullback/autograd/node.h"
#include "pullback/base/function_ref.h"

namespace pullback::autograd {

/// The derivative rules of one application, and what it declared about its tensors. In every list of inputs, outputs or
/// their derivatives, an undefined tensor holds the place of a value that is no tensor.
class FunctionContext : public RefCounted {
 public:
  /// Returns a gradient for each input. `saved` unpacks the saved tensors, and throws if they are freed or changed.
  virtual Tensors backward(TensorList grads, FunctionRef<Tensors()> saved, EdgeMask wanted) = 0;
  /// Returns a tangent for each output.
  virtual Tensors jvp(TensorList tangents, TensorList saved) = 0;
  /// For the bindings: what it holds in the host language, for the cycle collector and for `grad_fn`.
  virtual void* host_object() const { return nullptr; }

  // Autograd takes these away, so that the context owns none of its own outputs.
  struct Declarations {
    Tensors for_backward;
    Tensors for_forward;
    Tensors dirty;  ///< Inputs that were written to. Each is also an output.
    Tensors non_differentiable;
  } declared;

  /// Whether what the latest `backward` did may have depended on `wanted`. If not, it has returned every gradient.
  std::atomic<bool> has_read_mask = true;
  bool materialize = true;  ///< Whether missing gradients and tangents arrive as zeros.
};

enum class Randomness : uint8_t { error, same, different };

/// Tensors under `vmap`. Those that are `batched` have the batch as their first axis.
struct BatchedTensors {
  Tensors tensors;
  SmallVector<bool, 8> batched;
};

/// One application of a function. Each transform passes it inwards with unwrapped inputs, so `forward` runs once, on
/// plain tensors, and each level of differentiation then asks for a context over its own.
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
