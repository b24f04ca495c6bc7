#include "apps/train/model_partition.h"

#include <algorithm>

namespace pullback::apps {
namespace {

namespace dist = distributed;

enum MeshDim : uint8_t { pipeline_dim, data_dim, tensor_dim };

constexpr std::array<std::string_view, 3> kStateNames = {"step", "exp_avg", "exp_avg_sq"};

}  // namespace

ModelPartition::ModelPartition(LanguageModel& model, const ModelDescription& description, Packing packing,
                               const Parallelism& parallelism, const pipelining::Schedule& schedule)
    : model_(model),
      mesh_({parallelism.pipeline, parallelism.data, parallelism.tensor}, {"pipeline", "data", "tensor"}),
      stages_(schedule.stages),
      shard_(parallelism.shard) {
  const auto holds = [&](const Weight& weight) {
    return std::ranges::count(owners_of(weight, schedule), mesh_.coordinate(pipeline_dim)) > 0;
  };
  load_weights(model, description, packing, {holds, tensor_ranks()});
  std::vector<Tensor> local;
  for (const Weight& weight : model.weights()) {
    if (!weight.trains) continue;
    trained_.push_back({&weight, owners_of(weight, schedule), weight.value});
    if (weight.value.defined()) local.push_back(weight.value);
  }
  std::ranges::stable_partition(trained_, [](const Trained& each) { return each.weight->shape.size() > 1; });

  const std::vector<int>& pipeline = mesh_.group(pipeline_dim).ranks();
  const int first = schedule.rank_of(0), last = schedule.rank_of(stages_ - 1);
  if (first != last && model.config().tied_head) tied_.emplace(std::vector{pipeline[first], pipeline[last]});
  if (shard_) {
    shard_weights();
  } else if (parallelism.data > 1) {
    replicas_ = std::make_unique<dist::DataParallel>(
        local, mesh_.group(data_dim), dist::DataParallel::Options{.broadcast = false});
  }
}

int ModelPartition::first_block(int stage) const {
  return static_cast<int>(model_.config().layers() * stage / stages_);
}

std::vector<int> ModelPartition::owners_of(const Weight& weight, const pipelining::Schedule& schedule) const {
  const int first = schedule.rank_of(0), last = schedule.rank_of(stages_ - 1);
  if (weight.place == Weight::Place::output) return {last};
  if (weight.place == Weight::Place::input_and_output && first != last) return {first, last};
  if (weight.place != Weight::Place::block) return {first};
  int stage = 0;
  while (first_block(stage + 1) <= weight.block) ++stage;
  return {schedule.rank_of(stage)};
}

std::optional<dist::Mesh> ModelPartition::tensor_ranks() const {
  return mesh_.size(tensor_dim) > 1 ? std::optional(mesh_.sub_mesh(int64_t{tensor_dim})) : std::nullopt;
}

void ModelPartition::shard_weights() {
  std::map<int, std::vector<Trained*>> parts;
  for (Trained& each : trained_) {
    if (each.local.defined()) parts[each.weight->block].push_back(&each);
  }
  for (const auto& [block, members] : parts) {
    Tensors parameters;
    for (const Trained* member : members) parameters.push_back(member->local);
    const auto& unit = units_[block] = dist::ShardedUnit::over(parameters, mesh_.sub_mesh(int64_t{data_dim}));
    unit->release_after_forward = block >= 0;
    for (size_t i = 0; i < members.size(); ++i) members[i]->local = unit->shards()[i];
  }
}

Tensor ModelPartition::run_part(int block, const Tensor& x, FunctionRef<Tensor()> part) const {
  const auto unit = units_.find(block);
  return unit != units_.end() ? unit->second->run(x, [&] { return Tensors{part()}; })[0] : part();
}

Tensor ModelPartition::forward(int stage, Tensor x, Pass pass, bool recompute,
                               FunctionRef<Tensor(const Tensor&)> head) const {
  pass.tensor_ranks = tensor_ranks();
  if (stage == 0) x = run_part(-1, x, [&] { return model_.embed(x, pass); });
  for (int layer = first_block(stage); layer < first_block(stage + 1); ++layer) {
    const Block& block = model_.block(layer);
    x = run_part(layer, x, [&] {
      if (!recompute || !is_grad_enabled()) return block(x, pass);
      return autograd::checkpoint([&block, pass](TensorList input) { return Tensors{block(input[0], pass)}; }, x)[0];
    });
  }
  return stage == stages_ - 1 ? run_part(-1, x, [&] { return head(x); }) : x;
}

std::vector<Tensor> ModelPartition::parameters(bool matrices) const {
  std::vector<Tensor> found;
  for (const Trained& each : trained_) {
    if (each.local.defined() && (each.weight->shape.size() > 1) == matrices) found.push_back(each.local);
  }
  return found;
}

std::vector<dist::GradientSync*> ModelPartition::syncs() const {
  std::vector<dist::GradientSync*> found;
  if (replicas_) found.push_back(replicas_.get());
  for (const auto& [block, unit] : units_) found.push_back(unit.get());
  return found;
}

Tensor ModelPartition::finish_gradients(double max_norm) const {
  const NoGrad no_grad;
  // Of the ranks that have the same gradient, only the first counts it towards the norm.
  std::vector<Tensor> grads, counted;
  for (const auto& [weight, owners, local] : trained_) {
    if (!local.defined()) continue;
    const Tensor& grad = grads.emplace_back(local.grad());
    if (owners.size() > 1) dist::all_reduce(shard_ ? dist::to_local(grad) : grad, dist::ReduceOp::sum, *tied_);
    if (owners[0] == mesh_.coordinate(pipeline_dim) && (weight->cut || mesh_.coordinate(tensor_dim) == 0))
      counted.push_back(grad);
  }
  Tensor norm = joint_norm(counted, 2);
  if (mesh_.size(pipeline_dim) * mesh_.size(tensor_dim) > 1) {
    const Tensor squares = norm * norm;
    for (const MeshDim dim : {pipeline_dim, tensor_dim})
      dist::all_reduce(squares, dist::ReduceOp::sum, mesh_.group(dim));
    norm = sqrt(squares);
  }
  scale_to_norm_(grads, max_norm, norm);
  return norm;
}

Tensor ModelPartition::gather(const Trained& trained, const Tensor& local, ShapeRef shape) const {
  const NoGrad no_grad;
  const dist::Group& pipeline = mesh_.group(pipeline_dim);
  const int owner = trained.owners[0];
  Tensor whole;
  if (pipeline.rank() == owner) {
    whole = dist::is_dtensor(local) ? dist::full_tensor(local) : local.detach();
    if (trained.weight->cut && !shape.empty() && tensor_ranks()) {
      const Tensor part = std::exchange(whole, zeros(shape, whole.options()));
      trained.weight->cut->put_part(whole, part, mesh_.coordinate(tensor_dim), mesh_.size(tensor_dim));
      dist::all_reduce(whole, dist::ReduceOp::sum, mesh_.group(tensor_dim));
    }
  }
  if (pipeline.ranks()[0] != 0) return {};
  if (owner != 0 && pipeline.rank() == owner)
    dist::run({.kind = dist::Collective::send, .group = pipeline, .inputs = {whole}});
  if (owner != 0 && is_main_rank()) {
    whole = empty(shape, {DType::float32});
    dist::run({.kind = dist::Collective::receive, .group = pipeline, .outputs = {whole}, .root = owner});
  }
  return is_main_rank() ? whole : Tensor();
}

StateDict ModelPartition::gather_weights() const {
  StateDict state;
  for (const Trained& each : trained_) {
    if (Tensor whole = gather(each, each.local, each.weight->shape); whole.defined())
      state[each.weight->name] = std::move(whole);
  }
  add_tied_copies(model_, state);
  return state;
}

StateDict ModelPartition::gather_state(const optim::Optimizer& optimizer) const {
  StateDict local = optimizer.state_dict(), state;
  const Tensor has_stepped = full({}, !local.empty());
  dist::all_reduce(has_stepped, dist::ReduceOp::max);
  for (size_t index = 0, local_index = 0; has_stepped.item<bool>() && index < trained_.size(); ++index) {
    const Trained& each = trained_[index];
    for (const std::string_view name : kStateNames) {
      const Tensor part = each.local.defined() ? local[fmt::format("{}.{}", local_index, name)] : Tensor();
      const Tensor whole = gather(each, part, name == "step" ? Shape() : each.weight->shape);
      if (whole.defined()) state[fmt::format("{}.{}", index, name)] = whole;
    }
    local_index += each.local.defined() ? 1 : 0;
  }
  return state;
}

void ModelPartition::scatter_state(const StateDict& whole, optim::Optimizer& optimizer) const {
  if (whole.empty()) return;
  StateDict expected, local;
  for (size_t index = 0; index < trained_.size(); ++index) {
    for (const std::string_view name : kStateNames) {
      expected[fmt::format("{}.{}", index, name)] =
          empty(name == "step" ? Shape() : trained_[index].weight->shape, {DType::float32, Device::meta});
    }
  }
  check_state_fits(whole, expected, "the optimizer's state");
  for (size_t index = 0, local_index = 0; index < trained_.size(); ++index) {
    if (!trained_[index].local.defined()) continue;
    const std::optional<TensorCut>& cut = trained_[index].weight->cut;
    for (const std::string_view name : kStateNames) {
      Tensor part = whole.at(fmt::format("{}.{}", index, name));
      if (name != "step" && cut) part = cut->part_of(part, mesh_.coordinate(tensor_dim), mesh_.size(tensor_dim));
      if (name != "step" && shard_) part = dist::shard_parameter(part, mesh_.sub_mesh(int64_t{data_dim}));
      local[fmt::format("{}.{}", local_index, name)] = part;
    }
    ++local_index;
  }
  optimizer.load_state_dict(local);
}

}  // namespace pullback::apps
