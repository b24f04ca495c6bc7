#include "pullback/distributed/fully_sharded.h"

#include "pullback/autograd/engine.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/hooks.h"
#include "pullback/compile/outside_capture.h"
#include "pullback/distributed/dtensor_state.h"
#include "pullback/distributed/parameter_list.h"
#include "pullback/distributed/pass_end.h"
#include "pullback/ops/arithmetic.h"
#include "pullback/ops/copy.h"
#include "pullback/ops/creation.h"

namespace pullback::distributed {
namespace {

using detail::part_of;

constexpr std::string_view kShardingBreak = "sharded parameters are gathered or released";

/// The unit whose gradients are on their way. Only one is at a time, as each holds its whole gradients until then.
thread_local std::weak_ptr<ShardedUnit> reducing_unit;

Tensor whole_for(const Tensor& shard, const Mesh& mesh) {
  const Mesh& all = mesh_of(shard);
  const int own_dims = all.dims() - mesh.dims();
  if (own_dims == 0) return empty(shard.shape(), shard.options());
  Ints dims;
  for (int dim = 0; dim < own_dims; ++dim) dims.push_back(dim);
  return make_dtensor(shard.shape(), all.sub_mesh(dims), PlacementList(placements_of(shard)).first(own_dims),
                      [&](ShapeRef shape) { return empty(shape, shard.options()); });
}

/// Calls `hook` when the gradient of a computed tensor is complete.
void on_gradient(const Tensor& tensor, std::function<void()> hook) {
  autograd::detail::register_tensor_hook(
      tensor, {.moment = autograd::Hook::Moment::gradient, .call = [hook = std::move(hook)](TensorList, TensorList) {
                 hook();
                 return Tensors();
               }});
}

}  // namespace

Tensor shard_parameter(const Tensor& parameter, const Mesh& mesh) {
  check<ValueError>(parameter.dim() > 0, "a parameter without axes cannot be sharded; give it the shape [1]");
  std::vector<Group> groups;
  std::vector<std::string> names;
  const auto add_dims = [&](const Mesh& from) {
    for (int dim = 0; dim < from.dims(); ++dim) groups.push_back(from.group(dim));
    names.insert(names.end(), from.names().begin(), from.names().end());
  };
  Placements placements = is_dtensor(parameter) ? placements_of(parameter) : Placements();
  if (is_dtensor(parameter)) add_dims(mesh_of(parameter));
  add_dims(mesh);
  Placements added(mesh.dims());
  added.back() = Shard(0);
  placements.append(added.begin(), added.end());
  if (names.size() != groups.size()) names.clear();

  const NoGrad no_grad;
  const Tensor local =
      clone(part_of(part_of(parameter), mesh, detail::checked_placements(added, mesh, parameter.dim())),
            MemoryFormat::contiguous);
  const Mesh all = is_dtensor(parameter) ? Mesh::of_groups(groups, names) : mesh;
  return detail::wrap_local(local, parameter.shape(), all, placements).requires_grad_(parameter.requires_grad());
}

ShardedUnit::ShardedUnit(TensorList shards, Tensors wholes, Mesh mesh)
    : shards_(shards.begin(), shards.end()),
      wholes_(std::move(wholes)),
      mesh_(std::move(mesh)),
      group_(mesh_.group(-1)),
      gathered_(std::in_place) {
  release();
}

std::shared_ptr<ShardedUnit> ShardedUnit::over(TensorList parameters, const Mesh& mesh) {
  detail::check_parameter_list(parameters, "ShardedUnit");
  Tensors shards;
  for (const Tensor& parameter : parameters) shards.push_back(shard_parameter(parameter, mesh));
  // None gives up its values before all have been accepted.
  for (size_t i = 0; i < shards.size(); ++i) parameters[i].impl()->take_elements_of(*whole_for(shards[i], mesh).impl());
  return std::shared_ptr<ShardedUnit>(new ShardedUnit(shards, {parameters.begin(), parameters.end()}, mesh));
}

std::shared_ptr<ShardedUnit> ShardedUnit::of_shards(TensorList shards, const Mesh& mesh) {
  const InferenceMode lasting(false);
  Tensors wholes;
  compiler::outside_capture(kShardingBreak, [&] {
    for (const Tensor& shard : shards) {
      check(shard.device() == Device::cpu,
            "sharded parameters are still on the meta device; call to_empty() and initialise them");
      wholes.push_back(whole_for(shard, mesh).requires_grad_(shard.requires_grad()));
    }
  });
  return std::shared_ptr<ShardedUnit>(new ShardedUnit(shards, std::move(wholes), mesh));
}

StateDict ShardedUnit::with_shards(StateDict state) const {
  for (auto& [name, tensor] : state) {
    for (size_t i = 0; i < wholes_.size(); ++i) {
      if (tensor.impl()->storage == wholes_[i].impl()->storage) tensor = shards_[i].detach();
    }
  }
  return state;
}

Tensors ShardedUnit::pieces_of(const Tensor& whole) const {
  const NoGrad no_grad;
  Tensors pieces;
  for (int member = 0; member < group_.size(); ++member) {
    const detail::Range rows = detail::shard_of({0, whole.size(0)}, group_.size(), member);
    pieces.push_back(whole.narrow(0, rows.first, rows.length));
  }
  return pieces;
}

void ShardedUnit::gather() {
  std::vector<uint32_t> versions;
  for (const Tensor& shard : shards_) versions.push_back(shard.impl()->storage->version());
  if (gathered_ == versions) return;
  Collective call{Collective::all_gather, group_};
  for (size_t i = 0; i < shards_.size(); ++i) {
    if (!gathered_) wholes_[i].impl()->storage->regain_memory();
    const Tensors pieces = pieces_of(part_of(wholes_[i]));
    call.outputs.append(pieces.begin(), pieces.end());
    call.inputs.push_back(part_of(shards_[i]));
  }
  gathered_.emplace();
  wait(start(call));
  gathered_ = std::move(versions);
}

// A write through `data` is not counted, so the counts can be trusted only within a pass or a step.
void ShardedUnit::distrust_wholes() {
  if (gathered_) gathered_.emplace();
}

void ShardedUnit::set_in_step(bool in_step) {
  in_step_ = in_step;
  distrust_wholes();
  set_in_use(false);
}

void ShardedUnit::release() {
  if (has_lent_memory_) return;
  if (!std::exchange(gathered_, std::nullopt)) return;
  compiler::outside_capture(kShardingBreak, [&] {
    for (const Tensor& whole : wholes_) whole.impl()->storage->give_up_memory();
  });
}

void ShardedUnit::set_in_use(bool in_use) const {
  if (on_use && (in_use || !in_step_)) on_use(in_use);
}

void ShardedUnit::before_forward() {
  for (size_t i = 0; i < shards_.size(); ++i) wholes_[i].requires_grad_(shards_[i].requires_grad());
  if (backward_.expired() && !in_step_) distrust_wholes();
  gather();
  set_in_use(true);
}

void ShardedUnit::after_forward(TensorList inputs, TensorList outputs) {
  // A checkpoint runs the forward pass again, within the backward pass.
  if (!backward_.expired()) return;
  set_in_use(false);
  const auto is_computed = [](const Tensor& tensor) { return tensor.requires_grad() && !tensor.is_leaf(); };
  const auto self = shared_from_this();
  const auto entered_by = std::make_shared<std::optional<uint64_t>>();
  const auto enter = [self, entered_by] {
    self->before_backward();
    const uint64_t pass = autograd::BackwardPass::current()->id();
    if (std::exchange(*entered_by, pass) != pass) ++self->calls_in_backward_;
  };
  const auto leave = [self, entered_by] {
    if (*entered_by == autograd::BackwardPass::current()->id() && --self->calls_in_backward_ == 0)
      self->after_backward();
  };
  for (const Tensor& output : outputs) {
    if (is_computed(output)) on_gradient(output, enter);
    for (const Tensor& whole : wholes_) has_lent_memory_ |= whole.impl()->storage == output.impl()->storage;
  }
  const bool has_backward = std::ranges::any_of(outputs, is_computed);
  if (syncing_ && (release_after_forward || !has_backward)) release();

  // Later nodes run first, so all of this part's have run when the newest node before it has its gradient.
  const Tensor* newest = nullptr;
  for (const Tensor& input : inputs) {
    if (is_computed(input) && (newest == nullptr || input.grad_fn()->sequence() > newest->grad_fn()->sequence()))
      newest = &input;
  }
  if (has_backward && newest != nullptr) on_gradient(*newest, leave);
}

Tensors ShardedUnit::run(TensorList inputs, FunctionRef<Tensors()> forward) {
  before_forward();
  Tensors outputs;
  try {
    outputs = forward();
  } catch (...) {
    after_forward(inputs, {});
    throw;
  }
  after_forward(inputs, outputs);
  return outputs;
}

void ShardedUnit::before_backward() {
  if (!backward_.expired()) return;
  const auto self = shared_from_this();
  const auto finish = [self] {
    self->after_backward();
    self->finish_reduction();
  };
  backward_ = detail::at_end_of_pass(finish, [self] { self->abandon_backward(); });
  calls_in_backward_ = 0;
  gather();
  set_in_use(true);
}

void ShardedUnit::after_backward() {
  if (backward_.expired()) return;
  backward_.reset();
  set_in_use(false);
  if (!syncing_) return;
  release();
  start_reduction();
}

// The user cannot clear what has not reached the shards, so it must not be left for the next pass.
void ShardedUnit::abandon_backward() {
  set_in_use(false);
  for (const Tensor& whole : wholes_) whole.set_grad({});
  if (const std::optional<Reduction> dropped = std::exchange(reduction_, std::nullopt)) wait(dropped->work);
}

void ShardedUnit::synchronize() {
  release();
  start_reduction();
  finish_reduction();
}

void ShardedUnit::start_reduction() {
  if (const auto earlier = std::exchange(reducing_unit, weak_from_this()).lock()) earlier->finish_reduction();
  const NoGrad no_grad;
  Reduction reduction;
  Collective call{.kind = Collective::reduce_scatter, .group = group_, .op = ReduceOp::avg};
  std::vector<float> uses;
  for (size_t i = 0; i < wholes_.size(); ++i) {
    const Tensor& whole = wholes_[i];
    if (!whole.requires_grad()) continue;
    Tensor grad = whole.grad();
    whole.set_grad({});
    uses.push_back(grad.defined() ? 1 : 0);
    check<NotImplementedError>(
        !grad.defined() || grad.layout() == Layout::strided, "sharded parameters do not support sparse gradients");
    if (is_dtensor(grad)) grad = part_of(grad, mesh_of(whole), placements_of(whole));
    const Tensors pieces = pieces_of(grad.defined() ? grad : zeros(part_of(whole).shape(), whole.options()));
    call.inputs.append(pieces.begin(), pieces.end());
    call.outputs.push_back(reduction.grads.emplace_back(empty_like(part_of(shards_[i]))));
    reduction.parameters.push_back(i);
  }
  if (uses.empty()) return;
  call.inputs.resize(call.inputs.size() + group_.size(), tensor(uses));
  call.outputs.push_back(reduction.uses = tensor(uses));
  reduction.work = start(call);
  reduction_ = std::move(reduction);
}

void ShardedUnit::finish_reduction() {
  if (!reduction_) return;
  const Reduction reduction = *std::exchange(reduction_, std::nullopt);
  wait(reduction.work);
  for (int dim = 0; dim + 1 < mesh_.dims(); ++dim) {
    Collective call{
        .kind = Collective::all_reduce, .group = mesh_.group(dim), .outputs = reduction.grads, .op = ReduceOp::avg};
    call.outputs.push_back(reduction.uses);
    wait(start(call));
  }
  const NoGrad no_grad;
  for (size_t i = 0; i < reduction.grads.size(); ++i) {
    if (reduction.uses.data<float>()[i] == 0) continue;
    const Tensor& shard = shards_[reduction.parameters[i]];
    const Tensor grad = detail::wrap_local(reduction.grads[i], shard.shape(), mesh_of(shard), placements_of(shard));
    shard.set_grad(shard.grad().defined() ? shard.grad() += grad : grad);
    const autograd::Edge leaf = autograd::gradient_edge(shard);
    if (leaf.node && leaf.node->extras() != nullptr) autograd::detail::run_accumulation_hooks(*leaf.node, shard);
  }
}

}  // namespace pullback::distributed
