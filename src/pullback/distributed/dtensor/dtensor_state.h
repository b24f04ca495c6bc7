// The subclass state of a DTensor.
#pragma once

#include "pullback/core/dispatch/layers.h"
#include "pullback/distributed/dtensor/view_copies.h"

namespace pullback::distributed::detail {

/// A scope for ops on local parts, which neither autograd nor a transform may see.
class BelowAutograd {
  Scoped<bool> below_{pullback::detail::thread_state.below_autograd, true};
  Scoped<pullback::detail::Level*> no_transform_{pullback::detail::thread_state.level, nullptr};
};

/// A DTensor's geometry is that of the global value, whatever the strides of the local part are. Unless it is a copied
/// view (see view_copies.h), it shares the local part's storage, and so its version counter.
class DTensorState final : public Subclass {
 public:
  DTensorState(Tensor local, Mesh mesh, Placements placements)
      : mesh(std::move(mesh)), placements(std::move(placements)), local_(std::move(local)) {}

  std::optional<Tensors> dispatch(const Call& call) override;
  bool is_complete() const override { return true; }
  Tensor to_plain(const Tensor& self) const override;
  Tensor from_regions(const Tensor& self, FunctionRef<Tensor(const pullback::detail::Region&)> make) const override;
  std::optional<Unwrapped> unwrap(const Tensor& self) override;

  /// This rank's part, without history. `self` is the tensor that has this state.
  const Tensor& local(const Tensor& self);

  bool is_copied_view() const { return gathered_ || reshaped_; }
  /// Makes this DTensor a view of the DTensor `source`. `is_gathered` says whether it needs other ranks' elements, and
  /// must be the same on all ranks.
  void become_view(const Tensor& source, bool is_gathered);
  /// If this is a copied view, passes a write to its local part on to its source.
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
/// This rank's part under the tensor's own placements. A plain tensor is returned as it is.
Tensor part_of(const Tensor& tensor);

}  // namespace pullback::distributed::detail
