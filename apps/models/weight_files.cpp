#include "apps/models/weight_files.h"

#include <cmath>

#include "apps/models/file_names.h"

namespace pullback::apps {
namespace {

io::SafetensorsReader open_model_weights(const std::filesystem::path& folder) {
  if (exists(folder / kWeightsFileName)) return io::SafetensorsReader(folder / kWeightsFileName);
  if (exists(folder / kShardIndexFileName)) return io::SafetensorsReader::of_shards(folder / kShardIndexFileName);
  fail<IoError>("{} has no {}{}", folder.native(), kWeightsFileName,
                exists(folder / "pytorch_model.bin") ? "; convert its pytorch_model.bin with save_pretrained" : "");
}

/// Older files also hold constants that the model computes: each layer's causal mask, or its rotary frequencies.
bool is_stored_constant(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with(".rotary_emb.inv_freq");
}

/// The weights in the files of a model or of an adapter, checked against those that the model declares.
class StoredWeights {
 public:
  /// `prefix` is put before the names that lack it, as those do that were saved without a head. If `tied` is not empty,
  /// it names a table that the files may also hold as `head`, or only as that.
  StoredWeights(io::SafetensorsReader reader, std::string source, std::string_view prefix, const std::string& tied,
                const std::string& head)
      : reader_(std::move(reader)), source_(std::move(source)) {
    for (const auto& [stored_name, tensor] : reader_.contents()) {
      if (is_stored_constant(stored_name)) continue;
      const bool is_complete = stored_name.starts_with(prefix) || stored_name == head;
      const std::string name = is_complete ? stored_name : std::string(prefix) + stored_name;
      check<ValueError>(tensor.is_floating_point(), "{}: the tensor {} is {}, but weights must be floating-point",
                        source_, name, tensor.dtype());
      check<ValueError>(
          stored_names_.emplace(name, stored_name).second, "{}: the tensor {} is there twice", source_, name);
    }
    if (tied.empty() || !stored_names_.contains(head)) return;
    check<ValueError>(
        stored_names_.try_emplace(tied, head).second || equal(read(tied), read(head)), "{}: {} differs from {}; {}",
        source_, head, tied,
        head.starts_with(kAdapterPrefix) ? "the base model ties them, so merge this adapter with PEFT"
                                         : "set tie_word_embeddings to false in config.json");
    stored_names_.erase(head);
  }

  void check_fits(const StateDict& expected, std::string_view description) const {
    StateDict stored;
    for (const auto& [name, stored_name] : stored_names_) stored[name] = reader_.contents().at(stored_name);
    check_state_fits(stored, expected, fmt::format("{}: the weights do not fit {}", source_, description));
  }

  Tensor read(const std::string& name) {
    Tensor tensor = reader_.read(stored_names_.at(name));
    // This also refuses values so large that their sum overflows.
    check<ValueError>(std::isfinite(sum(tensor, {}, false, compute_dtype(tensor.dtype())).item<double>()),
                      "{}: the tensor {} holds values that are not finite", source_, name);
    return tensor;
  }

