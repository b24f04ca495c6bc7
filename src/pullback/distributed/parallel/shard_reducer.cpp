#include "pullback/distributed/parallel/shard_reducer.h"

#include "pullback/autograd/history.h"
#include "pullback/autograd/hooks.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"

namespace pullback::distributed::detail {

ShardReducer::ShardReducer(const Tensors& shards, const Tensors& unsharded, Mesh mesh, GatheredParameters& gathered,
                           std::optional<DType> gradient_dtype)
    : shards_(shards),
      unsharded_(unsharded),
      mesh_(std::move(mesh)),
      gathered_(gathered),
      was_trained_(unsharded.size()) {
  for (const Tensor& each : unsharded) {
    const DType dtype = each.is_floating_point() ? gradient_dtype.value_or(each.dtype()) : each.dtype();
    holders_.push_back(expanded_zeros(part_of(each).shape(), {.dtype = dtype}));
  }
}

Tensor ShardReducer::take_gradient(size_t parameter) const {
  const Tensor &whole = unsharded_[parameter], &holder = holders_[parameter];
  Tensor grad = whole.grad();
  Tensor held = holder.grad();
  whole.set_grad({});
  holder.set_grad({});
  if (!grad.defined()) return held;
  check<NotImplementedError>(grad.layout() == Layout::strided, "sharded parameters do not support sparse gradients");
  check<NotImplementedError>(
      !grad.requires_grad(),
      "the grad of a sharded parameter cannot be differentiated, so backward() takes no create_graph=True");
  if (is_dtensor(grad)) grad = part_of(grad, mesh_of(whole), placements_of(whole));
  return held.defined() ? held += grad : grad.to(holder.dtype());
}

void ShardReducer::hold_gradients() {
  const NoGrad no_grad;
  for (size_t i = 0; i < holders_.size(); ++i) {
    if (holders_[i].dtype() != unsharded_[i].dtype()) holders_[i].set_grad(take_gradient(i));
  }
}

void ShardReducer::note_trained() {
  for (size_t i = 0; i < unsharded_.size(); ++i) was_trained_[i] = was_trained_[i] || unsharded_[i].requires_grad();
}

void ShardReducer::start() {
  note_trained();
  const std::vector<bool> was_trained = std::exchange(was_trained_, std::vector<bool>(unsharded_.size()));
  const NoGrad no_grad;
  const Group& group = mesh_.group(-1);
  Running running{.grads = Tensors(unsharded_.size())};
  Collective call{.kind = Collective::reduce_scatter, .group = group, .op = ReduceOp::avg};
  std::vector<float> uses(unsharded_.size());
  for (size_t i = 0; i < unsharded_.size(); ++i) {
    if (!was_trained[i] && !(has_deferred() && deferred_[i].defined())) continue;
    const Tensor grad = take_gradient(i), &holder = holders_[i];
    uses[i] = grad.defined() ? 1 : 0;
    const Tensors pieces =
        gathered_.pieces_of(grad.defined() ? grad : zeros(holder.shape(), holder.options()), shards_[i]);
    call.inputs.append(pieces.begin(), pieces.end());
    call.outputs.push_back(running.grads[i] = empty(part_of(shards_[i]).shape(), holder.options()));
  }
  if (call.outputs.empty()) return;
  call.inputs.resize(call.inputs.size() + group.size(), tensor(uses));
  call.outputs.push_back(running.uses = tensor(uses));
  running.work = gathered_.start(std::move(call));
  running_ = std::move(running);
}

void ShardReducer::finish(const ShardReduction& options) {
  if (!running_) return;
  Running running = *std::exchange(running_, std::nullopt);
  GatheredParameters::wait(running.work);
  const NoGrad no_grad;
  Tensors sums = std::move(running.grads);
  sums.push_back(running.uses);
  const Tensors earlier = std::exchange(deferred_, {});
  for (size_t i = 0; i < earlier.size(); ++i) {
    if (earlier[i].defined()) sums[i] = sums[i].defined() ? sums[i] += earlier[i] : earlier[i];
  }
  if (!options.between_replicas && mesh_.dims() > 1) {
    deferred_ = std::move(sums);
    return;
  }

  for (int dim = 0; dim + 1 < mesh_.dims(); ++dim) {
    Collective call{.kind = Collective::all_reduce, .group = mesh_.group(dim), .op = ReduceOp::avg};
    std::ranges::copy_if(sums, std::back_inserter(call.outputs), &Tensor::defined);
    GatheredParameters::wait(gathered_.start(std::move(call)));
  }
  for (size_t i = 0; i < shards_.size(); ++i) {
    if (running.uses.data<float>()[i] == 0) continue;
    const Tensor average = sums[i].to(shards_[i].dtype());
    if (options.divisor) average *= mesh_.size() / *options.divisor;
    add_to_shard(i, average);
  }
}

void ShardReducer::add_to_shard(size_t parameter, const Tensor& local) const {
  const Tensor& shard = shards_[parameter];
  const autograd::Edge leaf = autograd::gradient_edge(shard);
  const bool has_hooks = leaf.node && leaf.node->extras() != nullptr;
  Tensors grad{wrap_local(local, shard.shape(), mesh_of(shard), placements_of(shard))};
  if (has_hooks) autograd::detail::run_gradient_hooks(*leaf.node, grad);
  shard.set_grad(shard.grad().defined() ? shard.grad() += grad[0] : grad[0]);
  if (has_hooks) autograd::detail::run_accumulation_hooks(*leaf.node, shard);
}

// The user cannot clear what has not reached the shards, so it must not be left for the next pass.
void ShardReducer::abandon() {
  for (const Tensor& parameter : unsharded_) parameter.set_grad({});
  for (const Tensor& holder : holders_) holder.set_grad({});
  deferred_.clear();
  if (const std::optional<Running> dropped = std::exchange(running_, std::nullopt)) wait(dropped->work);
}

}  // namespace pullback::distributed::detail
