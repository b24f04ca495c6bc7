// The memory behind tensors, and what all its aliases share.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "pullback/base/ref.h"

namespace pullback {

class Storage final : public RefCounted {
 public:
  /// Has no memory: it only ties together the aliases of a meta tensor or a subclass.
  Storage();
  explicit Storage(size_t bytes);
  /// Borrows memory that `owner` keeps alive.
  Storage(void* data, size_t bytes, std::shared_ptr<void> owner);
  ~Storage() override;

  /// The same memory with a count of writes of its own.
  Ref<Storage> with_own_version(uint32_t version);

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  bool is_borrowed() const { return owner_ != nullptr; }
  bool is_inference() const { return inference_; }

  /// Counts writes, so that autograd can tell when a saved tensor has changed.
  uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version() { version_.fetch_add(1, std::memory_order_relaxed); }

 private:
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
  std::shared_ptr<void> owner_;
  std::atomic<uint32_t> version_ = 0;
  bool inference_;
};

}  // namespace pullback
