#include "apps/export/command.h"

#include <array>
#include <random>

#include "apps/config/json.h"
#include "apps/models/families/family.h"
#include "apps/models/file_names.h"
#include "apps/models/weight_files.h"
#include "apps/report/console.h"

namespace pullback::apps {
namespace {

constexpr int64_t kShardBytes = int64_t{1} << 30;

/// Writes one file if the weights fit into it, and otherwise shards with their index.
void write_merged_weights(const std::filesystem::path& folder, const ModelDescription& description) {
  const LanguageModel model(description.config, description.adapter);
  StateDict shard;
  Json index{{"weight_map", Json::object()}};
  int64_t shards = 0, shard_bytes = 0, all_bytes = 0;
  const auto write_shard = [&] {
    const std::string file = fmt::format("model-{:05}.safetensors", ++shards);
    io::save_safetensors(folder / file, shard);
    for (const auto& [name, tensor] : std::exchange(shard, {})) index["weight_map"][name] = file;
    shard_bytes = 0;
  };
  for_each_merged_weight(model, description, [&](const std::string& name, const Tensor& weight) {
    const int64_t bytes = weight.numel() * item_size(weight.dtype());
    if (!shard.empty() && shard_bytes + bytes > kShardBytes) write_shard();
    shard[name] = weight;
    shard_bytes += bytes;
    all_bytes += bytes;
  });
  if (shards == 0) {
    io::save_safetensors(folder / kWeightsFileName, shard);
    return;
  }
  write_shard();
  index["metadata"]["total_size"] = all_bytes;
  io::replace_file(folder / kShardIndexFileName, index.dump(2) + '\n');
}

Json resolved_config(const ModelDescription& description) {
  constexpr std::array kActivations = {"gelu_tanh", "gelu_erf", "relu", "silu"};
  const ModelConfig& config = description.config;
  Json json{
      {"model_type", config.model_type},
      {"vocabulary", config.vocabulary},
      {"context", config.context},
      {"width", config.width},
      {"hidden", config.hidden},
      {"heads", config.heads},
      {"key_heads", config.key_heads},
      {"head_width", config.head_width},
      {"activation", kActivations.at(static_cast<size_t>(config.activation))},
      {"norm_eps", config.norm_eps},
      {"score_cap", config.score_cap},
      {"logit_cap", config.logit_cap},
      {"end_tokens", description.end_tokens()},
      {"start_token", config.start_token ? Json(*config.start_token) : Json()},
      {"prefix", std::vector(description.tokenizer.prefix().begin(), description.tokenizer.prefix().end())},
      {"rotaries", Json::array()}};
  for (const BlockConfig& block : config.blocks)
    json["blocks"].push_back({{"score_scale", block.score_scale}, {"window", block.window.value_or(0)}});
  for (const Rotary& rotary : config.rotaries) {
    json["rotaries"].push_back(
        {{"theta", rotary.theta},
         {"scaling", rotary.scaling},
         {"factor", rotary.factor},
         {"original_context", rotary.original_context},
         {"frequencies", rotary.frequencies},
         {"long_frequencies", rotary.long_frequencies},
         {"magnitude", rotary.magnitude}});
  }
  return json;
}

}  // namespace

void run_export(const ExportRequest& request) {
  namespace fs = std::filesystem;
  fs::path out = fs::weakly_canonical(fs::absolute(request.out));
  if (!out.has_filename()) out = out.parent_path();  // It was given with a slash at its end.
  check<ValueError>(!exists(out) || (is_directory(out) && fs::is_empty(out)),
                    "{} exists already, and would be lost; choose another --out", request.out.native());
  ModelDescription description = read_named_description(request.model, request.fetched_model);

  const fs::path staged = fmt::format("{}.partial-{:08x}", out.native(), std::random_device()());
  std::error_code error;
  create_directories(staged, error);
  check<IoError>(!error, "cannot create the folder {}: {}", request.out.native(), error.message());
  try {
    write_merged_weights(staged, description);
    description.adapter.reset();
    description.config_text = config_for_training(description.config_text, std::string(kConfigFileName), {});
    write_description(staged, description);
    rename(staged, out);
  } catch (...) {
    remove_all(staged, error);
    throw;
  }
  if (request.prints_config) print(resolved_config(description).dump() + '\n');
}

}  // namespace pullback::apps
