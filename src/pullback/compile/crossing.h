// What the tape holds in place of the tensors that compiled code saves.
#pragma once

#include <mutex>

#include "pullback/autograd/saved_tensor.h"
#include "pullback/compile/plan.h"

namespace pullback::capture {

/// The values that one run of a plan has kept, and those that have been recomputed from them. Each is freed as soon as
/// no slot can need it.
class Crossing final : public RefCounted {
 public:
  /// `pack` is null, or stands for the user's saved-tensor hooks.
  Crossing(std::shared_ptr<const Plan> plan, graph::Frame& frame, std::vector<Scalar> scalars,
           const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack);

  /// The `index`th window that the traced graph saved. Under a recorder, its recomputation is only recorded.
  Tensor read(size_t index);
  /// That window will not be read again.
  void release(size_t index);

 private:
  using Pending = SmallVector<graph::ValueId, 16>;

  struct Entry {
    graph::Memory memory;
    Ref<autograd::Packed> packed;
    uint32_t version = 0;
    int32_t readers = 0;

    bool is_present() const { return memory.storage || packed; }
  };

  std::unique_lock<std::recursive_mutex> lock();
  const graph::Memory& checked_memory(graph::ValueId value);
  void unpack(graph::ValueId value);
  void recompute(const graph::Node& node);
  void drop_readers(Pending values);

  std::shared_ptr<const Plan> plan_;
  std::vector<Scalar> scalars_;
  std::vector<Entry> entries_;  ///< For each traced value.
  std::recursive_mutex mutex_;
};

/// One saved tensor. Until its segment has run it is the tensor's memory, which does not count as a use of it.
class Slot final : public autograd::Packed {
 public:
  /// If it `follows_leaf`, it sees other elements that the tensor is given through `data`, as a saved leaf does.
  Slot(const Tensor& tensor, bool follows_leaf);
  ~Slot() override;

  Tensor unpack() override;

  // Before `forget`.
  Storage& storage() const { return *storage_; }
  DType dtype() const { return dtype_; }
  const Geometry& geometry() const { return geometry_; }
  /// Whether it has been written to since it was saved, which makes unpacking an error.
  bool is_stale() const { return storage_->version() != version_; }

  /// Gives up the memory, before its segment runs.
  void forget() { storage_ = nullptr; }
  /// Stands for the `index`th saved window from now on.
  void resolve(Ref<Crossing> crossing, size_t index);

 private:
  Ref<Storage> storage_;
  Geometry geometry_;
  DType dtype_;
  uint32_t version_;
  Ref<detail::GradSlot> leaf_;
  Ref<Storage> leaf_storage_;
  Ref<Crossing> crossing_;
  size_t index_ = 0;
};

}  // namespace pullback::capture
