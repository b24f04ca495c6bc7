// The values that a compiled forward pass hands to its backward pass.
#pragma once

#include <mutex>

#include "pullback/autograd/saved_tensor.h"
#include "pullback/compiler/plan/plan.h"
#include "pullback/core/snapshot.h"

namespace pullback::capture {

/// The values that one run of a plan has kept, and those that have been recomputed from them. Each is freed as soon as
/// no `LazySavedTensor` can need it. A write to a kept value is seen by the saved tensors that stand for that value,
/// as in eager mode, and does not change the values that are recomputed from it.
class SavedValues final : public RefCounted {
 public:
  /// `pack` is null, or stands for the user's saved-tensor hooks.
  SavedValues(std::shared_ptr<const Plan> plan, graph::Frame& frame, std::vector<Scalar> scalars,
              const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack);

  /// The `index`th view that the traced graph saved. Under a recorder, its recomputation is only recorded.
  Tensor read(size_t index);
  /// That view will not be read again.
  void release(size_t index);

 private:
  using Pending = SmallVector<graph::ValueId, 16>;

  struct Entry {
    graph::Memory memory;
    Ref<autograd::Packed> packed;
    uint32_t version = 0;
    int32_t readers = 0;
    // If other values are recomputed from it.
    std::shared_ptr<detail::Snapshot> snapshot;
    int64_t snapshot_offset = 0;  ///< The offset of the memory that the snapshot is of.

    bool is_present() const { return memory.storage || packed; }
  };

  void hold(graph::ValueId value, graph::Memory memory);
  void preserve(graph::ValueId value, const graph::Memory& memory);
  const graph::Memory& checked_memory(graph::ValueId value);
  graph::Memory original_memory(graph::ValueId value);
  void unpack(graph::ValueId value);
  void recompute(const graph::Node& node);
  void drop_readers(Pending values);

  std::shared_ptr<const Plan> plan_;
  std::vector<Scalar> scalars_;
  std::vector<Entry> entries_;  ///< For each traced value.
  std::recursive_mutex mutex_;
};

}  // namespace pullback::capture
