#include "pullback/autograd/accumulator.h"

#include "pullback/autograd/hooks.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/core/host.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/sym/shape_math.h"

namespace pullback::autograd {
namespace {

using pullback::detail::LevelWrapper, pullback::detail::as_lifted, pullback::detail::GradSlot;

/// Returns the tensor to store as the first `grad` of `owner`. That is the gradient itself if it has the right strides
/// and nothing else refers to it, and otherwise a copy.
Tensor first_grad(const Tensor& owner, const Tensor& gradient) {
  if (pullback::detail::complete_subclass_of(owner) != nullptr && !gradient.impl()->wrapper)
    return empty_like(owner, {.dtype = gradient.dtype()}).copy_(gradient);
  if (gradient.impl()->wrapper || owner.impl()->wrapper) return gradient.clone();
  const Geometry& own = owner.geometry();
  const bool row_major = owner.is_contiguous() || !is_dense(own.shape, own.strides);
  const bool laid_out = row_major ? gradient.is_contiguous() : gradient.geometry().strides == own.strides;
  if (laid_out && !gradient.requires_grad() && !gradient.impl()->tangent && pullback::detail::is_exclusive(gradient)) {
    return gradient.impl()->base ? Tensor(gradient.impl()->alias()) : gradient;
  }
  return empty_strided(own.shape, row_major ? contiguous_strides(own.shape) : own.strides, gradient.options())
      .copy_(gradient);
}

}  // namespace

Accumulator::Accumulator(const Tensor& leaf) : Node({}), slot_(&detail::ensure_grad_slot(leaf)) {
  outputs.emplace_back(leaf);
}

Tensors Accumulator::run(TensorList grads, EdgeMask /*wanted*/) {
  const Tensor owner = leaf();
  if (!grads[0].defined() || !owner.defined()) return {};
  if (owner.requires_grad()) detail::accumulate(*slot_, owner, grads[0]);
  if (extras() != nullptr) detail::run_accumulation_hooks(*this, owner);
  return {};
}

void Accumulator::follow(const Tensor& leaf) {
  const DType chosen = outputs[0].dtype;
  outputs[0] = detail::ValueMeta(leaf);
  if (dtype_rule_ == DTypeRule::chosen) outputs[0].dtype = chosen;
}

std::optional<DType> grad_dtype(const Tensor& tensor) {
  const Node* node = tensor.impl()->history.node.get();
  if (node == nullptr || !node->is_accumulator()) return tensor.dtype();
  return static_cast<const Accumulator*>(node)->takes_any_dtype()
             ? std::nullopt
             : std::optional(node->outputs[0].dtype);
}

void set_grad_dtype(const Tensor& leaf, std::optional<DType> dtype) {
  check(leaf.is_leaf(), "grad_dtype can only be set on leaf tensors");
  check(!dtype || (is_inexact(*dtype) && is_complex(*dtype) == leaf.is_complex()),
        "grad_dtype: {} cannot hold the gradient of a {} tensor", dtype.value_or(leaf.dtype()), leaf.dtype());
  if (const Tensor grad = leaf.grad(); dtype && grad.defined()) {
    check(grad.dtype() == *dtype,
          "Cannot set grad_dtype to {} because there is already a gradient of {}; clear it first", *dtype,
          grad.dtype());
  }
  Edge& history = leaf.impl()->history;
  if (!history.node) history = {make_ref<Accumulator>(leaf), 0};
  auto& accumulator = static_cast<Accumulator&>(*history.node);
  accumulator.dtype_rule_ = dtype ? Accumulator::DTypeRule::chosen : Accumulator::DTypeRule::any;
  accumulator.outputs[0].dtype = dtype.value_or(leaf.dtype());
}

GradSlot& detail::ensure_grad_slot(const Tensor& tensor) {
  Ref<GradSlot>& slot = tensor.impl()->grad_slot;
  if (!slot) slot = make_ref<GradSlot>(tensor.impl());
  return *slot;
}

void detail::accumulate(GradSlot& slot, const Tensor& owner, const Tensor& gradient) {
  const LevelWrapper* lifted = as_lifted(gradient);
  check(lifted == nullptr || !lifted->level->is_batching(),
        "a batched gradient cannot be accumulated into .grad; inside vmap, use autograd.grad or func.grad");
  const auto lock = pullback::detail::lock_yielding(slot.grad_mutex);
  const Tensor old(slot.grad);
  // Compiled code that has failed leaves a gradient that will never have values.
  const auto is_lost = [](const pullback::detail::CaptureState& state) {
    return state.producer == nullptr && state.is_lazy;
  };
  if (!old.defined() || is_lost(old.impl()->storage->capture())) {
    slot.grad = first_grad(owner, gradient).impl_ref();
  } else if (is_grad_enabled() || (old.layout() != Layout::strided && gradient.layout() == Layout::strided)) {
    slot.grad = (old + gradient).impl_ref();
  } else {
    old += gradient;
  }
}

}  // namespace pullback::autograd
