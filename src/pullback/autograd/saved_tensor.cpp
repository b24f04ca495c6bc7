#include "pullback/autograd/saved_tensor.h"

#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/compressed_tensor.h"
#include "pullback/autograd/forward_mode/tangent.h"
#include "pullback/autograd/history.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/core/snapshot.h"
#include "pullback/sym/shape_math.h"

namespace pullback::autograd {
namespace {

constinit thread_local SavedTensorHooks* innermost_hooks = nullptr;

std::optional<std::string>& why_hooks_are_forbidden() {
  thread_local std::optional<std::string> reason;
  return reason;
}

/// The writes to a sparse tensor's values count in the upper half, so that they cannot cancel those to the tensor.
uint32_t version_of(const Tensor& tensor) {
  const uint32_t own = tensor.impl()->storage->version();
  if (tensor.layout() == Layout::strided) [[likely]] {
    return own;
  }
  const auto* state = subclass_of<detail::CompressedTensor>(tensor);
  return state != nullptr ? own + (version_of(state->stored_values()) << 16U) : own;
}

}  // namespace

void SavedTensorHooks::install() {
  if (const auto& reason = why_hooks_are_forbidden(); reason && !is_internal()) throw Error(*reason);
  outer_ = std::exchange(innermost_hooks, this);
}

void SavedTensorHooks::uninstall() {
  for (SavedTensorHooks** link = &innermost_hooks; *link != nullptr; link = &(*link)->outer_) {
    if (*link != this) continue;
    *link = outer_;
    return;
  }
}

std::optional<std::string> SavedTensorHooks::forbid(std::optional<std::string> reason) {
  if (reason && users_among(innermost_hooks) != nullptr) throw Error(*reason);
  return std::exchange(why_hooks_are_forbidden(), std::move(reason));
}

bool SavedTensorHooks::is_innermost() const { return innermost_hooks == this; }

SavedTensorHooks* SavedTensorHooks::users_among(SavedTensorHooks* hooks) {
  while (hooks != nullptr && hooks->is_internal()) hooks = hooks->outer_;
  return hooks;
}

bool SavedTensorHooks::has_outer() const {
  const SavedTensorHooks* outer = users_among(outer_);
  return outer != nullptr && !outer->is_checkpoint();
}

Ref<Packed> SavedTensorHooks::through_checkpoint(const Tensor& tensor, Ref<Packed> packed) const {
  SavedTensorHooks* outer = users_among(outer_);
  return outer != nullptr ? outer->adopt(tensor, std::move(packed)) : packed;
}

Ref<Packed> SavedTensorHooks::pack_outside(const Tensor& tensor) const {
  return users_among(outer_)->pack_unobserved(tensor, {});
}

Ref<Packed> SavedTensorHooks::pack_unobserved(const Tensor& tensor, Manner manner) {
  const NoGrad no_grad;
  const Scoped outside(innermost_hooks, nullptr);
  return pack_as(tensor, manner);
}

void detail::refuse_modified(const Tensor& tensor, std::string_view saver, uint32_t saved_version) {
  fail(
      "one of the variables needed for gradient computation has been modified by an inplace operation: the {} tensor "
      "of shape {} saved by {} is at version {}; expected version {} instead. Write to a clone(), or use the "
      "out-of-place op; anomaly mode shows the forward line",
      tensor.dtype(), tensor.shape(), saver, version_of(tensor), saved_version);
}

detail::SavedTensor::SavedTensor(const Tensor& tensor, Reader reader, std::optional<uint32_t> output)
    : is_output_(output.has_value()) {
  if (!tensor.defined()) return;
  const pullback::detail::TensorImpl& impl = *tensor.impl();
  const bool plain = impl.wrapper_kind != pullback::detail::Wrapper::lifted && !impl.is_number;
  check(!plain || !tensor.is_inference(),
        "Inference tensors cannot be saved for backward. Clone the tensor outside inference mode to get a normal one");
  version_ = version_of(tensor);
  SavedTensorHooks* hooks = plain ? innermost_hooks : nullptr;
  while (hooks != nullptr && !hooks->takes(tensor, reader == Reader::user)) hooks = hooks->outer_;
  const bool could_own_graph =
      tensor.requires_grad() && (tensor.is_leaf() || (reader == Reader::op && (impl.grad_slot || impl.base))) &&
      !impl.is_subclass();
  const bool itself = !is_output_ && !could_own_graph;
  if (hooks == nullptr && itself) {
    held_ = tensor;
    return;
  }

  history_ = is_output_ ? Edge{nullptr, *output} : gradient_edge(tensor);
  if (impl.tangent) tangent_ = detail::tangent_to_save(tensor);
  if (hooks != nullptr) {
    form_ = Form::packed;
    packed_ = hooks->pack_unobserved(is_output_ && !hooks->is_internal() ? detail::without_history(tensor) : tensor,
                                     {itself, reader == Reader::user});
    if (!is_output_ && hooks->preserves_inputs()) preserve(tensor);
  } else if (!is_output_ && tensor.is_leaf()) {
    form_ = Form::leaf;
  } else {
    form_ = Form::detached;
    held_ = detail::without_history(tensor);
  }
}

struct detail::SavedTensor::Preserved {
  std::shared_ptr<pullback::detail::Snapshot> snapshot;
  Geometry geometry;
  DType dtype;

