#include "pullback/compile/slot.h"

#include "pullback/core/host.h"

namespace pullback::capture {

Slot::Slot(const Tensor& tensor, Holds holds, std::shared_ptr<SegmentMutex> mutex)
    : storage_(tensor.impl()->storage),
      geometry_(tensor.geometry()),
      dtype_(tensor.dtype()),
      version_(storage_->version()),
      mutex_(std::move(mutex)) {
  if (holds == Holds::packed) return;
  // A crossing knows one count of writes for each memory, and the tensors that `data` gives have their own.
  keeps_memory_ = storage_->capture().promiser == nullptr || storage_.get() != &storage_->root();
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

Slot::~Slot() {
  if (crossing_) crossing_->release(index_);
}

Tensor Slot::held_tensor() const {
  check(static_cast<bool>(storage_), "the compiled code that saved this tensor for backward has failed");
  const Tensor owner = leaf_ ? Tensor(leaf_->find_owner()) : tensor_;
  return checked(owner.defined() ? Tensor(owner.impl()->alias()) : graph::Memory{storage_}.tensor(geometry_, dtype_));
}

Tensor Slot::checked(Tensor tensor) const {
  if (tensor.impl()->storage->version() != version_)
    autograd::detail::refuse_modified(tensor, "compiled code", version_);
  return tensor;
}

Tensor Slot::unpack() {
  if (keeps_memory_) return held_tensor();
  if (reassignment_ && reassignment_->elements) return checked(Tensor(reassignment_->elements->alias()));
  {
    const auto lock = detail::lock_yielding(*mutex_);
    if (!crossing_) return held_tensor();
  }
  return crossing_->read(index_);
}

void Slot::forget() {
  if (!keeps_memory_) storage_ = nullptr;
}

void Slot::resolve(Ref<Crossing> crossing, size_t index) {
  if (keeps_memory_) {
    crossing->release(index);
    return;
  }
  crossing_ = std::move(crossing);
  index_ = index;
}

}  // namespace pullback::capture
