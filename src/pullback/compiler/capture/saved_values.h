// The values that a compiled forward pass hands to its backward pass.
#pragma once

#include <mutex>

#include "pullback/autograd/saved_tensor.h"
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
  /// `pack` calls the user's saved-tensor hooks, or is null if there are none.
  SavedValues(std::shared_ptr<const Plan> plan, graph::Frame& frame, std::vector<Scalar> scalars,
              const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack);

  /// Returns the `index`th of `Graph::saved`, recomputing it if it was not kept. Under a recorder, the recomputation is
  /// deferred like any other op, and so fuses with the pullbacks.
  Tensor read(size_t index);
  /// Declares that the `index`th saved view will not be read again.
  void release(size_t index);

 private:
  using Pending = SmallVector<graph::ValueId, 16>;

  struct Entry {
    graph::Memory memory;
    Ref<autograd::Packed> packed;
    uint32_t version = 0;
    int32_t readers = 0;
    // Set if other values are recomputed from this one.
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
  std::recursive_mutex mutex_;
};

}  // namespace pullback::capture
