#include "pullback/distributed/dtensor.h"

#include "pullback/autograd/custom_function.h"
#include "pullback/core/host.h"
#include "pullback/distributed/dtensor_state.h"
#include "pullback/ops/ops.h"

namespace pullback::distributed {
namespace {

using detail::local_shape, detail::part_of, detail::without_partials, detail::wrap_local;

const detail::DTensorState& checked_state(const Tensor& tensor, std::string_view op) {
  const detail::DTensorState* state = tensor.defined() ? detail::state_of(tensor) : nullptr;
  check<TypeError>(state != nullptr,
                   "{}: expected a DTensor, but got a plain tensor; distribute_tensor and from_local make one", op);
  return *state;
}

/// The placements of a local tensor's gradient, which must give it the local tensor's shape.
Placements checked_hint(PlacementList hint, const Mesh& mesh, const Placements& placements, ShapeRef shape) {
  if (hint.empty()) return without_partials(placements);
  Placements checked = detail::checked_placements(hint, mesh, std::ssize(shape), "grad_placements");
  for (int dim = 0; dim < mesh.dims(); ++dim) {
    const bool cuts = checked[dim].kind == Placement::shard || placements[dim].kind == Placement::shard;
    check<ValueError>(
        !cuts || checked[dim] == placements[dim] || mesh.size(dim) == 1,
        "grad_placements has {} for mesh dim {}, but a local gradient has the shape of its tensor, which is {}",
        checked[dim], dim, placements[dim]);
  }
  return checked;
}

/// A function of one tensor that saves none.
template <class Forward, class Backward>
Tensor apply_linear(const char* name, const Tensor& input, Forward forward, Backward backward) {
  if (!(input.requires_grad() && is_grad_enabled())) return forward(input);
  return autograd::CustomFunction(
      name, [&](auto&, TensorList x) { return Tensors{forward(x[0])}; },
      [backward = std::move(backward)](auto&, TensorList grad) { return Tensors{backward(grad[0])}; })(input)[0];
}

Tensor plain_alias(const Tensor& tensor) { return Tensor(tensor.impl()->alias()); }

/// A pullback that reads nothing but sizes may give a DTensor a plain gradient.
Tensor as_dtensor(const Tensor& grad, const Mesh& mesh) { return is_dtensor(grad) ? grad : from_local(grad, mesh); }

void verify_replicas(const Tensor& grad, const Mesh& mesh, const Placements& hint, const std::string& line) {
  const NoGrad no_grad;
  for (int dim = 0; dim < mesh.dims(); ++dim) {
    if (hint[dim].kind != Placement::replicate) continue;
    const Tensor first = clone(grad, MemoryFormat::contiguous);
    broadcast(first, 0, mesh.group(dim));
    const Tensor agree = all(isclose(grad, first, 1e-3, 1e-6, true)).to(DType::int64);
    for (int each = 0; each < mesh.dims(); ++each) all_reduce(agree, ReduceOp::min, mesh.group(each));
    check(agree.item<bool>(),
          "the gradient of to_local(){}{} is declared Replicate() on mesh dim {}, but differs between the ranks. "
          "If each rank has a term of it, pass grad_placements with Partial() there",
          line.empty() ? "" : " at ", line, dim);
  }
}

}  // namespace

bool is_dtensor(const Tensor& tensor) { return tensor.defined() && detail::state_of(tensor) != nullptr; }
const Mesh& mesh_of(const Tensor& dtensor) { return checked_state(dtensor, "mesh_of").mesh; }
const Placements& placements_of(const Tensor& dtensor) { return checked_state(dtensor, "placements_of").placements; }

Tensor distribute_tensor(const Tensor& tensor, const Mesh& mesh, PlacementList placements, bool from_first) {
  const Placements checked = detail::checked_placements(placements, mesh, tensor.dim());
  if (is_dtensor(tensor)) {
    check<ValueError>(mesh_of(tensor) == mesh && placements_of(tensor) == checked,
                      "distribute_tensor: this DTensor has another mesh or other placements; use redistribute");
    return tensor;
  }
  check(tensor.is_leaf(), "distribute_tensor: expected a leaf; from_local keeps a tensor's history");
  const NoGrad no_grad;
  const Tensor whole = from_first ? clone(tensor, MemoryFormat::contiguous) : tensor.detach();
  for (int dim = 0; from_first && dim < mesh.dims(); ++dim) broadcast(whole, 0, mesh.group(dim));
  const Tensor local = clone(part_of(whole, mesh, checked), MemoryFormat::contiguous);
  return wrap_local(local, tensor.shape(), mesh, checked).requires_grad_(tensor.requires_grad());
}

Tensor make_dtensor(ShapeRef shape, const Mesh& mesh, PlacementList placements, FunctionRef<Tensor(ShapeRef)> make) {
  const Placements checked = detail::checked_placements(placements, mesh, std::ssize(shape));
  const Placements whole_terms = without_partials(checked);
  const Tensor made = from_local(make(local_shape(mesh, checked, shape)), mesh, whole_terms, shape);
  return redistribute(made, checked);
}

Tensor from_local(const Tensor& local, const Mesh& mesh, PlacementList placements, ShapeRef shape,
                  PlacementList grad_placements) {
  check<TypeError>(!local.impl()->wrapper, "from_local: expected a plain dense tensor, outside of any transform");
  const Placements checked = detail::checked_placements(placements, mesh, local.dim());
  Shape whole = (shape.empty() ? local.shape() : shape).copy();
  for (int dim = 0; shape.empty() && dim < mesh.dims(); ++dim) {
    if (checked[dim].kind == Placement::shard) whole[checked[dim].axis] *= mesh.size(dim);
  }
  if (std::ssize(whole) != local.dim() || local.shape() != local_shape(mesh, checked, whole)) {
    fail<ValueError>("from_local: the local shape {} is not this rank's part of {}", local.shape(), whole);
  }
  const Placements hint = checked_hint(grad_placements, mesh, checked, whole);
  return apply_linear(
      "FromLocal", local, [&](const Tensor& x) { return wrap_local(plain_alias(x), whole, mesh, checked); },
      [mesh, checked, hint](const Tensor& grad) {
        Tensor own = to_local(redistribute(as_dtensor(grad, mesh), hint), checked);
        for (int dim = 0; dim < mesh.dims(); ++dim) {
          if (checked[dim].kind != Placement::partial || checked[dim].op == ReduceOp::sum) continue;
          check<NotImplementedError>(
              checked[dim].op == ReduceOp::avg, "from_local: the terms of a {} have no gradient", checked[dim]);
          own = own / mesh.size(dim);
        }
        return own;
      });
}

Tensor to_local(const Tensor& dtensor, PlacementList grad_placements) {
  const detail::DTensorState& state = checked_state(dtensor, "to_local");
  const Placements hint = checked_hint(grad_placements, state.mesh, state.placements, dtensor.shape());
  const std::optional<std::string> line =
      is_debug_enabled() ? std::optional(pullback::detail::host.source_line()) : std::nullopt;
  return apply_linear(
      "ToLocal", dtensor, [](const Tensor& x) { return plain_alias(part_of(x)); },
      [mesh = state.mesh, placements = state.placements, shape = dtensor.shape().copy(), hint,
       line](const Tensor& grad) {
        if (line) verify_replicas(grad, mesh, hint, *line);
        return from_local(grad, mesh, hint, shape, placements);
      });
}

Tensor redistribute(const Tensor& dtensor, PlacementList placements) {
  const detail::DTensorState& state = checked_state(dtensor, "redistribute");
  const Placements target = detail::checked_placements(placements, state.mesh, dtensor.dim());
  if (target == state.placements) return dtensor;
  const auto forward = [&](const Tensor& x) {
    const NoGrad no_grad;
    const Tensor moved = part_of(x, state.mesh, target);
    const bool shares = moved.impl()->storage == part_of(x).impl()->storage;
    return wrap_local(shares ? clone(moved, MemoryFormat::contiguous) : moved, x.shape(), state.mesh, target);
  };
  return apply_linear(
      "Redistribute", dtensor, forward, [mesh = state.mesh, source = state.placements](const Tensor& given) {
        const Tensor grad = as_dtensor(given, mesh);
        // Where the value was partial, any gradient but a sharded one serves as it is.
        Placements back = source;
        for (int dim = 0; dim < mesh.dims(); ++dim) {
          const Placement own = placements_of(grad)[dim];
          if (source[dim].kind == Placement::partial) back[dim] = own.kind == Placement::shard ? Replicate() : own;
        }
        return redistribute(grad, back);
      });
}

Tensor full_tensor(const Tensor& dtensor, PlacementList grad_placements) {
  return to_local(redistribute(dtensor, {}), grad_placements);
}

}  // namespace pullback::distributed
