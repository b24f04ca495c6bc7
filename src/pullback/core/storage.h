// The memory behind tensors, and what all its aliases share.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "pullback/base/ref.h"

namespace pullback::detail {

class Pager;
class Recorder;
class Snapshot;

/// What the compiler's capture knows about a piece of memory. See core/dispatch/recorder.h.
struct CaptureState {
  /// How many recorders have deferred ops that read or write it. It stays above 0 for a lazy storage whose ops have
  /// failed, and for an evicted one, so that every use of those takes the slow path.
  std::atomic<uint32_t> pending_uses = 0;
  /// How many of those recorders have deferred a write.
  std::atomic<uint32_t> pending_writes = 0;
  /// How many holders outside the dispatcher, such as NumPy arrays, have its address and may use it without an op.
  std::atomic<uint32_t> external_refs = 0;
  int32_t value = 0;                                ///< The number under which `producer` tracks it.
  std::atomic<const Recorder*> producer = nullptr;  ///< The recorder that will compute it, while it is lazy.
  /// To be taken before the next write, because a backward pass will need these elements as they are.
  std::weak_ptr<Snapshot> snapshot;
  std::atomic<bool> awaits_snapshot = false;
  std::atomic<bool> is_lazy = false;  ///< It has no memory yet, because the op that computes it was deferred.
  /// Set with each new external reference, and cleared by whoever wants to learn of the next one.
  bool has_new_external_ref = false;
  bool sizes_vary = false;  ///< Compiled code that reads it should serve any sizes.
};

class Storage final : public RefCounted {
 public:
  /// Has no memory: it only ties together the aliases of a meta tensor or a subclass.
  Storage();
  explicit Storage(size_t bytes);
  /// Borrows memory that `owner` keeps alive.
  Storage(void* data, size_t bytes, std::shared_ptr<void> owner);
  ~Storage() override;

  /// A storage that gets its memory later, from `materialize`.
  static Ref<Storage> lazy(size_t bytes);
  /// Takes away the memory of `donor`, which has as many bytes.
  void materialize(Storage& donor);

  /// Makes whatever uses the contents ask `pager` for them first, or raise if there is none. The tensors over it
  /// remain.
  void evict(Pager* pager);
  /// Frees the memory of an evicted storage, unless other code has its address.
  void free_evicted();
  /// Undoes `evict`. If the memory was freed, the new one is unset.
  void make_resident();
  bool is_evicted() const { return holder_->evicted_; }
  /// Throws if the storage is evicted and has none.
  Pager& pager() const;
  /// Whether any storage of the process is evicted, which spares other programs the search for one.
  static bool any_is_evicted() { return evicted_count_.load(std::memory_order_relaxed) != 0; }

  /// Throws if the storage is still lazy.
  void check_materialized() const;

  /// The same memory with a count of writes of its own.
  Ref<Storage> with_own_version(uint32_t version);
  /// The storage from which `with_own_version` made this one, or else itself.
  Storage& root() const { return *root_; }

  /// The same memory and count of writes, which capture takes for other memory: it knows a storage by one dtype.
  Ref<Storage> for_another_dtype();

  /// Copies the contents to memory of as many bytes that `owner` keeps alive. Every tensor over this storage follows.
  /// Nothing that is deferred may still use the old memory.
  void move_to(void* data, std::shared_ptr<void> owner);
  /// The same with new, larger memory. It throws if others own the memory or have pinned it.
  void grow(size_t bytes);
  /// While it is pinned, the present memory stays valid, even if the storage moves.
  void pin() { ++holder_->pins_; }
  void unpin() { --holder_->pins_; }

  std::byte* data() const { return holder_->data_; }
  size_t bytes() const { return holder_->bytes_; }
  bool is_borrowed() const { return owner_ != nullptr; }
  bool is_inference() const { return inference_; }
  CaptureState& capture() const { return root_->capture_; }

  /// Makes every op that would write to it throw. `what` is a literal that says what the tensor is, and what to do.
  void make_read_only(const char* what) { root_->read_only_ = what; }
  /// What `make_read_only` was given, or null.
  const char* read_only() const { return root_->read_only_; }

  /// Counts writes, so that autograd can tell when a saved tensor has changed.
  uint32_t version() const { return counter_->version_.load(std::memory_order_relaxed); }
  void bump_version() {
    counter_->version_.fetch_add(1, std::memory_order_relaxed);
    if (counter_ != holder_) holder_->writes_through_others_.fetch_add(1, std::memory_order_relaxed);
  }
  /// Counts the writes of ops to the memory, under any version.
  uint32_t writes() const {
    return holder_->version() + holder_->writes_through_others_.load(std::memory_order_relaxed);
  }

 private:
  static std::atomic<int64_t> evicted_count_;

  // A storage that is made from another keeps that one alive through `owner_`.
  Storage* root_ = this;
  Storage* holder_ = this;   ///< Whose memory this has.
  Storage* counter_ = this;  ///< Whose count of writes this has.
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
  std::shared_ptr<void> owner_;
  const char* read_only_ = nullptr;
  CaptureState capture_;
  std::atomic<uint32_t> version_ = 0;
  std::atomic<uint32_t> pins_ = 0;
  std::atomic<uint32_t> writes_through_others_ = 0;
  Pager* pager_ = nullptr;
  bool inference_;
  bool evicted_ = false;
};

}  // namespace pullback::detail
