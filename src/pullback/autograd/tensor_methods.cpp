// Tensor's methods that belong to autograd.
#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/history.h"
#include "pullback/core/dispatch/layers.h"

namespace pullback {

using detail::LevelWrapper, detail::as_lifted;

const Tensor& Tensor::requires_grad_(bool wanted) const {
  if (wanted == requires_grad()) return *this;
  check(is_leaf(),
        "you can only change requires_grad flags of leaf variables. To stop gradients at a computed tensor, use "
        "detach()");
  check(is_inexact(), "only Tensors of floating point and complex dtype can require gradients, got {}", dtype());
  check(!wanted || !is_inference() || is_inference_mode_enabled(),
        "Setting requires_grad=True on inference tensor outside InferenceMode is not allowed");
  const LevelWrapper* lifted = as_lifted(*this);
  check(lifted == nullptr || !lifted->level->is_batching(),
        "requires_grad_() cannot be used on a batched tensor inside vmap; use func.grad");
  if (wanted) return autograd::detail::make_leaf(*this);
  impl()->requires_grad = false;
  return *this;
}

void Tensor::set_grad(const Tensor& gradient) const {
  if (gradient.defined()) {
    check(!is_same(gradient), "can't assign a tensor as its own grad");
    const auto expect = [](bool same, std::string_view property, const auto& own, const auto& given) {
      check(same, "attempting to assign a gradient of {0} {2} to a tensor of {0} {1}", property, own, given);
    };
    const DType wanted = autograd::grad_dtype(*this).value_or(gradient.dtype());
    expect(gradient.dtype() == wanted, "dtype", wanted, gradient.dtype());
    expect(gradient.shape() == shape(), "size", shape(), gradient.shape());
    expect(gradient.device() == device() || autograd::detail::is_dispatching_subclass(*this) ||
               autograd::detail::is_dispatching_subclass(gradient),
           "device", device(), gradient.device());
  } else if (!impl()->grad_slot) {
    return;
  }
  autograd::detail::ensure_grad_slot(*this).grad = gradient.impl_ref();
}

void Tensor::retain_grad() const {
  check(requires_grad(), "can't retain_grad on a tensor that has requires_grad=False");
  if (is_leaf() || impl()->retains_grad) return;
  const autograd::Edge edge = autograd::gradient_edge(*this);
  edge.node->ensure_extras().retained.emplace_back(edge.index, &autograd::detail::ensure_grad_slot(*this));
  impl()->retains_grad = true;
}

Ref<autograd::Node> Tensor::grad_fn() const { return is_leaf() ? nullptr : autograd::gradient_edge(*this).node; }

void Tensor::backward(const Tensor& gradient) const { autograd::backward(*this, gradient); }

}  // namespace pullback
