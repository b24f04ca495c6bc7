// Runs an op on DTensors. The op's shape or view rule gives the global geometry of the results, and running the op on
// the local parts gives their elements.
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/distributed/dtensor/strategy.h"

namespace pullback::distributed::detail {
namespace {

using pullback::detail::TensorMeta, pullback::detail::Geometries, pullback::detail::KernelForm,
    pullback::detail::ParamType;

using pullback::detail::TensorImpl;

void check_one_mesh(const Call& call, const Mesh& mesh) {
  for_each_tensor(call.args, [&](size_t, const Tensor& tensor) {
    const DTensorState* state = state_of(tensor);
    check<ValueError>(state == nullptr || state->mesh == mesh, "{}: the operands are on different meshes, {} and {}",
                      call.op.public_name(), mesh, state != nullptr ? state->mesh : mesh);
  });
}

/// The global geometry of each result. An omitted result gets an empty shape.
Geometries global_results(const Call& call) {
  if (call.op.is_view()) {
    // A view rule may check that the view fits its storage, which holds only the local part. Meta tensors skip that
    // check.
    const MappedArgs args(call.args, [](size_t, const Tensor& t) {
      return Tensor(make_ref<TensorImpl>(t.impl()->storage, Geometry(t.geometry()), t.dtype(), Device::meta));
    });
    return call.op.view_rule(args);
  }
  Geometries geometries;
  for (TensorMeta& meta : call.op.shape_rule(call)) {
    Shape strides = meta.strides.empty() ? contiguous_strides(meta.shape) : std::move(meta.strides);
    geometries.push_back({std::move(meta.shape), std::move(strides), 0});
  }
  return geometries;
}

Tensors run_locally(const Call& call, const Mesh& mesh, const Strategy& strategy, const Geometries& globals,
                    bool in_place) {
  size_t next = 0;
  MappedArgs args(call.args, [&](size_t position, const Tensor& tensor) {
    const Placements& wanted = strategy.operands[next++];
    const DTensorState* state = state_of(tensor);
    // Of a prototype, only the shape matters.
    const bool fits = position == 0 && call.op.first_is_prototype && state != nullptr &&
                      local_shape(mesh, wanted, tensor.shape()) == part_of(tensor).geometry().shape;
    return fits ? part_of(tensor) : part_of(tensor, mesh, wanted);
  });
  Shape shape;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.op.params()[i].type == ParamType::shape)
      args[i] = shape = local_shape(mesh, strategy.results[0], globals[0].shape);
  }
  // A view of the local part may be impossible although the global strides allow it, so this uses `reshape`.
  if (call.op.form.kind == KernelForm::reshape) return {args[0].as<Tensor>().reshape(shape)};
  return pullback::dispatch({call.op, args, in_place});
}

/// Runs an op that writes lists of tensors, such as an optimizer's step. Such an op is elementwise, so it runs on the
/// local parts, with each operand placed like the tensor at the same index of the first list.
Tensors update_lists(const Call& call) {
  const TensorList targets = call.args[0].tensors();
  SmallVector<size_t, 8> next(call.args.size(), 0);
  const MappedArgs args(call.args, [&](size_t position, const Tensor& tensor) {
    const Tensor& target = targets[next[position]++];
    const DTensorState *wanted = state_of(target), *own = state_of(tensor);
    if (own != nullptr && call.op.params()[position].type == ParamType::written) GatheredView::note_write(tensor);
    if (wanted == nullptr || tensor.shape() != target.shape()) return part_of(tensor);
    const bool as_it_is = own != nullptr && own->placements == wanted->placements && !own->is_copied_view();
    check<NotImplementedError>(
        (as_it_is || call.op.params()[position].type != ParamType::written || tensor.dim() == 0) &&
            !has_partial(wanted->placements),
        "{}: a DTensor and its state must have the same placements, none of them partial", call.op.public_name());
    return part_of(tensor, wanted->mesh, wanted->placements);
  });
  return pullback::dispatch(call.with(args));
}

/// `zeros_like` and its kin give the result the placements of their argument, if the two have the same shape.
Strategy filling(const Tensor& prototype, ShapeRef shape) {
  Placements placements = state_of(prototype)->placements;
  for (Placement& each : placements)
    each = each.kind == Placement::shard && prototype.shape() == shape ? each : Replicate();
  return {{state_of(prototype)->placements}, {placements}};
}

