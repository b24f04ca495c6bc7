#include "pullback/core/storage.h"

#include "pullback/core/thread_state.h"

namespace pullback {

Storage::Storage() : inference_(is_inference_mode_enabled()) {}

Storage::Storage(size_t bytes)
    : data_(static_cast<std::byte*>(allocate(bytes))), bytes_(bytes), inference_(is_inference_mode_enabled()) {}

Storage::Storage(void* data, size_t bytes, std::shared_ptr<void> owner)
    : data_(static_cast<std::byte*>(data)),
      bytes_(bytes),
      owner_(std::move(owner)),
      inference_(is_inference_mode_enabled()) {}

Ref<Storage> Storage::with_own_version(uint32_t version) {
  auto other = make_ref<Storage>(data_, bytes_, is_borrowed() ? owner_ : std::make_shared<Ref<Storage>>(this));
  other->version_ = version;
  other->inference_ = inference_;
  return other;
}

Storage::~Storage() {
  if (data_ != nullptr && !is_borrowed()) deallocate(data_, bytes_);
}

}  // namespace pullback