 private:
  io::SafetensorsReader reader_;
  std::string source_;
  std::map<std::string, std::string> stored_names_;
};

/// The name of a weight in the base model's files, or nothing if it belongs to the adapter alone.
std::optional<std::string> name_in_base(const Weight& weight) {
  if (!weight.base_name.empty()) return weight.base_name;
  return weight.is_adapter() ? std::nullopt : std::optional(weight.name);
}

std::string head_weight_name(std::string_view prefix) { return fmt::format("{}{}.weight", prefix, kHeadName); }

Tensor like_on_meta(const Weight& weight) { return empty(weight.shape, {DType::float32, Device::meta}); }

std::optional<StoredWeights> open_base(const LanguageModel& model, const std::filesystem::path& folder) {
  if (folder.empty()) return std::nullopt;
  const ModelConfig& config = model.config();
  StoredWeights stored(open_model_weights(folder), folder, config.names.prefix,
                       config.tied_head ? *name_in_base(model.weights()[0]) : "", head_weight_name(""));
  StateDict expected;
  for (const Weight& weight : model.weights()) {
    if (const auto name = name_in_base(weight)) expected[*name] = like_on_meta(weight);
  }
  stored.check_fits(expected, kConfigFileName);
  return stored;
}

std::optional<StoredWeights> open_adapter(const LanguageModel& model, const std::filesystem::path& folder) {
  if (folder.empty()) return std::nullopt;
  const Weight& tokens = model.weights()[0];
  StoredWeights stored(
      io::SafetensorsReader(folder / kAdapterWeightsFileName), folder, "",
      model.config().tied_head && tokens.is_adapter() ? tokens.name : "", head_weight_name(kAdapterPrefix));
  StateDict expected;
  for (const Weight& weight : model.weights()) {
    if (weight.is_adapter()) expected[weight.name] = like_on_meta(weight);
  }
  stored.check_fits(expected, kAdapterConfigFileName);
  return stored;
}

/// With `ranks`, the result is sharded over them, and each draws only its own rows.
Tensor drawn(const Weight& weight, const ModelConfig& config, const std::optional<distributed::Mesh>& ranks = {}) {
  using enum Weight::Role;
  constexpr double kDeviation = 0.02;
  const auto blank = [](ShapeRef shape) { return zeros(shape, {.dtype = DType::float32}); };
  Tensor value = ranks ? distributed::make_dtensor(
                             weight.shape, *ranks, distributed::Placements(ranks->dims(), distributed::Shard(0)), blank)
                       : blank(weight.shape);
  if (weight.role == table || weight.role == matrix) nn::init::normal_(value, 0, kDeviation);
  // Each block adds to the residual stream twice, and the sum should not grow with the depth.
  if (weight.role == residual_matrix) nn::init::normal_(value, 0, kDeviation / std::sqrt(2.0 * config.layers()));
  if (weight.role == gain) nn::init::constant_(value, 1);
  if (weight.role == lora_down) {
    const double bound = 1 / std::sqrt(value.size(1));
    nn::init::uniform_(value, -bound, bound);
  }
  return value;
}

void assign(Weight& weight, const Tensor& part, Packing packing) {
  if (weight.trains || part.dim() == 1) {
    weight.value = part.to(DType::float32).detach().requires_grad_(weight.trains);
    return;
  }
  // A table is a small share of the work, and every prediction depends on it directly, so it never has fewer than 8
  // bits.
  if (weight.role == Weight::Role::table && packing == Packing::int4) packing = Packing::int8;
  const Tensor matrix = part.dtype() == DType::float64 ? part.to(DType::float32) : part;
  weight.packed = pack_weight(weight.is_transposed ? matrix.t() : matrix, packing);
}

}  // namespace

void load_weights(LanguageModel& model, const ModelDescription& description, Packing packing, const ModelShard& shard) {
  const NoGrad no_grad;
  std::optional<StoredWeights> base = open_base(model, description.base_folder);
  std::optional<StoredWeights> adapter = open_adapter(model, description.adapter_folder);
  const int ranks = shard.tensor_ranks ? shard.tensor_ranks->size() : 1;
  const int rank = shard.tensor_ranks ? shard.tensor_ranks->coordinate(0) : 0;

  for (auto next = model.weights().begin(); next != model.weights().end();) {
    Weight& weight = *next++;
    const std::optional<std::string> base_name = name_in_base(weight);
    const bool in_adapter = adapter && weight.is_adapter(), in_base = base && base_name;
    if (shard.holds && !shard.holds(weight)) {
      // Each weight must get the same values however the model is spread. To draw a few rows of this one advances the
      // generator as far as to draw all of it.
      if (!in_adapter && !in_base) drawn(weight, model.config(), shard.all_ranks);
      continue;
    }
    const auto own_part = [&](const Tensor& whole) {
      return weight.cut ? weight.cut->part_of(whole, rank, ranks) : whole;
    };
    assign(weight,
           own_part(in_adapter ? adapter->read(weight.name)
                    : in_base  ? base->read(*base_name)
                               : drawn(weight, model.config())),
           packing);
    if (weight.block < 0 || (next != model.weights().end() && next->block == weight.block)) continue;
    model.block(weight.block).finish_loading({.tensor_ranks = shard.tensor_ranks}, !adapter);
    if (shard.on_block) shard.on_block(weight.block);
  }
}

void for_each_merged_weight(const LanguageModel& model, const ModelDescription& description,
                            FunctionRef<void(const std::string& name, const Tensor& weight)> take) {
  const NoGrad no_grad;
  std::optional<StoredWeights> base = open_base(model, description.base_folder);
  std::optional<StoredWeights> adapter = open_adapter(model, description.adapter_folder);
  std::map<const Weight*, std::map<Weight::Role, std::string>> updates;
  for (const Weight& weight : model.weights()) {
    if (weight.adapted != nullptr) updates[weight.adapted][weight.role] = weight.name;
  }
  for (const Weight& weight : model.weights()) {
    const std::optional<std::string> name = name_in_base(weight);
    if (!name) continue;
    const Tensor value = (weight.is_adapter() ? adapter->read(weight.name) : base->read(*name)).to(DType::float32);
    if (const auto update = updates.find(&weight); update != updates.end()) {
      const auto part = [&](Weight::Role role) { return adapter->read(update->second.at(role)).to(DType::float32); };
      const Tensor matrix = weight.is_transposed ? value.t() : value;
      matrix.add_(matmul(part(Weight::Role::lora_up), part(Weight::Role::lora_down)), model.adapter()->scale());
      if (model.adapter()->dora)
        matrix *= (part(Weight::Role::dora_magnitude) / vector_norm(matrix, 2, 1)).unsqueeze(1);
    }
    take(*name, value);
  }
}

std::optional<std::string> name_of_tied_copy(const LanguageModel& model) {
  if (!model.config().tied_head || !model.weights()[0].is_adapter()) return std::nullopt;
  return head_weight_name(kAdapterPrefix);
}

}  // namespace pullback::apps
