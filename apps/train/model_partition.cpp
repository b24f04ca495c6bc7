#include "apps/train/model_partition.h"

#include <algorithm>

namespace pullback::apps {
namespace {

namespace dist = distributed;

enum MeshDim : uint8_t { pipeline_dim, data_dim, tensor_dim };

constexpr std::string_view kBlockPrefix = "transformer.h.";
constexpr std::array<std::string_view, 3> kStateNames = {"step", "exp_avg", "exp_avg_sq"};

/// Reorders columns that are in `groups` groups of `members` runs each, so that each member's runs lie together.
Tensor regroup_columns(const Tensor& tensor, int64_t groups, int64_t members) {
  return tensor.reshape({-1, groups, members, tensor.size(-1) / groups / members})
      .transpose(1, 2)
      .reshape(tensor.shape());
}

bool is_query_key_value(std::string_view name) { return name.find("c_attn") != std::string_view::npos; }

}  // namespace

ModelPartition::ModelPartition(Gpt2& model, const Parallelism& parallelism, const pipelining::Schedule& schedule)
    : model_(model),
      mesh_({parallelism.pipeline, parallelism.data, parallelism.tensor}, {"pipeline", "data", "tensor"}),
      stages_(schedule.stages),
      shard_(parallelism.shard) {
  list_weights(schedule);
  StateDict placed = model.state_dict();
  for (const Weight& weight : weights_) {
    const bool is_local = std::ranges::count(weight.owners, mesh_.coordinate(pipeline_dim)) > 0;
    placed[weight.name] = is_local ? cut(weight, placed[weight.name]) : empty(weight.shape, kUnallocated);
  }
  model.load_state_dict(placed, {.assign = true});
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.device() == Device::cpu) std::ranges::find(weights_, name, &Weight::name)->local = parameter;
  }

  const std::vector<int>& pipeline = mesh_.group(pipeline_dim).ranks();
  const int first = schedule.rank_of(0), last = schedule.rank_of(stages_ - 1);
  if (first != last && model.config().tied_head) tied_.emplace(std::vector{pipeline[first], pipeline[last]});
  if (shard_) {
    shard_weights();
  } else if (parallelism.data > 1) {
    std::vector<Tensor> all = model.parameters();
    std::erase_if(all, [](const Tensor& parameter) { return parameter.device() != Device::cpu; });
    replicas_ = std::make_unique<dist::DataParallel>(
        all, mesh_.group(data_dim), dist::DataParallel::Options{.broadcast = false});
  }
}

int ModelPartition::first_block(int stage) const { return static_cast<int>(model_.config().layers * stage / stages_); }

void ModelPartition::list_weights(const pipelining::Schedule& schedule) {
  const int first = schedule.rank_of(0), last = schedule.rank_of(stages_ - 1);
  for (const auto& [name, parameter] : model_.named_parameters()) {
    Weight& weight = weights_.emplace_back(name, parameter.shape().copy(), -1);
    if (name.starts_with(kBlockPrefix)) {
      weight.block = std::stoi(name.substr(kBlockPrefix.size()));
      int stage = 0;
      while (first_block(stage + 1) <= weight.block) ++stage;
      weight.owners = {schedule.rank_of(stage)};
    } else {
      weight.owners = {name.starts_with("transformer.w") ? first : last};
      if (name == "transformer.wte.weight" && model_.config().tied_head && first != last) weight.owners.push_back(last);
    }
  }
  std::ranges::stable_partition(weights_, [](const Weight& weight) { return weight.shape.size() > 1; });
}

void ModelPartition::shard_weights() {
  std::map<int, std::vector<Weight*>> parts;
  for (Weight& weight : weights_) {
    if (weight.local.defined()) parts[weight.block].push_back(&weight);
  }
  for (const auto& [block, members] : parts) {
    Tensors wholes;
    for (const Weight* member : members) wholes.push_back(member->local);
    const auto& unit = units_[block] = dist::ShardedUnit::over(wholes, mesh_.sub_mesh(int64_t{data_dim}));
    unit->release_after_forward = block >= 0;
    for (size_t i = 0; i < members.size(); ++i) members[i]->local = unit->shards()[i];
  }
}

Tensor ModelPartition::cut(const Weight& weight, const Tensor& whole) const {
  const int ranks = mesh_.size(tensor_dim);
  const bool by_columns = is_query_key_value(weight.name) || weight.name.find("c_fc") != std::string::npos;
  if (ranks == 1 || !(by_columns || weight.name.ends_with("c_proj.weight"))) return whole;
  return dist::distribute_tensor(is_query_key_value(weight.name) ? regroup_columns(whole, 3, ranks) : whole,
                                 mesh_.sub_mesh(int64_t{tensor_dim}), dist::Shard(by_columns ? -1 : 0), false);
}

