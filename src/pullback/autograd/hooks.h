// Callbacks that see, and may replace, gradients during a backward pass. They run in the order of their registration.
// A replacement must have the shape, dtype, device and layout of what it replaces.
#pragma once

#include "pullback/autograd/node.h"

namespace pullback::autograd {

class HookHandle {
 public:
  explicit HookHandle(std::weak_ptr<Hook> hook) : hook_(std::move(hook)) {}
  void remove() const;

 private:
  std::weak_ptr<Hook> hook_;
};

/// The hook sees the summed gradient of the tensor's present value. It returns a replacement, or an undefined tensor to
/// keep the gradient.
HookHandle register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook);

/// The hook is called with the leaf once its `grad` has been updated.
HookHandle register_post_accumulate_hook(const Tensor& leaf, std::function<void(const Tensor&)> hook);

/// Registers a hook for any `Hook::Moment` on a node. A hook at `Moment::gradient` is also called when its output got
/// no gradient.
HookHandle register_hook(Node& node, Hook hook);

namespace detail {

/// Registers the hook on the node that receives the tensor's gradient. Throws unless the tensor requires grad and, for
/// `Moment::accumulated`, is a leaf.
HookHandle register_tensor_hook(const Tensor& tensor, Hook hook);

void run_gradient_hooks(const Node& node, Tensors& grads);
void run_node_hooks(const Node& node, Hook::Moment moment, Tensors& values, TensorList received = {});
void run_accumulation_hooks(const Node& node, const Tensor& leaf);

}  // namespace detail
}  // namespace pullback::autograd
