// The values that a compiled forward pass hands to its backward pass.
#pragma once

#include "pullback/autograd/saved_tensor.h"
#include "pullback/compiler/capture/elements.h"
#include "pullback/compiler/capture/segment_mutex.h"
#include "pullback/compiler/plan/plan.h"
#include "pullback/core/snapshot.h"

namespace pullback::capture {

/// The values that one run of a plan has kept for backward, and those that have been recomputed from them. Each is
/// freed as soon as no `LazySavedTensor` can need it.
///
/// If the program writes to a kept value, unpacking a saved tensor that is that value throws, as in eager mode. Values
/// that are recomputed from it are unaffected, because they are computed from a snapshot.
class SavedValues final : public RefCounted {
 public:
  /// `kept(value)` is the memory of each value that the cut keeps. `pack` calls the user's saved-tensor hooks, or is
  /// null if there are none.
  SavedValues(std::shared_ptr<const Plan> plan, FunctionRef<graph::Memory(graph::ValueId)> kept,
              std::vector<Scalar> scalars, const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack = nullptr);

  /// Returns the `index`th of `Graph::saved`, recomputing it if it was not kept. Under a recorder, the recomputation is
  /// deferred like any other op, and so fuses with the pullbacks.
  Tensor read(size_t index);
  /// Declares that the `index`th saved view will not be read again.
  void release(size_t index);

  // For a pass that is traced, and so does its own recomputing.

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  const std::vector<Scalar>& scalars() const { return scalars_; }
  /// Whether nothing has been packed or recomputed.
  bool is_as_kept() const { return is_as_kept_; }
  /// The elements of a kept value, or none if it has been freed or written to.
  Elements intact(graph::ValueId value) const;
  /// Lets `release` do nothing until `resume_releases`. A whole pass usually releases everything, and then this object
  /// is destroyed before it has had to work out what each release frees.
  void postpone_releases();
  void resume_releases();

 private:
  using Pending = SmallVector<graph::ValueId, 16>;

  struct Entry {
    graph::Memory memory;
    Ref<autograd::Packed> packed;
    uint32_t version = 0;
    int32_t readers = 0;
    // Set if other values are recomputed from this one, and the program can reach it.
    std::shared_ptr<detail::Snapshot> snapshot;
    int64_t snapshot_offset = 0;  ///< What `memory.offset` was when the snapshot was requested.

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
  bool is_as_kept_;
  std::optional<SmallVector<uint32_t, 16>> postponed_;
  SegmentMutex mutex_;
};

}  // namespace pullback::capture
