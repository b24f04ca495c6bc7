// What the tape holds in place of a tensor that compiled code saves.
#pragma once

#include "pullback/compiler/capture/saved_values.h"

namespace pullback::capture {

/// Held by whichever thread records or runs a capture's segment.
using SegmentMutex = std::recursive_mutex;

/// One saved tensor. If the tensor is lazy, this does not keep it alive, so the partitioner is free to drop and
/// recompute it. Once the segment has run, `unpack` asks `SavedValues` for the elements. A tensor that outlives the
/// segment in any case, such as a weight, is held as eager mode holds it.
class LazySavedTensor final : public autograd::Packed {
 public:
  /// How eager mode would have saved the tensor.
  enum class Holds : uint8_t {
    tensor,
    elements,  ///< Only the elements, or for a leaf its `GradSlot`.
    packed,    ///< What the user's saved-tensor hooks make of it.
  };

  LazySavedTensor(const Tensor& tensor, Holds holds, std::shared_ptr<SegmentMutex> mutex);
  ~LazySavedTensor() override;

  Tensor unpack() override;

  // These may be called only before `forget`.
  Storage& storage() const { return *storage_; }
  DType dtype() const { return dtype_; }
  const Geometry& geometry() const { return geometry_; }
  /// Whether it has been written to since it was saved, which makes unpacking an error.
  bool is_stale() const { return storage_->version() != version_; }

  /// Drops the reference to the storage before the segment runs, so that it does not count as a use of the value. A
  /// tensor that outlives the segment anyway keeps its storage.
  void forget();
  /// Called after the segment has run. From then on, `unpack` reads the `index`th saved view of `values`.
  void resolve(Ref<SavedValues> values, size_t index);

 private:
  Tensor held_tensor() const;
  Tensor checked(Tensor tensor) const;

  Ref<Storage> storage_;
  Geometry geometry_;
  DType dtype_;
  uint32_t version_;
  bool keeps_memory_ = false;
  // At most one of these is set. Through it, `unpack` sees elements that were later assigned to the tensor's `data`.
  Ref<detail::GradSlot> leaf_;
  Tensor tensor_;
  Ref<detail::Reassignment> reassignment_;

  std::shared_ptr<SegmentMutex> mutex_;
  Ref<SavedValues> saved_values_;
  size_t index_ = 0;
};

}  // namespace pullback::capture
