#include "pullback/core/storage.h"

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
  storage->capture_.promised = true;
  return storage;
}

void Storage::fulfil(Storage& donor) {
  data_ = std::exchange(donor.data_, nullptr);
  capture_.promised = false;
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
        "this tensor has no values: it is being exported, or the compiled code that was to compute it has failed or is "
        "still being captured on another thread");
}

Ref<Storage> Storage::with_own_version(uint32_t version) {
  auto other = make_ref<Storage>(nullptr, bytes_, std::make_shared<Ref<Storage>>(root_));
  other->root_ = root_;
  other->version_ = version;
  other->inference_ = inference_;
  return other;
}

Storage::~Storage() {
  if (data_ != nullptr && !is_borrowed()) deallocate(data_, bytes_);
}

}  // namespace pullback::detail
