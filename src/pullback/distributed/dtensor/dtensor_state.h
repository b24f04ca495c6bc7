// What is behind a DTensor.
#pragma once

#include "pullback/core/dispatch/layers.h"
#include "pullback/distributed/dtensor/view_copies.h"

namespace pullback::distributed::detail {

/// For ops on local parts, which neither autograd nor a transform may see.
class BelowAutograd {
  Scoped<bool> below_{pullback::detail::thread_state.below_autograd, true};
  Scoped<pullback::detail::Level*> no_transform_{pullback::detail::thread_state.level, nullptr};
};

/// The tensor's geometry is that of the whole value, whatever the layout of the local part is. Unless it is a copied
/// view, it has the local part's storage, so the two count writes together.
class DTensorState final : public Subclass {
 public:
  DTensorState(Tensor local, Mesh mesh, Placements placements)
      : mesh(std::move(mesh)), placements(std::move(placements)), local_(std::move(local)) {}

  std::optional<Tensors> dispatch(const Call& call) override;
  bool is_complete() const override { return true; }
  Tensor to_plain(const Tensor& self) const override;

  /// This rank's part, without history. `self` is the tensor that has this state.
  const Tensor& local(const Tensor& self);

  bool is_copied_view() const { return gathered_ || reshaped_; }
  /// Makes it follow the DTensor `source`, of which it is a view. `is_gathered` must be the same on all ranks.
  void become_view(const Tensor& source, bool is_gathered);
  /// Passes a write to the local part on to the source, if that is a copy.
  void write_back(const Tensor& self) const;

  const Mesh mesh;
  const Placements placements;

 private:
  Tensor local_;
  Ref<GatheredView> gathered_;
  Ref<ReshapedPart> reshaped_;
};

/// Null unless it is a DTensor.
inline DTensorState* state_of(const Tensor& tensor) { return subclass_of<DTensorState>(tensor); }

/// `local` must have no history.
Tensor wrap_local(Tensor local, Geometry geometry, const Mesh& mesh, Placements placements);
Tensor wrap_local(Tensor local, ShapeRef shape, const Mesh& mesh, Placements placements);

/// This rank's part of a DTensor, or of a plain tensor that counts as replicated, under some placements. It has no
/// history, and may share the tensor's memory.
Tensor part_of(const Tensor& tensor, const Mesh& mesh, PlacementList placements);
/// Under its own placements. A plain tensor is its own part.
Tensor part_of(const Tensor& tensor);

}  // namespace pullback::distributed::detail
