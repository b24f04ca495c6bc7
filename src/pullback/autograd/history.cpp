#include "pullback/autograd/history.h"

#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/op_node.h"
#include "pullback/core/layers.h"
#include "pullback/ops/window.h"
#include "pullback/sym/shape_math.h"

namespace pullback::autograd {
namespace {

using pullback::detail::as_lifted, pullback::detail::TensorImpl;

/// Records a window op as the maker of `result` without running it.
void record_window(const Op& op, Args args, const Tensor& result) {
  auto node = make_ref<detail::OpNode>(Call{op, args});
  node->outputs.emplace_back(result);
  detail::set_history(result, {std::move(node), 0});
}

[[gnu::noinline]] void catch_up_with_base(const Tensor& view) {
  TensorImpl& impl = *view.impl();
  const Tensor base(impl.base);
  if (impl.untracked_view) {
    check(!impl.requires_grad,
          "this view was returned by a custom Function, and its base has since been modified in place. "
          "Its history cannot follow that: clone() the output in the Function's forward");
  } else if (base.requires_grad()) {
    record_window(pullback::detail::read_window_op, detail::WindowOf(view, base).read(base), view);
  } else {
    detail::set_history(view, {});
  }
  impl.history_epoch = base.impl()->history_epoch;
}

}  // namespace

Edge gradient_edge(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  if (impl.base && impl.history_epoch != impl.base->history_epoch) [[unlikely]] {
    catch_up_with_base(tensor);
  }
  return impl.requires_grad ? impl.history : Edge();
}

void detach_(const Tensor& tensor) {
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
  check(!tensor.requires_grad() || elements.is_floating_point(),
        "data set to a tensor that requires gradients must be floating point");
  gradient_edge(tensor);
  const uint32_t version = impl.storage->version();
  impl.take_elements_of(*elements.impl());
  impl.base = impl.tangent_base = nullptr;
  impl.storage = impl.storage->with_own_version(version);
  if (impl.reassignment) impl.reassignment->elements = impl.alias();
  if (impl.is_leaf && impl.history.node) impl.history.node->outputs[0] = detail::ValueMeta(tensor);
}

void detail::become_view(const Tensor& tensor, const Tensor& view) {
  TensorImpl& impl = *tensor.impl();
  check<NotImplementedError>(!impl.is_subclass(), "a sparse or subclass tensor cannot change its shape in place");
  detail::check_writable(tensor, view.requires_grad());
  check(is_grad_enabled() || tensor.is_leaf(),
        "a computed tensor that requires grad cannot change its shape in place under no_grad");
  impl.take_elements_of(*view.impl());
  impl.tangent = view.impl()->tangent;
  if (view.requires_grad()) detail::set_history(tensor, gradient_edge(view));
  if (impl.is_leaf && impl.history.node) impl.history.node->outputs[0] = detail::ValueMeta(tensor);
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
  impl.base = nullptr;
  impl.requires_grad = true;
  return tensor;
}

void track_view(const Tensor& view, const Tensor& source) {
  TensorImpl& impl = *view.impl();
  impl.base = source.impl()->base ? source.impl()->base : source.impl_ref();
  impl.untracked_view = !is_grad_enabled() || (source.impl()->base && source.impl()->untracked_view);
  impl.history_epoch = impl.base->history_epoch;
  impl.tangent_base = source.impl()->tangent_base ? source.impl()->tangent_base : source.impl_ref();
  impl.tangent_epoch = impl.tangent_base->tangent_epoch;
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
  const Tensor base(target.impl()->base ? target.impl()->base : target.impl_ref());
  if (!base.is_same(target)) {
    target.impl()->history_epoch = base.impl()->history_epoch;
    record_window(pullback::detail::write_window_op, WindowOf(target, base).write(base, target), base);
  }
  ++base.impl()->history_epoch;
}

WindowOf::WindowOf(const Tensor& view, const Tensor& base)
    : view_(view.geometry()), base_strides_(base.geometry().strides), offset_(view_.offset - base.geometry().offset) {
  const ShapeRef base_shape = base.geometry().shape;
  check(!may_overlap(base_shape, base_strides_) &&
            (view.sym_numel() == 0 || (offset_ >= 0 && offset_ + memory_span(view_.shape, view_.strides) <=
                                                           memory_span(base_shape, base_strides_))),
        "autograd cannot follow an in-place write through a view that leaves its base, or whose base overlaps itself; "
        "clone() the base first");
}

}  // namespace detail
}  // namespace pullback::autograd
