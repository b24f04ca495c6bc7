#include "pullback/distributed/dtensor/dtensor_state.h"

#include "pullback/distributed/dtensor/dtensor.h"
#include "pullback/sym/shape_math.h"

namespace pullback::distributed::detail {

Tensor wrap_local(Tensor local, Geometry geometry, const Mesh& mesh, Placements placements) {
  const pullback::detail::TensorImpl& own = *local.impl();
  auto impl = make_ref<pullback::detail::TensorImpl>(own.storage, std::move(geometry), own.dtype, own.device);
  impl->wrapper_kind = pullback::detail::Wrapper::subclass;
  impl->wrapper = make_ref<DTensorState>(std::move(local), mesh, std::move(placements));
  return Tensor(std::move(impl));
}

Tensor wrap_local(Tensor local, ShapeRef shape, const Mesh& mesh, Placements placements) {
  return wrap_local(std::move(local), {shape.copy(), contiguous_strides(shape), 0}, mesh, std::move(placements));
}

std::optional<Subclass::Unwrapped> DTensorState::unwrap(const Tensor& self) {
  if (is_copied_view()) return std::nullopt;
  return Unwrapped{local_, [geometry = self.geometry(), mesh = mesh, placements = placements](Tensor part) {
                     return wrap_local(std::move(part), geometry, mesh, placements);
                   }};
}

Tensor part_of(const Tensor& tensor, const Mesh& mesh, PlacementList placements) {
  DTensorState* state = state_of(tensor);
  const Placements own = state != nullptr ? state->placements : Placements(mesh.dims());
  const Tensor& local = state != nullptr ? state->local(tensor) : tensor;
  if (PlacementList(own) == placements) return local;
  const BelowAutograd below;
  return move_local(local, tensor.shape(), mesh, own, placements);
}

Tensor part_of(const Tensor& tensor) {
  DTensorState* state = state_of(tensor);
  return state != nullptr ? state->local(tensor) : tensor;
}

Tensor DTensorState::to_plain(const Tensor& self) const { return full_tensor(self); }

void DTensorState::become_view(const Tensor& source, bool is_gathered) {
  const DTensorState& state = *state_of(source);
  if (is_gathered || state.gathered_) {
    gathered_ = make_ref<GatheredView>(state.gathered_ ? state.gathered_->source() : source);
  } else if (local_.impl()->storage != state.local_.impl()->storage) {
    reshaped_ = make_ref<ReshapedPart>(state.local_, local_, state.reshaped_);
  } else {
    reshaped_ = state.reshaped_;
  }
}

Tensor DTensorState::from_regions(const Tensor& self, FunctionRef<Tensor(const pullback::detail::Region&)> make) const {
  const Placements spread = without_partials(placements);
  pullback::detail::Region region{local_shape(mesh, spread, self.shape())};
  for (int64_t axis = 0; axis < self.dim(); ++axis) {
    region.whole.push_back(self.size(axis));
    region.origin.push_back(local_range(mesh, spread, axis, self.size(axis)).first);
  }
  return wrap_local(make(region), self.shape(), mesh, spread);
}

const Tensor& DTensorState::local(const Tensor& self) {
  if (gathered_) gathered_->refresh(self, local_);
  if (reshaped_) reshaped_->refresh();
  return local_;
}

void DTensorState::write_back(const Tensor& self) const {
  if (gathered_) gathered_->write_back(self);
  if (reshaped_) reshaped_->write_back();
}

}  // namespace pullback::distributed::detail
