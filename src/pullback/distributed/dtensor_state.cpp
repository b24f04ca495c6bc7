#include "pullback/distributed/dtensor_state.h"

#include "pullback/core/kernel_support.h"
#include "pullback/distributed/dtensor.h"
#include "pullback/ops/window.h"
#include "pullback/sym/shape_math.h"

namespace pullback::distributed::detail {
namespace {

using pullback::detail::Level;

/// For ops on local parts, which neither autograd nor a transform may see.
class BelowAutograd {
  Scoped<bool> below_{pullback::detail::thread_state.below_autograd, true};
  Scoped<Level*> no_transform_{pullback::detail::thread_state.level, nullptr};
};

Tensor whole_of(const Tensor& dtensor) {
  const Mesh& mesh = state_of(dtensor)->mesh;
  return part_of(dtensor, mesh, Placements(mesh.dims()));
}

SymInt offset_within(const Tensor& source, const Geometry& view) {
  const Geometry& own = source.geometry();
  const SymInt offset = view.offset - own.offset, span = memory_span(view.shape, view.strides);
  check<NotImplementedError>(span == 0 || (offset >= 0 && offset + span <= memory_span(own.shape, own.strides)),
                             "a view of a DTensor must lie within it");
  return span == 0 ? 0 : offset;
}

}  // namespace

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

Tensor gather_window(const Tensor& source, const Geometry& view) {
  const BelowAutograd below;
  return pullback::detail::read_window_op(
      whole_of(source), source.geometry().strides, view.shape, view.strides, offset_within(source, view));
}

Tensor DTensorState::to_plain(const Tensor& self) const { return full_tensor(self); }

void DTensorState::become_copied_view(const Tensor& source) {
  const DTensorState& state = *state_of(source);
  source_ = state.is_copied_view() ? state.source_ : Tensor(source.impl()->alias());
  version_ = source_.impl()->storage->version();
}

const Tensor& DTensorState::local(const Tensor& self) {
  if (!is_copied_view()) return local_;
  if (const uint32_t version = source_.impl()->storage->version(); version != version_) {
    version_ = version;
    local_ = part_of(gather_window(source_, self.geometry()), mesh, placements);
  }
  return local_;
}

void DTensorState::write_back(const Tensor& self) {
  const BelowAutograd below;
  const Geometry& view = self.geometry();
  const Tensor whole = pullback::detail::write_window_op(
      whole_of(source_), source_.geometry().strides, view.shape, view.strides, offset_within(source_, view),
      whole_of(self));
  part_of(source_).copy_(part_of(whole, mesh, state_of(source_)->placements));
}

}  // namespace pullback::distributed::detail