Tensor ModelPartition::run_part(int block, const Tensor& x, FunctionRef<Tensor()> part) const {
  return shard_ ? units_.at(block)->run(x, [&] { return Tensors{part()}; })[0] : part();
}

Tensor ModelPartition::forward(int stage, Tensor x) const {
  if (stage == 0) x = run_part(-1, x, [&] { return model_.embed(x); });
  for (int block = first_block(stage); block < first_block(stage + 1); ++block)
    x = run_part(block, x, [&] { return model_.block(block)(x, nullptr); });
  return stage == stages_ - 1 ? run_part(-1, x, [&] { return model_.logits(x); }) : x;
}

std::vector<Tensor> ModelPartition::parameters(bool matrices) const {
  std::vector<Tensor> found;
  for (const Weight& weight : weights_) {
    if (weight.local.defined() && (weight.shape.size() > 1) == matrices) found.push_back(weight.local);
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
  std::vector<Tensor> grads, counted;
  for (const Weight& weight : weights_) {
    if (!weight.local.defined()) continue;
    const Tensor& grad = grads.emplace_back(weight.local.grad());
    if (weight.owners.size() > 1) dist::all_reduce(shard_ ? dist::to_local(grad) : grad, dist::ReduceOp::sum, *tied_);
    if (weight.owners[0] == mesh_.coordinate(pipeline_dim)) counted.push_back(grad);
  }
  Tensor norm = joint_norm(counted, 2);
  if (mesh_.size(pipeline_dim) > 1) {
    const Tensor squares = norm * norm;
    dist::all_reduce(squares, dist::ReduceOp::sum, mesh_.group(pipeline_dim));
    norm = sqrt(squares);
  }
  scale_to_norm_(grads, max_norm, norm);
  return norm;
}

Tensor ModelPartition::gather(const Weight& weight, const Tensor& local) const {
  const NoGrad no_grad;
  const dist::Group& pipeline = mesh_.group(pipeline_dim);
  const int owner = weight.owners[0];
  Tensor whole;
  if (pipeline.rank() == owner) whole = dist::is_dtensor(local) ? dist::full_tensor(local) : local.detach();
  if (pipeline.ranks()[0] != 0) return {};
  if (owner != 0 && pipeline.rank() == owner)
    dist::run({.kind = dist::Collective::send, .group = pipeline, .inputs = {whole}});
  if (owner != 0 && is_main_rank()) {
    whole = empty(weight.shape, {DType::float32});
    dist::run({.kind = dist::Collective::receive, .group = pipeline, .outputs = {whole}, .root = owner});
  }
  if (!is_main_rank()) return {};
  return is_query_key_value(weight.name) && whole.dim() > 0 ? regroup_columns(whole, mesh_.size(tensor_dim), 3) : whole;
}

StateDict ModelPartition::gather_weights() const {
  StateDict state;
  for (const Weight& weight : weights_) {
    if (Tensor whole = gather(weight, weight.local); whole.defined()) state[weight.name] = std::move(whole);
  }
  return state;
}

StateDict ModelPartition::gather_state(const optim::Optimizer& optimizer) const {
  StateDict local = optimizer.state_dict(), state;
  const Tensor has_stepped = full({}, !local.empty());
  dist::all_reduce(has_stepped, dist::ReduceOp::max);
  for (size_t index = 0, local_index = 0; has_stepped.item<bool>() && index < weights_.size(); ++index) {
    for (const std::string_view name : kStateNames) {
      Weight like = weights_[index];
      if (name == "step") like.shape = {};
      const Tensor whole =
          gather(like, like.local.defined() ? local[fmt::format("{}.{}", local_index, name)] : Tensor());
      if (whole.defined()) state[fmt::format("{}.{}", index, name)] = whole;
    }
    local_index += weights_[index].local.defined() ? 1 : 0;
  }
  return state;
}

void ModelPartition::scatter_state(const StateDict& whole, optim::Optimizer& optimizer) const {
  if (whole.empty()) return;
  StateDict expected, local;
  for (size_t index = 0; index < weights_.size(); ++index) {
    for (const std::string_view name : kStateNames)
      expected[fmt::format("{}.{}", index, name)] =
          empty(name == "step" ? Shape() : weights_[index].shape, kUnallocated);
  }
  check_state_fits(whole, expected, "the optimizer's state");
  for (size_t index = 0, local_index = 0; index < weights_.size(); ++index) {
    if (!weights_[index].local.defined()) continue;
    for (const std::string_view name : kStateNames) {
      Tensor part = whole.at(fmt::format("{}.{}", index, name));
      if (name != "step") part = cut(weights_[index], part);
      if (name != "step" && shard_) part = dist::shard_parameter(part, mesh_.sub_mesh(int64_t{data_dim}));
      local[fmt::format("{}.{}", local_index, name)] = part;
    }
    ++local_index;
  }
  optimizer.load_state_dict(local);
}

}  // namespace pullback::apps