void write_in_place(const Call& call, const Mesh& mesh, const Strategy& strategy, const Geometries& globals) {
  const Tensor& target = call.input(0);
  check(target.shape() == globals[0].shape, "{}_: output with shape {} doesn't match the broadcast shape {}",
        call.op.public_name(), target.shape(), globals[0].shape);
  DTensorState* state = state_of(target);
  const Placements own = state != nullptr ? state->placements : Placements(mesh.dims());
  if (strategy.operands[0] == own && strategy.results[0] == own) {
    run_locally(call, mesh, strategy, globals, true);
  } else {
    const Tensor result = run_locally(call, mesh, strategy, globals, false)[0];
    check(can_cast(result.dtype(), target.dtype()), "{}_: result type {} can't be cast to the desired output type {}",
          call.op.public_name(), result.dtype(), target.dtype());
    part_of(target).copy_(move_local(result, target.shape(), mesh, strategy.results[0], own));
  }
  if (state != nullptr) state->write_back(target);
  GatheredView::note_write(target);
}

/// The commonest call needs no strategy: a pointwise op on numbers and on contiguous DTensors of one shape that all
/// have the placements of `prototype`. Returns nothing for any other call.
std::optional<Tensors> run_on_parts(const Call& call, const DTensorState& prototype) {
  if (!call.op.is_pointwise || has_partial(prototype.placements)) return std::nullopt;
  SmallVector<Arg, 8> args(call.args.begin(), call.args.end());
  const Tensor* first = nullptr;
  const bool differs = any_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    if (tensor.impl()->is_number) return false;
    DTensorState* state = state_of(tensor);
    if (state == nullptr || state->is_copied_view() || !tensor.is_contiguous()) return true;
    if (state != &prototype && (state->placements != prototype.placements || !(state->mesh == prototype.mesh)))
      return true;
    args[position] = args[position].with_tensors(&state->local(tensor));
    if (first != nullptr) return tensor.shape() != first->shape();
    first = &tensor;
    return false;
  });
  if (differs) return std::nullopt;
  const Call local = call.with(args);
  Tensors results =
      call.op.kernel_applies == nullptr ? pullback::detail::dispatch_below_autograd(local) : pullback::dispatch(local);
  if (call.in_place) {
    GatheredView::note_write(call.input(0));
  } else {
    results[0] = wrap_local(std::move(results[0]), first->shape(), prototype.mesh, prototype.placements);
  }
  return results;
}

/// Whether to use the op's `sharded_form`: an operand is sharded along an axis that the op itself would have to gather.
bool prefers_sharded_form(const Call& call, const AxisLabels& labels) {
  if (call.op.sharded_form == nullptr) return false;
  const AxisLabels::Operand* operand = labels.operands.begin();
  return any_tensor(call.args, [&](size_t, const Tensor& tensor) {
    const Ints& own = (operand++)->labels;
    const auto cuts_whole_axis = [&](Placement each) {
      return each.kind == Placement::shard && own[each.axis] == kUnshardable;
    };
    const DTensorState* state = state_of(tensor);
    return state != nullptr && std::ranges::any_of(state->placements, cuts_whole_axis);
  });
}

}  // namespace

std::optional<Tensors> DTensorState::dispatch(const Call& call) {
  if (call.op.writes_arguments()) return update_lists(call);
  if (std::optional<Tensors> results = run_on_parts(call, *this)) return results;
  check_one_mesh(call, mesh);
  Geometries globals = global_results(call);
  SmallVector<Shape, 1> shapes;
  for (const Geometry& whole : globals) shapes.push_back(whole.shape);
  const AxisLabels labels = label_axes(call, shapes);
  if (prefers_sharded_form(call, labels)) return call.op.sharded_form(call.args);
  const Strategy strategy =
      call.op.form.kind == KernelForm::fill
          ? filling(call.input(0), shapes[0])
          : choose_strategy(call, shapes, labels, mesh);
  if (call.in_place) {
    write_in_place(call, mesh, strategy, globals);
    return Tensors();
  }

  const bool is_view = call.op.is_view();
  Tensors results = is_view && !labels.is_known ? Tensors{gather_view(call.input(0), globals[0])}
                                                : run_locally(call, mesh, strategy, globals, false);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined() || results[i].impl()->is_number) continue;
    results[i] = wrap_local(std::move(results[i]), std::move(globals[i]), mesh, strategy.results[i]);
    if (is_view)
      state_of(results[i])->become_view(call.input(0), !labels.is_known || strategy.operands[0] != placements);
  }
  return results;
}

}  // namespace pullback::distributed::detail
