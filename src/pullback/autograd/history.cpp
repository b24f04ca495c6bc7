#include "pullback/autograd/history.h"

#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/view_place.h"
#include "pullback/core/conversion.h"
#include "pullback/core/dispatch/layers.h"

namespace pullback::autograd {
namespace {

using pullback::detail::as_lifted, pullback::detail::TensorImpl;

Tensor parent_of(const Tensor& view) { return Tensor(view.impl()->parent ? view.impl()->parent : view.impl()->base); }

/// Gives `target` the history of the tensor that `make` returns. `make` is recorded by plain autograd, whatever grad
/// mode, transform or dual level the thread is in.
void take_history(const Tensor& target, FunctionRef<Tensor()> make) {
  const InferenceMode recording(false);
  const Scoped no_transform(pullback::detail::thread_state.level, nullptr);
  const Scoped no_tangents(pullback::detail::thread_state.dual_level, 0);
  const Scoped at_autograd(pullback::detail::thread_state.below_autograd, false);
  detail::set_history(target, gradient_edge(make()));
}

/// Returns a tensor with the view's elements and history that is not itself a view, so that views made from it do not
/// keep `view` alive.
Tensor as_own_base(const Tensor& view) {
  Tensor value(view.impl()->alias());
  value.impl()->history = gradient_edge(view);
  value.impl()->requires_grad = static_cast<bool>(value.impl()->history.node);
  value.impl()->is_leaf = !value.impl()->requires_grad;
  return value;
}

void update_accumulator(const Tensor& tensor) {
  Node* node = tensor.impl()->history.node.get();
  if (node != nullptr && node->is_accumulator()) static_cast<Accumulator*>(node)->follow(tensor);
}

/// Derives a view's history anew from its parent's, after a write to their base has made it stale.
[[gnu::noinline]] void catch_up_with_base(const Tensor& view) {
  TensorImpl& impl = *view.impl();
  const Tensor parent = parent_of(view);
  if (impl.untracked_view) {
    check(!impl.requires_grad,
          "this view was returned by a custom Function, and its base has since been modified in place. "
          "Its history cannot follow that: clone() the output in the Function's forward");
  } else if (impl.conversion) {
    take_history(view, [&] { return impl.conversion->to_view(as_own_base(parent)); });
  } else if (parent.requires_grad()) {
    detail::ViewPlace(view, parent).record_read();
  } else {
    detail::set_history(view, {});
  }
  impl.history_epoch = impl.base->history_epoch;
}

}  // namespace

Edge gradient_edge(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  if (impl.base && impl.history_epoch != impl.base->history_epoch) [[unlikely]] {
    catch_up_with_base(tensor);
  } else if (impl.tangent_base && !impl.base && impl.requires_grad && impl.is_leaf) {
    // Only forward mode still knows the base of a view that has been made a leaf.
    check(impl.history_epoch == impl.tangent_base->history_epoch,
          "requires_grad_() made this view a leaf, and a value that requires grad has since been written to its base. "
          "No gradient could reach that value through the leaf: take the view again, or make the leaf from a clone()");
  }
  return impl.requires_grad ? impl.history : Edge();
}

void detach_(const Tensor& tensor) {
  if (tensor.impl()->conversion) tensor.impl()->leave_base();
  check(!tensor.impl()->base, "Can't detach views in-place. Use detach() instead of detach_()");
  if (!tensor.is_leaf()) detail::set_history(tensor, {});
  tensor.impl()->requires_grad = false;
  tensor.impl()->tangent = nullptr;
}

Tensor untracked_data(const Tensor& tensor) {
  Tensor data = tensor.detach();
  data.impl()->storage = data.impl()->storage->with_own_version(0);
  return data;
}

void set_data(const Tensor& tensor, const Tensor& elements) {
  TensorImpl& impl = *tensor.impl();
  check(impl.wrapper_kind == elements.impl()->wrapper_kind && impl.layout == elements.layout() &&
            as_lifted(elements) == nullptr,
        "Attempted to call `variable.set_data(tensor)`, but `variable` and `tensor` have incompatible tensor type");
  check(!tensor.requires_grad() || elements.is_inexact(),
        "data set to a tensor that requires gradients must be floating point or complex");
  gradient_edge(tensor);
  const uint32_t version = impl.storage->version();
  impl.take_elements_of(*elements.impl());
  impl.leave_base();
  impl.tangent_base = nullptr;
  impl.storage = impl.storage->with_own_version(version);
  if (impl.reassignment) impl.reassignment->elements = impl.alias();
  update_accumulator(tensor);
}

void detail::become_view(const Tensor& tensor, const Tensor& view) {
  TensorImpl& impl = *tensor.impl();
  check<NotImplementedError>(!impl.is_subclass(), "a sparse or subclass tensor cannot change its shape in place");
  detail::check_writable(tensor, view.requires_grad());
  if (impl.conversion) {
    // A conversion cannot change the geometry. So a new tensor, `former`, takes over the conversion, and this tensor
    // becomes a strided view of that.
    const Tensor former = as_own_base(tensor);
    TensorImpl& link = *former.impl();
    link.base = impl.base;
    link.history_epoch = impl.history_epoch;
    link.conversion = std::exchange(impl.conversion, nullptr);
    link.parent = std::exchange(impl.parent, former.impl_ref());
  }
  check(is_grad_enabled() || tensor.is_leaf(),
        "a computed tensor that requires grad cannot change its shape in place under no_grad");
  impl.take_elements_of(*view.impl());
  impl.tangent = view.impl()->tangent;
  if (view.requires_grad()) detail::set_history(tensor, gradient_edge(view));
  update_accumulator(tensor);
  increment_version(tensor);
}

void increment_version(const Tensor& tensor) { tensor.impl()->storage->bump_version(); }

namespace detail {

Tensor without_history(const Tensor& tensor) {
  return tensor.impl()->is_subclass() ? tensor.detach() : Tensor(tensor.impl()->alias());
}

void set_history(const Tensor& tensor, Edge edge) {
  TensorImpl& impl = *tensor.impl();
  if (impl.retains_grad) [[unlikely]] {
    std::erase_if(
        impl.history.node->ensure_extras().retained, [&](const auto& entry) { return entry.second == impl.grad_slot; });
    impl.retains_grad = static_cast<bool>(edge.node);
    if (edge.node) edge.node->ensure_extras().retained.emplace_back(edge.index, impl.grad_slot);
  }
  impl.requires_grad = static_cast<bool>(edge.node);
  impl.is_leaf = !edge.node;
  impl.history = std::move(edge);
}

const Tensor& make_leaf(const Tensor& tensor) {
  TensorImpl& impl = *tensor.impl();
  gradient_edge(tensor);
  // A leaf that was frozen for a while keeps its accumulator, and so its hooks.
  if (!impl.history.node) impl.history = {make_ref<Accumulator>(tensor), 0};
  impl.leave_base();
  if (impl.tangent_base) impl.history_epoch = impl.tangent_base->history_epoch;
  impl.requires_grad = true;
  return tensor;
}

void track_view(const Tensor& view, const Tensor& source) {
  TensorImpl& impl = *view.impl();
  impl.base = source.impl()->base ? source.impl()->base : source.impl_ref();
  impl.untracked_view = !is_grad_enabled() || (source.impl()->base && source.impl()->untracked_view);
  impl.history_epoch = impl.base->history_epoch;
  if (source.impl()->parent) impl.parent = source.impl()->conversion ? source.impl_ref() : source.impl()->parent;
  impl.tangent_base = source.impl()->tangent_base ? source.impl()->tangent_base : source.impl_ref();
  impl.tangent_epoch = impl.tangent_base->tangent_epoch;
}

void track_conversion(const Tensor& view, const Tensor& source, Ref<pullback::detail::Conversion> conversion) {
  track_view(view, source);
  TensorImpl& impl = *view.impl();
  impl.parent = source.impl_ref();
  impl.conversion = std::move(conversion);
  impl.tangent_base = nullptr;
}

void check_writable(const Tensor& target, bool recorded) {
  const TensorImpl& impl = *target.impl();
  check(!target.is_inference() || is_inference_mode_enabled(),
        "Inplace update to inference tensor outside InferenceMode is not allowed. Clone it to get a normal tensor");
  if (!is_grad_enabled()) return;
  const TensorImpl& base = impl.base ? *impl.base : impl;
  check(!base.requires_grad || !base.is_leaf,
        "{}a leaf Variable that requires grad is being used in an in-place operation. Write under no_grad, or to a "
        "clone()",
        impl.base ? "a view of " : "");
  check(!impl.base || !impl.untracked_view || !(recorded || base.requires_grad),
        "a view that was created in no_grad mode, or returned by a custom Function, is being modified inplace with "
        "grad mode enabled. Make the view and write to it in the same mode, or write to a clone()");
}

void rebase_history(const Tensor& target, Edge edge) {
  set_history(target, std::move(edge));
  TensorImpl& base = target.impl()->base ? *target.impl()->base : *target.impl();
  Tensors converted;
  for (Tensor view = target; view.impl()->base; view = parent_of(view)) {
    const Tensor parent = parent_of(view);
    view.impl()->history_epoch = base.history_epoch;
    if (view.impl()->conversion) {
      take_history(parent, [&] { return view.impl()->conversion->to_source(as_own_base(view)); });
      converted.push_back(view);
    } else {
      ViewPlace(view, parent).record_write();
    }
  }
  ++base.history_epoch;
  // The converted views already have the new value's history. Marking them current saves converting it to the base and
  // back.
  for (const Tensor& view : converted) view.impl()->history_epoch = base.history_epoch;
}

}  // namespace detail
}  // namespace pullback::autograd
