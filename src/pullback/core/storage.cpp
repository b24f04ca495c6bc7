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
  capture_.exposures = 1;
}

Ref<Storage> Storage::promise(size_t bytes) {
  auto storage = make_ref<Storage>();
  storage->bytes_ = bytes;
  storage->capture_.promised.store(true, std::memory_order_relaxed);
  return storage;
}

void Storage::fulfil(Storage& donor) {
  data_ = std::exchange(donor.data_, nullptr);
  capture_.promised.store(false, std::memory_order_release);
}

void Storage::give_up_memory() {
  deallocate(std::exchange(data_, nullptr), bytes_);
  capture_.promised = given_up_ = true;
  ++capture_.watchers;
}

void Storage::regain_memory() {
  data_ = static_cast<std::byte*>(allocate(bytes_));
  capture_.promised = given_up_ = false;
  --capture_.watchers;
}

void Storage::check_kept_promise() const {
  check(!has_given_up_memory(),
        "this tensor has no values: it is a sharded parameter outside its module. Use it while that runs, or use its "
        "shard");
  check(!capture().promised,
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
  ++capture().exposures;
  const auto forget = [source = Ref(this)](void*) { --source->capture().exposures; };
  auto other = make_ref<Storage>(nullptr, bytes(), std::shared_ptr<void>(this, forget));
  other->holder_ = holder_;
  other->counter_ = counter_;
  other->inference_ = inference_;
  return other;
}

void Storage::move_to(void* data, std::shared_ptr<void> owner) {
  Storage& holder = *holder_;
  std::copy_n(holder.data_, holder.bytes_, static_cast<std::byte*>(data));
  if (!holder.is_borrowed()) ++holder.capture_.exposures;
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
  if (data_ != nullptr && !is_borrowed()) deallocate(data_, bytes_);
}

}  // namespace pullback::detail
