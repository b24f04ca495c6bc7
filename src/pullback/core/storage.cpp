#include "pullback/core/storage.h"

#include <algorithm>
#include <utility>

#include "pullback/base/error.h"
#include "pullback/core/thread_state.h"

namespace pullback::detail {

Storage::Storage() : inference_(is_inference_mode_enabled()) {}

Storage::Storage(size_t bytes)
    : data_(static_cast<std::byte*>(allocate(bytes))), bytes_(bytes), inference_(is_inference_mode_enabled()) {}

Storage::Storage(void* data, size_t bytes, std::shared_ptr<void> owner)
    : data_(static_cast<std::byte*>(data)),
      bytes_(bytes),
      owner_(std::move(owner)),
      inference_(is_inference_mode_enabled()) {
  capture_.external_refs = 1;
}

Ref<Storage> Storage::lazy(size_t bytes) {
  auto storage = make_ref<Storage>();
  storage->bytes_ = bytes;
  storage->capture_.is_lazy.store(true, std::memory_order_relaxed);
  return storage;
}

void Storage::materialize(Storage& donor) {
  data_ = std::exchange(donor.data_, nullptr);
  capture_.is_lazy.store(false, std::memory_order_release);
}

constinit std::atomic<int64_t> Storage::evicted_count_ = 0;

void Storage::evict(Pager* pager) {
  pager_ = pager;
  if (std::exchange(evicted_, true)) return;
  ++capture_.pending_uses;
  ++evicted_count_;
}

void Storage::free_evicted() {
  if (data_ != nullptr && capture_.external_refs == 0 && !is_borrowed())
    deallocate(std::exchange(data_, nullptr), bytes_);
}

void Storage::make_resident() {
  if (data_ == nullptr) data_ = static_cast<std::byte*>(allocate(bytes_));
  if (!std::exchange(evicted_, false)) return;
  --capture_.pending_uses;
  --evicted_count_;
}

Pager& Storage::pager() const {
  check(holder_->pager_ != nullptr,
        "this tensor has no values: it is a gathered parameter of a sharded module that no longer exists. Keep a "
        "clone() of it, or its shard");
  return *holder_->pager_;
}

void Storage::check_materialized() const {
  check(!capture().is_lazy,
        "this tensor has no values: it is being exported, or the compiled code that was to compute it has failed");
}

Ref<Storage> Storage::with_own_version(uint32_t version) {
  auto other = make_ref<Storage>(nullptr, bytes_, std::make_shared<Ref<Storage>>(root_));
  other->root_ = root_;
  other->holder_ = holder_;
  other->version_ = version;
  other->inference_ = inference_;
  return other;
}

Ref<Storage> Storage::for_another_dtype() {
  ++capture().external_refs;
  const auto forget = [source = Ref(this)](void*) { --source->capture().external_refs; };
  auto other = make_ref<Storage>(nullptr, bytes(), std::shared_ptr<void>(this, forget));
  other->holder_ = holder_;
  other->counter_ = counter_;
  other->inference_ = inference_;
  return other;
}

void Storage::move_to(void* data, std::shared_ptr<void> owner) {
  Storage& holder = *holder_;
  std::copy_n(holder.data_, holder.bytes_, static_cast<std::byte*>(data));
  if (!holder.is_borrowed()) ++holder.capture_.external_refs;
  auto old = make_ref<Storage>();
  old->data_ = std::exchange(holder.data_, static_cast<std::byte*>(data));
  old->bytes_ = holder.bytes_;
  old->owner_ = std::exchange(holder.owner_, std::move(owner));
  if (holder.pins_ > 0)
    holder.owner_ = std::make_shared<std::pair<std::shared_ptr<void>, Ref<Storage>>>(holder.owner_, old);
}

void Storage::grow(size_t bytes) {
  Storage& holder = *holder_;
  if (bytes <= holder.bytes_) return;
  check(!holder.is_borrowed() && holder.pins_ == 0,
        "Trying to resize storage that is not resizable: its {} bytes are shared with an array, a file or another "
        "process, and {} are needed; clone() the tensor first",
        holder.bytes_, bytes);
  Storage other(bytes);
  std::copy_n(holder.data_, holder.bytes_, other.data_);
  std::swap(holder.data_, other.data_);
  std::swap(holder.bytes_, other.bytes_);
}

Storage::~Storage() {
  if (evicted_) --evicted_count_;
  if (data_ != nullptr && !is_borrowed()) deallocate(data_, bytes_);
}

}  // namespace pullback::detail
