#include "pullback/compiler/capture/lazy_saved_tensor.h"

#include "pullback/core/host.h"

namespace pullback::capture {

LazySavedTensor::LazySavedTensor(const Tensor& tensor, Holds holds, std::shared_ptr<SegmentMutex> mutex)
    : storage_(tensor.impl()->storage),
      geometry_(tensor.geometry()),
      dtype_(tensor.dtype()),
      version_(storage_->version()),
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
  return checked(owner.defined() ? Tensor(owner.impl()->alias()) : graph::Memory{storage_}.tensor(geometry_, dtype_));
}

Tensor LazySavedTensor::checked(Tensor tensor) const {
  if (tensor.impl()->storage->version() != version_)
    autograd::detail::refuse_modified(tensor, "compiled code", version_);
  return tensor;
}

Tensor LazySavedTensor::unpack() {
  if (keeps_memory_) return held_tensor();
  if (reassignment_ && reassignment_->elements) return checked(Tensor(reassignment_->elements->alias()));
  {
    const auto lock = detail::lock_yielding(*mutex_);
    if (!saved_values_) return held_tensor();
  }
  return saved_values_->read(index_);
}

void LazySavedTensor::forget() {
  if (!keeps_memory_) storage_ = nullptr;
}

void LazySavedTensor::resolve(Ref<SavedValues> values, size_t index) {
  if (keeps_memory_) {
    values->release(index);
    return;
  }
  saved_values_ = std::move(values);
  index_ = index;
}

}  // namespace pullback::capture
