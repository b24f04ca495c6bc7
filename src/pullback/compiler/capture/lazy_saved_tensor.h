// What the tape holds in place of a tensor that compiled code saves.
#pragma once

#include "pullback/compiler/capture/saved_values.h"

namespace pullback::capture {

/// One saved tensor. If the tensor is lazy, this does not keep it alive, so the partitioner is free to drop and
/// recompute it. Once the segment has run, `unpack` asks `SavedValues` for the elements. A tensor that outlives the
/// segment in any case, such as a weight, is held as eager mode holds it.
class LazySavedTensor final : public autograd::Packed {
 public:
  /// How eager mode would have saved the tensor.
  enum class Holds : uint8_t {
    tensor,
    elements,  ///< Only the elements, or for a leaf its `GradSlot`.
    packed,    ///< As saved-tensor hooks do, which see no later assignment to `data`.
  };

  /// `is_exposed` says that a custom function has saved the tensor.
  LazySavedTensor(const Tensor& tensor, Holds holds, bool is_exposed, std::shared_ptr<SegmentMutex> mutex);
  ~LazySavedTensor() override;

  Tensor unpack() override;
  void allow_stand_in(Tensor (*make)(const Tensor&)) override { make_stand_in_ = make; }
  bool is_stand_in() const override { return is_stand_in_; }

  /// The values from which `unpack` will read the saved view `index`, or null if it will not. The segment must not be
  /// running on another thread.
  SavedValues* source() const;
  size_t index() const { return index_; }
  /// Without a `source`: the elements that `unpack` would return, or none if it would throw. They may belong to a
  /// tensor, which `owner` then keeps alive.
  Elements held_elements(Tensor& owner) const;

  bool is_exposed() const { return is_exposed_; }
  /// Whether `unpack` may return another tensor than the saved one.
  bool can_be_replaced() const {
    return make_stand_in_ != nullptr && !keeps_memory_ && !(reassignment_ && reassignment_->elements);
  }
  /// Records the ops of the stand-in, and holds that from then on. If the program `keeps` the saved tensor and writes
  /// to it, `unpack` goes back to that, and so has eager mode's result or error.
  void replace(bool keeps);

  // These may be called only before `forget`.
  Elements elements() const { return {storage_.get(), &geometry_, dtype_}; }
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
  /// The saved tensor, after a stand-in has replaced it.
  struct Original {
    Ref<Storage> storage;  ///< Until the segment has run.
    Geometry geometry;
    uint32_t version;
    std::shared_ptr<detail::Snapshot> watch = {};
  };

  Tensor held_tensor() const;
  static Tensor checked(Tensor tensor, uint32_t version);
  Ref<Storage> written_original() const {
    return original_ && original_->watch ? original_->watch->written() : nullptr;
  }

  Ref<Storage> storage_;
  Geometry geometry_;
  DType dtype_;
  uint32_t version_;
  Tensor (*make_stand_in_)(const Tensor&) = nullptr;
  std::unique_ptr<Original> original_;
  bool is_stand_in_ = false;
  bool is_exposed_;
  bool keeps_memory_ = false;
  // At most one of these is set. Through it, `unpack` sees elements that were later assigned to the tensor's `data`.
  Ref<detail::GradSlot> leaf_;
  Tensor tensor_;
  Ref<detail::Reassignment> reassignment_;

  std::shared_ptr<SegmentMutex> mutex_;
  Ref<SavedValues> saved_values_;
  size_t index_ = 0;
};

/// A saved tensor of a subclass, such as a DTensor, whose part in this process is saved like any other tensor.
class WrappedSavedTensor final : public autograd::Packed {
 public:
  WrappedSavedTensor(Ref<autograd::Packed> part, std::function<Tensor(Tensor)> wrap)
      : part_(std::move(part)), wrap_(std::move(wrap)) {}

  Tensor unpack() override { return wrap_(part_->unpack()); }
  void allow_stand_in(Tensor (*make)(const Tensor&)) override { part_->allow_stand_in(make); }
  bool is_stand_in() const override { return part_->is_stand_in(); }

 private:
  Ref<autograd::Packed> part_;
  std::function<Tensor(Tensor)> wrap_;
};

}  // namespace pullback::capture
