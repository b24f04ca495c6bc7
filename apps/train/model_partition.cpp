#include "apps/train/model_partition.h"

#include <algorithm>
#include <cmath>

namespace pullback::apps {
namespace {

namespace dist = distributed;

enum MeshDim : uint8_t { pipeline_dim, data_dim, tensor_dim };

constexpr std::array<std::string_view, 3> kStateNames = {"step", "exp_avg", "exp_avg_sq"};

/// Calls `forward` within the unit of that `key`, if there is one.
Tensor run_in_unit(const std::map<int, std::shared_ptr<dist::ShardedUnit>>& units, int key, const Tensor& x,
                   FunctionRef<Tensor()> forward) {
  const auto unit = units.find(key);
  return unit != units.end() ? unit->second->run(x, [&] { return Tensors{forward()}; })[0] : forward();
}

Tensor float_prototype(ShapeRef shape) { return empty(shape, {DType::float32, Device::meta}); }

}  // namespace

ModelPartition::ModelPartition(LanguageModel& model, const ModelDescription& description, Packing packing,
                               const Parallelism& parallelism, const pipelining::Schedule& schedule)
    : model_(model),
      layout_(model.config(), schedule),
      mesh_({parallelism.pipeline, parallelism.data, parallelism.tensor}, {"pipeline", "data", "tensor"}),
      shard_(parallelism.shards() > 1) {
  const auto holds = [&](const Weight& weight) {
    return std::ranges::count(layout_.owners_of(weight), mesh_.coordinate(pipeline_dim)) > 0;
  };
  std::map<const Weight*, Tensor> shards;
  load_weights(
      model, description, packing, {holds, tensor_ranks(), mesh_, [&](int block) { shard_part(block, shards); }});
  for (int part = layout_.head_part(); part < 0; ++part) shard_part(part, shards);
  for (int stage = 0; shard_ && stage < layout_.stages(); ++stage)
    stages_[stage] = dist::ShardedUnit::over({}, mesh_.sub_mesh(int64_t{data_dim}));

  std::vector<Tensor> local;
  for (const Weight& weight : model.weights()) {
    if (!weight.trains) continue;
    trained_.push_back({&weight, layout_.owners_of(weight), shard_ ? shards[&weight] : weight.value});
    if (weight.value.defined()) local.push_back(weight.value);
  }
  std::ranges::stable_partition(trained_, [](const Trained& each) { return each.weight->shape.size() > 1; });

  const std::vector<int>& pipeline = mesh_.group(pipeline_dim).ranks();
  const int first = layout_.rank_of(0), last = layout_.rank_of(layout_.stages() - 1);
  if (first != last && model.config().tied_head) tied_.emplace(std::vector{pipeline[first], pipeline[last]});
  if (!shard_ && parallelism.data > 1) {
    replicas_ = std::make_unique<dist::DataParallel>(
        local, mesh_.group(data_dim), dist::DataParallel::Options{.broadcast = false});
  }
}

std::optional<dist::Mesh> ModelPartition::tensor_ranks() const {
  return mesh_.size(tensor_dim) > 1 ? std::optional(mesh_.sub_mesh(int64_t{tensor_dim})) : std::nullopt;
}

void ModelPartition::shard_part(int part, std::map<const Weight*, Tensor>& shards) {
  if (!shard_) return;
  std::vector<const Weight*> members;
  Tensors values;
  for (const Weight& weight : model_.weights()) {
    const Tensor& value = weight.packed.defined() ? weight.packed.bytes : weight.value;
    if (!value.defined() || layout_.part_of(weight) != part) continue;
    members.push_back(&weight);
    values.push_back(value);
  }
  if (members.empty()) return;
  const auto& unit = parts_[part] = dist::ShardedUnit::over(values, mesh_.sub_mesh(int64_t{data_dim}));
  // The backward pass starts with the head.
  unit->release_after_forward = part != layout_.head_part();
  for (size_t i = 0; i < members.size(); ++i) shards[members[i]] = unit->shards()[i];
}

Tensor ModelPartition::forward(int stage, Tensor x, Pass pass, bool recompute,
                               FunctionRef<Tensor(const Tensor&)> head) const {
  pass.tensor_ranks = tensor_ranks();
  const Tensor input = x;
  return run_in_unit(stages_, stage, input, [&] {
    if (stage == 0) x = run_in_unit(parts_, ModelLayout::kEmbeddingPart, x, [&] { return model_.embed(x, pass); });
    for (int layer = layout_.first_block(stage); layer < layout_.first_block(stage + 1); ++layer) {
      const Block& block = model_.block(layer);
      x = run_in_unit(parts_, layer, x, [&] {
        if (!recompute || !is_grad_enabled()) return block(x, pass);
        return autograd::checkpoint([&block, pass](TensorList given) { return Tensors{block(given[0], pass)}; }, x)[0];
      });
    }
    return stage == layout_.stages() - 1 ? run_in_unit(parts_, layout_.head_part(), x, [&] { return head(x); }) : x;
  });
}

Tensor ModelPartition::next_logits(const Tensor& tokens, KeyValueCache& cache) const {
  const ModelConfig& config = model_.config();
  const dist::Group& pipeline = mesh_.group(pipeline_dim);
  const Pass pass = model_.begin_pass({tokens.size(0)}, &cache);
  const auto head = [&](const Tensor& features) { return model_.logits(features.select(1, -1))[0]; };
  Tensor x = tokens.unsqueeze(0);
  for (int stage = 0; stage < layout_.stages(); ++stage) {
    const Shape shape =
        stage == layout_.stages() - 1 ? Shape{config.vocabulary} : Shape{1, tokens.size(0), config.width};
    x = layout_.rank_of(stage) == pipeline.rank()
            ? forward(stage, x, pass, false, head)
            : empty(shape, {DType::float32});
    dist::broadcast(x, layout_.rank_of(stage), pipeline);
  }
  // Replicas on different processors may round differently, and they must all draw the same token.
  dist::broadcast(x, 0);
  return x;
}

std::vector<Tensor> ModelPartition::parameters(bool matrices) const {
  std::vector<Tensor> found;
  for (const Trained& each : trained_) {
    if (each.local.defined() && (each.weight->shape.size() > 1) == matrices) found.push_back(each.local);
  }
  return found;
}

std::vector<dist::GradientSync*> ModelPartition::syncs() const {
  if (!replicas_) return {};
  return {replicas_.get()};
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

std::optional<std::string> ModelPartition::find_non_finite() const {
  const NoGrad no_grad;
  const Tensor totals = zeros({std::ssize(trained_)}, {DType::float32});
  for (size_t i = 0; i < trained_.size(); ++i) {
    const Tensor& local = trained_[i].local;
    if (local.defined()) totals.data<float>()[i] = vector_norm(shard_ ? dist::to_local(local) : local, 1).item<float>();
  }
  dist::all_reduce(totals);
  for (size_t i = 0; i < trained_.size(); ++i) {
    if (!std::isfinite(totals.data<float>()[i])) return trained_[i].weight->name;
  }
  return std::nullopt;
}

Tensor ModelPartition::gather(const Trained& trained, const Tensor& local, ShapeRef shape) const {
  const NoGrad no_grad;
  const dist::Group& pipeline = mesh_.group(pipeline_dim);
  const int owner = trained.owners[0];
  Tensor whole;
  if (pipeline.rank() == owner) whole = dist::is_dtensor(local) ? dist::full_tensor(local) : local.detach();
  if (mesh_.coordinate(data_dim) != 0) return {};
  if (pipeline.rank() == owner && trained.weight->cut && !shape.empty() && tensor_ranks()) {
    const Tensor part = std::exchange(whole, zeros(shape, whole.options()));
    trained.weight->cut->put_part(whole, part, mesh_.coordinate(tensor_dim), mesh_.size(tensor_dim));
    dist::all_reduce(whole, dist::ReduceOp::sum, mesh_.group(tensor_dim));
  }
  if (mesh_.coordinate(tensor_dim) != 0) return {};
  if (owner != 0 && pipeline.rank() == owner)
    dist::run({.kind = dist::Collective::send, .group = pipeline, .inputs = {whole}});
  if (owner != 0 && is_main_rank()) {
    whole = empty(shape, {DType::float32});
    dist::run({.kind = dist::Collective::receive, .group = pipeline, .outputs = {whole}, .root = owner});
  }
  return is_main_rank() ? whole : Tensor();
}

io::TensorSource ModelPartition::whole_weights() const {
  std::map<std::string, const Trained*> named;
  for (const Trained& each : trained_) named[each.weight->name] = &each;
  if (const auto copy = name_of_tied_copy(model_)) named[*copy] = named.at(model_.weights()[0].name);
  StateDict contents;
  for (const auto& [name, each] : named) contents[name] = float_prototype(each->weight->shape);
  return {std::move(contents), [this, named](const std::string& name) {
            const Trained& each = *named.at(name);
            return gather(each, each.local, each.weight->shape);
          }};
}

std::map<std::string, ModelPartition::StateEntry> ModelPartition::state_entries() const {
  std::map<std::string, StateEntry> entries;
  for (size_t index = 0, local_index = 0; index < trained_.size(); ++index) {
    const Trained& each = trained_[index];
    for (const std::string_view name : kStateNames) {
      entries[fmt::format("{}.{}", index, name)] = {
          &each, name == "step" ? Shape() : each.weight->shape, fmt::format("{}.{}", local_index, name)};
    }
    local_index += each.local.defined() ? 1 : 0;
  }
  return entries;
}

io::TensorSource ModelPartition::whole_state(const optim::Optimizer& optimizer) const {
  const StateDict local = optimizer.state_dict();
  const Tensor has_stepped = full({}, !local.empty());
  dist::all_reduce(has_stepped, dist::ReduceOp::max);
  if (!has_stepped.item<bool>()) return {};
  const std::map<std::string, StateEntry> entries = state_entries();
  StateDict contents;
  for (const auto& [name, entry] : entries) contents[name] = float_prototype(entry.shape);
  return {std::move(contents), [this, local, entries](const std::string& name) {
            const auto& [trained, shape, local_name] = entries.at(name);
            return gather(*trained, trained->local.defined() ? local.at(local_name) : Tensor(), shape);
          }};
}

void ModelPartition::load_state(io::SafetensorsReader& file, optim::Optimizer& optimizer) const {
  if (file.contents().empty()) return;
  const std::map<std::string, StateEntry> entries = state_entries();
  // The optimizer copies the state that it is given. So it is given zeros that take no memory, and is filled later.
  StateDict expected, blanks;
  for (const auto& [name, entry] : entries) {
    expected[name] = float_prototype(entry.shape);
    if (const Tensor& weight = entry.trained->local; weight.defined())
      blanks[entry.local_name] = zeros({}, {DType::float32}).expand(entry.shape.empty() ? ShapeRef() : weight.shape());
  }
  check_state_fits(file.contents(), expected, "the optimizer's state");
  optimizer.load_state_dict(blanks);
  const StateDict local = optimizer.state_dict();
  for (const auto& [name, entry] : entries) {
    if (!entry.trained->local.defined()) continue;
    Tensor part = file.read(name);
    if (const std::optional<TensorCut>& cut = entry.trained->weight->cut; cut && !entry.shape.empty())
      part = cut->part_of(part, mesh_.coordinate(tensor_dim), mesh_.size(tensor_dim));
    local.at(entry.local_name).copy_(part);  // A shard takes only its own rows.
  }
}

}  // namespace pullback::apps
