// What is behind a DTensor.
#pragma once

#include "pullback/core/layers.h"
#include "pullback/distributed/placement.h"

namespace pullback::distributed::detail {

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

  // A view that needs other ranks' elements is a copy. It is made again when its source has been written to, and writes
  // to it go back to the source.
  bool is_copied_view() const { return source_.defined(); }
  const Tensor& source() const { return source_; }
  void become_copied_view(const Tensor& source);
  void write_back(const Tensor& self);

  const Mesh mesh;
  const Placements placements;

 private:
  Tensor local_;
  Tensor source_;
  uint32_t version_ = 0;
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

/// The elements of `source` that have the geometry of `view`, gathered on every rank.
Tensor gather_window(const Tensor& source, const Geometry& view);

}  // namespace pullback::distributed::detail