  /// Undefined unless the tensor has been written to.
  Tensor copy() const {
    auto [storage, first_byte] = snapshot->copy();
    if (!storage) return {};
    Geometry moved{geometry.shape, geometry.strides, geometry.offset - first_byte / item_size(dtype)};
    return Tensor(make_ref<pullback::detail::TensorImpl>(std::move(storage), std::move(moved), dtype, Device::cpu));
  }
};

void detail::SavedTensor::preserve(const Tensor& tensor) {
  if (tensor.impl()->wrapper || tensor.device() != Device::cpu) return;
  const Geometry& geometry = tensor.geometry();
  const SymInt span = memory_span(geometry.shape, geometry.strides);
  if (span.is_symbolic() || span == 0) return;
  const int64_t size = item_size(tensor.dtype()), begin = geometry.offset.value() * size;
  preserved_ = std::make_shared<Preserved>(Preserved{
      pullback::detail::Snapshot::of(*tensor.impl()->storage, begin, begin + span.value() * size), geometry,
      tensor.dtype()});
  history_ = gradient_edge(tensor);
  if (tensor.impl()->tangent) tangent_ = detail::tangent_to_save(tensor);
}

Packed* detail::SavedTensor::packed() const {
  return preserved_ && preserved_->snapshot->copy().storage ? nullptr : packed_.get();
}

Tensor detail::SavedTensor::unpack(Node* owner, bool with_history) const {
  Tensor tensor = preserved_ ? preserved_->copy() : Tensor();
  const bool is_copy = tensor.defined();
  if (!is_copy && form_ == Form::packed) {
    tensor = packed_->unpack();
  } else if (!is_copy) {
    tensor = form_ == Form::leaf ? static_cast<Accumulator&>(*history_.node).leaf() : held_;
    if (!tensor.defined()) return tensor;
    if (version_of(tensor) != version_) [[unlikely]] {
      detail::refuse_modified(tensor, owner != nullptr ? owner->name() : "a checkpoint", version_);
    }
  }
  const bool whole = form_ == Form::itself || (form_ == Form::leaf && tensor.impl()->history.node == history_.node);
  if ((whole && !is_copy) || (!with_history && !tangent_)) return tensor;
  tensor = detail::without_history(tensor);
  if (is_output_ || history_.node)
    detail::set_history(tensor, {is_output_ ? Ref(owner) : history_.node, history_.index});
  tensor.impl()->is_leaf = !is_output_ && (!history_.node || history_.node->is_accumulator());
  tensor.impl()->tangent = tangent_;
  return tensor;
}

}  // namespace pullback::autograd
