#include "pullback/distributed/dtensor/dtensor.h"

#include <numeric>

#include "pullback/autograd/function/custom_function.h"
#include "pullback/autograd/history.h"
#include "pullback/core/conversion.h"
#include "pullback/core/host.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/sum.h"

namespace pullback::distributed {
namespace {

using detail::local_shape, detail::part_of, detail::without_partials, detail::wrap_local;

const detail::DTensorState& checked_state(const Tensor& tensor, std::string_view op) {
  const detail::DTensorState* state = tensor.defined() ? detail::state_of(tensor) : nullptr;
  check<TypeError>(state != nullptr,
                   "{}: expected a DTensor, but got a plain tensor; distribute_tensor and from_local make one", op);
  return *state;
}

/// Checks `grad_placements`, the layout that the user states for a gradient, or supplies the default. They must give
/// the gradient the shape of the local tensor.
Placements checked_grad_layout(PlacementList grad_layout, const Mesh& mesh, const Placements& placements,
                               ShapeRef shape) {
  if (grad_layout.empty()) return without_partials(placements);
  Placements checked = detail::checked_placements(grad_layout, mesh, std::ssize(shape), "grad_placements");
  for (int dim = 0; dim < mesh.dims(); ++dim) {
    const bool cuts = checked[dim].kind == Placement::shard || placements[dim].kind == Placement::shard;
    check<ValueError>(
        !cuts || checked[dim] == placements[dim] || mesh.size(dim) == 1,
        "grad_placements has {} for mesh dim {}, but a local gradient has the shape of its tensor, which is {}",
        checked[dim], dim, placements[dim]);
  }
  return checked;
}

/// Applies a linear function of one tensor as a custom function that saves nothing. Only `backward` outlives the call,
/// so the other two may capture by reference.
template <class Forward, class Backward>
Tensor apply_linear(const char* name, const Tensor& input, Forward forward, Backward backward,
                    FunctionRef<Tensor(const Tensor&)> same_for_tangent) {
  const bool may_have_tangent = pullback::detail::thread_state.dual_level != 0;
  if (!may_have_tangent && !(input.requires_grad() && is_grad_enabled())) return forward(input);
  return autograd::CustomFunction(
      name, [&](auto&, TensorList x) { return Tensors{forward(x[0])}; },
      [backward = std::move(backward)](auto&, TensorList grad) { return Tensors{backward(grad[0])}; },
      [&](auto&, TensorList tangent) { return Tensors{same_for_tangent(tangent[0])}; })(input)[0];
}

Tensor plain_alias(const Tensor& tensor) { return Tensor(tensor.impl()->alias()); }

/// A pullback that reads nothing but sizes may give a DTensor a plain gradient.
Tensor as_dtensor(const Tensor& grad, const Mesh& mesh) { return is_dtensor(grad) ? grad : from_local(grad, mesh); }

void verify_replicas(const Tensor& grad, const Mesh& mesh, const Placements& grad_layout, const std::string& line) {
  const NoGrad no_grad;
  for (int dim = 0; dim < mesh.dims(); ++dim) {
    if (grad_layout[dim].kind != Placement::replicate) continue;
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

Tensor wrap_with_history(const Tensor& local, const Mesh& mesh, const Placements& placements, ShapeRef shape,
                         const Placements& grad_layout) {
  return apply_linear(
      "FromLocal", local, [&](const Tensor& x) { return wrap_local(plain_alias(x), shape, mesh, placements); },
      [mesh, placements, grad_layout](const Tensor& grad) {
        Tensor own = local_value(redistribute(as_dtensor(grad, mesh), grad_layout), placements);
        for (int dim = 0; dim < mesh.dims(); ++dim) {
          if (placements[dim].kind != Placement::partial || placements[dim].op == ReduceOp::sum) continue;
          check<NotImplementedError>(
              placements[dim].op == ReduceOp::avg, "from_local: the terms of a {} have no gradient", placements[dim]);
          own = own / mesh.size(dim);
        }
        return own;
      },
      [&](const Tensor& tangent) { return from_local(tangent, mesh, placements, shape, grad_layout); });
}

Tensor unwrap_with_history(const Tensor& dtensor, const Placements& grad_layout) {
  const detail::DTensorState& state = *detail::state_of(dtensor);
  const std::optional<std::string> line =
      is_debug_enabled() ? std::optional(pullback::detail::host.source_line()) : std::nullopt;
  const auto forward = [&](const Tensor& x) {
    if (!state.is_copied_view()) return plain_alias(part_of(x));
    const detail::BelowAutograd below;
    return clone(part_of(x));
  };
  return apply_linear(
      "ToLocal", dtensor, forward,
      [mesh = state.mesh, placements = state.placements, shape = dtensor.shape().copy(), grad_layout,
       line](const Tensor& grad) {
        if (line) verify_replicas(grad, mesh, grad_layout, *line);
        return from_local(grad, mesh, grad_layout, shape, placements);
      },
      [&](const Tensor& tangent) {
        return local_value(redistribute(as_dtensor(tangent, state.mesh), state.placements), grad_layout);
      });
}

/// Tells autograd that a DTensor and its local part are a source and its view. Either of them may be the source.
class LocalPartView final : public pullback::detail::Conversion {
 public:
  /// Registers `view` as a view of `source`, where they share memory, and returns it.
  static Tensor track(Tensor view, const Tensor& source, const Placements& grad_layout) {
    const Tensor& dtensor = is_dtensor(source) ? source : view;
    // Under `no_grad` the result is detached, as it is in PyTorch.
    if (is_grad_enabled() && is_dtensor(view) != is_dtensor(source) && pullback::detail::as_lifted(view) == nullptr &&
        !detail::state_of(dtensor)->is_copied_view())
      autograd::detail::track_conversion(view, source, make_ref<LocalPartView>(dtensor, grad_layout));
    return view;
  }

  LocalPartView(const Tensor& dtensor, Placements grad_layout)
      : mesh_(mesh_of(dtensor)),
        placements_(placements_of(dtensor)),
        grad_layout_(std::move(grad_layout)),
        shape_(dtensor.shape().copy()) {}

  Tensor to_view(const Tensor& source) const override {
    return is_dtensor(source) ? unwrap_with_history(source, grad_layout_)
                              : wrap_with_history(source, mesh_, placements_, shape_, grad_layout_);
  }

  // With a gradient layout other than the default, or partial terms that are not summed, the gradients of the two
  // directions are not inverses of each other. Differentiating through such a write throws.
  Tensor to_source(const Tensor& view) const override {
    const auto is_no_sum = [](Placement each) { return each.kind == Placement::partial && each.op != ReduceOp::sum; };
    if (grad_layout_ == without_partials(placements_) && std::ranges::none_of(placements_, is_no_sum))
      return to_view(view);
    const auto refuse = [](const Tensor&) -> Tensor {
      fail<NotImplementedError>(
          "a tensor cannot be differentiated after a write to what from_local or to_local has made of it with "
          "grad_placements; write to a clone()");
    };
    return apply_linear("WriteToLocal", view, [&](const Tensor& x) { return to_view(x); }, refuse, refuse);
  }

 private:
  Mesh mesh_;
  Placements placements_;
  Placements grad_layout_;
  Shape shape_;
};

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
  const Placements grad_layout = checked_grad_layout(grad_placements, mesh, checked, whole);
  return LocalPartView::track(wrap_with_history(local, mesh, checked, whole, grad_layout), local, grad_layout);
}

Tensor from_uneven_local(const Tensor& local, const Mesh& mesh, PlacementList placements) {
  const Placements checked = detail::checked_placements(placements, mesh, local.dim());
  Shape whole = local.shape().copy();
  // Later dims of the mesh split the shards of earlier ones, so the sizes are summed from the last dim to the first.
  for (int dim = mesh.dims() - 1; dim >= 0; --dim) {
    if (checked[dim].kind != Placement::shard) continue;
    SymInt& length = whole[checked[dim].axis];
    Ints lengths;
    for (const std::string& each : all_gather_bytes(std::to_string(length.value()), mesh.group(dim)))
      lengths.push_back(std::stoll(each));
    length = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
    for (int member = 0; member < mesh.size(dim); ++member) {
      check<ValueError>(lengths[member] == detail::shard_of({0, length.value()}, mesh.size(dim), member).length,
                        "the ranks' parts of axis {} have the lengths {}, which is not how chunk() cuts {}",
                        checked[dim].axis, ShapeRef(lengths), length);
    }
  }
  return from_local(local, mesh, checked, whole);
}

Tensor to_local(const Tensor& dtensor, PlacementList grad_placements) {
  Tensor local = local_value(dtensor, grad_placements);
  if (detail::state_of(dtensor)->is_copied_view()) {
    local.impl()->storage->make_read_only(
        "the local part of this view of a DTensor, which is a copy. Write to the view "
        "itself, or to a clone()");
  }
  return local;
}

Tensor local_value(const Tensor& dtensor, PlacementList grad_placements) {
  const detail::DTensorState& state = checked_state(dtensor, "to_local");
  const Placements grad_layout = checked_grad_layout(grad_placements, state.mesh, state.placements, dtensor.shape());
  return LocalPartView::track(unwrap_with_history(dtensor, grad_layout), dtensor, grad_layout);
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
      "Redistribute", dtensor, forward,
      [mesh = state.mesh, source = state.placements](const Tensor& given) {
        const Tensor grad = as_dtensor(given, mesh);
        // On a dim where the source was partial, a replicated or partial gradient is valid as it is. Only a sharded one
        // is gathered.
        Placements back = source;
        for (int dim = 0; dim < mesh.dims(); ++dim) {
          const Placement own = placements_of(grad)[dim];
          if (source[dim].kind == Placement::partial) back[dim] = own.kind == Placement::shard ? Replicate() : own;
        }
        return redistribute(grad, back);
      },
      [&](const Tensor& tangent) { return redistribute(as_dtensor(tangent, state.mesh), target); });
}

Tensor full_tensor(const Tensor& dtensor, PlacementList grad_placements) {
  return local_value(redistribute(dtensor, {}), grad_placements);
}

}  // namespace pullback::distributed
