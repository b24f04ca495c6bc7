#include "pullback/compiler/capture/lazy_saved_tensor.h"

#include "pullback/core/host.h"

namespace pullback::capture {

LazySavedTensor::LazySavedTensor(const Tensor& tensor, Holds holds, bool is_exposed,
                                 std::shared_ptr<SegmentMutex> mutex)
    : storage_(tensor.impl()->storage),
      geometry_(tensor.geometry()),
      dtype_(tensor.dtype()),
      version_(storage_->version()),
      is_exposed_(is_exposed),
      mutex_(std::move(mutex)) {
  if (holds == Holds::packed) return;
  // The storage is kept if the tensor is not lazy, or if it has its own version counter, as the result of `data` does:
  // `SavedValues` tracks only one version counter for each piece of memory.
  keeps_memory_ = storage_->capture().producer == nullptr || storage_.get() != &storage_->root();
  if (tensor.requires_grad() && tensor.is_leaf()) {
    leaf_ = tensor.impl()->grad_slot;
    keeps_memory_ = true;
  } else if (holds == Holds::tensor && keeps_memory_) {
    tensor_ = tensor;
  } else if (holds == Holds::tensor) {
    Ref<detail::Reassignment>& shared = tensor.impl()->reassignment;
    if (!shared) shared = make_ref<detail::Reassignment>();
    reassignment_ = shared;
  }
}

LazySavedTensor::~LazySavedTensor() {
  if (saved_values_) saved_values_->release(index_);
}

Tensor LazySavedTensor::held_tensor() const {
  check(static_cast<bool>(storage_), "the compiled code that saved this tensor for backward has failed");
  const Tensor owner = leaf_ ? Tensor(leaf_->find_owner()) : tensor_;
  return checked(
      owner.defined() ? Tensor(owner.impl()->alias()) : graph::Memory{storage_}.tensor(geometry_, dtype_), version_);
}

SavedValues* LazySavedTensor::source() const {
  return (reassignment_ && reassignment_->elements) || written_original() ? nullptr : saved_values_.get();
}

Elements LazySavedTensor::held_elements(Tensor& owner) const {
  owner = leaf_ ? Tensor(leaf_->find_owner()) : reassignment_ ? Tensor(reassignment_->elements) : tensor_;
  if (owner.defined() && (owner.impl()->wrapper || owner.device() != Device::cpu)) return {};
  const Elements held = owner.defined() ? Elements::of(owner) : elements();
  return held.storage != nullptr && held.storage->version() == version_ ? held : Elements();
}

Tensor LazySavedTensor::checked(Tensor tensor, uint32_t version) {
  if (tensor.impl()->storage->version() != version) autograd::detail::refuse_modified(tensor, "compiled code", version);
  return tensor;
}

Tensor LazySavedTensor::unpack() {
  if (keeps_memory_) return held_tensor();
  if (reassignment_ && reassignment_->elements)
    return checked(Tensor(reassignment_->elements->alias()), original_ ? original_->version : version_);
  {
    const auto lock = detail::lock_yielding(*mutex_);
    if (!saved_values_) return held_tensor();
  }
  if (Ref<Storage> written = written_original())
    return checked(graph::Memory{std::move(written)}.tensor(original_->geometry, dtype_), original_->version);
  return saved_values_->read(index_);
}

void LazySavedTensor::replace(bool keeps) {
  if (keeps) original_ = std::make_unique<Original>(storage_, geometry_, version_);
  const Tensor stand_in = make_stand_in_(graph::Memory{storage_}.tensor(geometry_, dtype_));
  storage_ = stand_in.impl()->storage;
  geometry_ = stand_in.geometry();
  version_ = storage_->version();
  is_stand_in_ = true;
}

void LazySavedTensor::forget() {
  if (!keeps_memory_) storage_ = nullptr;
}

void LazySavedTensor::resolve(Ref<SavedValues> values, size_t index) {
  if (keeps_memory_) {
    values->release(index);
    return;
  }
  if (original_) original_->watch = detail::Snapshot::watch(*std::exchange(original_->storage, nullptr));
  saved_values_ = std::move(values);
  index_ = index;
}

}  // namespace pullback::capture
