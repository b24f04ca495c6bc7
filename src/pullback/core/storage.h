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
  /// How many recorders have deferred ops that read or write the memory. The count stays above 0 for a lazy storage
  /// whose ops have failed, and for an evicted storage, so that every use of those takes the slow path.
  std::atomic<uint32_t> pending_uses = 0;
  /// How many of those recorders have deferred a write.
  std::atomic<uint32_t> pending_writes = 0;
  /// How many holders outside the dispatcher, such as NumPy arrays, have the address and may use it without an op.
  std::atomic<uint32_t> external_refs = 0;
  int32_t value = 0;                                ///< The index under which `producer` tracks the storage.
  std::atomic<const Recorder*> producer = nullptr;  ///< The recorder that will compute it, while it is lazy.
  /// The snapshot that must be copied before the next write, because a backward pass needs the present elements.
  std::weak_ptr<Snapshot> snapshot;
  std::atomic<bool> awaits_snapshot = false;
  std::atomic<bool> is_lazy = false;  ///< The storage has no memory yet, because the op that computes it was deferred.
  /// Set when an external reference is made. `GatheredParameters` clears it in order to detect the next one.
  bool has_new_external_ref = false;
  bool sizes_vary = false;  ///< Compiled code that reads the storage should serve any sizes.
};

class Storage final : public RefCounted {
 public:
  /// Makes a storage without memory, which only ties together the aliases of a meta tensor or a subclass.
  Storage();
  explicit Storage(size_t bytes);
  /// Borrows memory that `owner` keeps alive.
  Storage(void* data, size_t bytes, std::shared_ptr<void> owner);
  ~Storage() override;

  /// A storage that gets its memory later, from `materialize`.
  static Ref<Storage> lazy(size_t bytes);
  /// Gives a lazy storage its memory by taking that of `donor`, which must have the same size.
  void materialize(Storage& donor);

  /// Marks the contents as absent. Whatever uses them then asks `pager` to restore them first, or throws if `pager` is
  /// null. The tensors over this storage stay valid.
  void evict(Pager* pager);
  /// Frees the memory of an evicted storage, unless other code has its address.
  void free_evicted();
  /// Undoes `evict`. If the memory was freed, new uninitialised memory is allocated.
  void make_resident();
  bool is_evicted() const { return holder_->evicted_; }
  /// The pager of an evicted storage. Throws if there is none.
  Pager& pager() const;
  /// Whether any storage of the process is evicted. Programs that evict nothing can then skip the test of each operand.
  static bool any_is_evicted() { return evicted_count_.load(std::memory_order_relaxed) != 0; }

  /// Throws if the storage is still lazy.
  void check_materialized() const;

  /// Returns a storage that shares this memory but has its own version counter, as `Tensor.data` needs.
  Ref<Storage> with_own_version(uint32_t version);
  /// The storage from which `with_own_version` made this one, or else itself.
  Storage& root() const { return *root_; }

  /// Returns a storage that shares this memory and version counter, for a view of another dtype. Capture tracks each
  /// storage under a single dtype, so it treats the result as separate memory with an external reference.
  Ref<Storage> for_another_dtype();

  /// Copies the contents to `data`, which has the same size and which `owner` keeps alive. Every tensor over this
  /// storage uses the new memory from then on. No deferred op may still use the old memory.
  void move_to(void* data, std::shared_ptr<void> owner);
  /// Moves the contents to new, larger memory. Throws if the present memory is borrowed or pinned.
  void grow(size_t bytes);
  /// While the storage is pinned, its present memory stays valid, even after `move_to`.
  void pin() { ++holder_->pins_; }
  void unpin() { --holder_->pins_; }

  std::byte* data() const { return holder_->data_; }
  size_t bytes() const { return holder_->bytes_; }
  bool is_borrowed() const { return owner_ != nullptr; }
  bool is_inference() const { return inference_; }
  CaptureState& capture() const { return root_->capture_; }

  /// Makes every op that would write to the storage throw. `what` is a string literal for the error message, which says
  /// what the tensor is and what to do instead.
  void make_read_only(const char* what) { root_->read_only_ = what; }
  /// What `make_read_only` was given, or null.
  const char* read_only() const { return root_->read_only_; }

  /// Counts writes, so that autograd can tell when a saved tensor has changed.
  uint32_t version() const { return counter_->version_.load(std::memory_order_relaxed); }
  void bump_version() {
    counter_->version_.fetch_add(1, std::memory_order_relaxed);
    if (counter_ != holder_) holder_->writes_through_others_.fetch_add(1, std::memory_order_relaxed);
  }
  /// Counts all writes by ops to the memory, including those through storages that have their own version counter.
  uint32_t writes() const {
    return holder_->version() + holder_->writes_through_others_.load(std::memory_order_relaxed);
  }

 private:
  static std::atomic<int64_t> evicted_count_;

  // A storage that is made from another keeps that one alive through `owner_`.
  Storage* root_ = this;
  Storage* holder_ = this;   ///< The storage that holds the pointer to the memory.
  Storage* counter_ = this;  ///< The storage that holds the version counter.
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
