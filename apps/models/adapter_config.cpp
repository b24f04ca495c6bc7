#include "apps/models/adapter_config.h"

#include <algorithm>
#include <cmath>

#include "apps/config/json.h"

namespace pullback::apps {
namespace {

bool names_table(const JsonView& module) {
  const std::string name = module.string();
  return name.ends_with("embed_tokens") || name.ends_with("wte") || name.ends_with("lm_head");
}

/// Where a model ties its head to its embedding, PEFT unties them to train only one, and Pullback would change both.
void check_saved_modules(const JsonView& root) {
  const std::vector<JsonView> modules = root["modules_to_save"].elements();
  const auto heads =
      std::ranges::count_if(modules, [](const JsonView& module) { return module.string().ends_with("lm_head"); });
  const bool has_both = (heads > 0 && heads < std::ssize(modules)) || root["ensure_weight_tying"].boolean(false);
  if (!modules.empty() && !(has_both && std::ranges::all_of(modules, names_table)))
    root["modules_to_save"].reject("Pullback trains only the token embedding and lm_head in full, and only together");
}

}  // namespace

double AdapterConfig::scale() const { return alpha / (rank_stabilised ? std::sqrt(rank) : static_cast<double>(rank)); }

bool AdapterConfig::adapts(std::string_view layer) const {
  return std::ranges::any_of(
      targets, [&](const std::string& target) { return layer == target || layer.ends_with('.' + target); });
}

AdapterConfig parse_adapter_config(std::string_view text, const std::string& name) {
  const Json document = parse_json(text, name);
  const JsonView root(document, name);
  if (root["peft_type"].string() != "LORA") root["peft_type"].reject("Pullback supports only LORA");
  if (root["bias"].string("none") != "none") root["bias"].reject("Pullback supports only none");
  for (const auto* key :
       {"rank_pattern", "alpha_pattern", "layer_replication", "exclude_modules", "lora_bias", "trainable_token_indices",
        "target_parameters", "alora_invocation_tokens", "use_qalora", "arrow_config", "use_bdlora", "kasa_config",
        "monteclora_config"}) {
    root[key].require_off();
  }
  if (!root["layers_to_transform"].is_null()) root["layers_to_transform"].reject("Pullback adapts every block");
  // These initialisations, such as PiSSA's, also change the weights of the base model.
  const JsonView start = root["init_lora_weights"];
  if (start.raw().is_string() && start.string() != "gaussian" && start.string() != "eva" &&
      start.string() != "orthogonal")
    start.reject("Pullback supports only adapters that leave the base model as it is");
  if (!root["target_modules"].raw().is_array()) root["target_modules"].reject("must be a list of names");
  for (const JsonView& target : root["target_modules"].elements()) {
    if (names_table(target)) target.reject("Pullback adapts only the layers of the blocks");
  }
  check_saved_modules(root);
  if (root["revision"].string("main") != "main")
    root["revision"].reject(
        "Pullback fetches only main; download that revision, name its folder as the base, and remove the key");

  AdapterConfig config{
      .base_model = root["base_model_name_or_path"].string(),
      .rank = root["r"].integer(1, 1 << 16, 8),
      .alpha = root["lora_alpha"].number(0, 1e12, 8),
      .dropout = root["lora_dropout"].number(0, 0.99, 0),
      .dora = root["use_dora"].boolean(false),
      .rank_stabilised = root["use_rslora"].boolean(false),
      .trains_embeddings = !root["modules_to_save"].elements().empty()};
  for (const JsonView& target : root["target_modules"].elements()) config.targets.push_back(target.string());
  return config;
}

std::string format_adapter_config(const AdapterConfig& config, std::string_view embedding, bool transposed) {
  const Json document{
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", config.base_model},
      {"r", config.rank},
      {"lora_alpha", config.alpha},
      {"lora_dropout", config.dropout},
      {"target_modules", config.targets},
      {"use_dora", config.dora},
      {"use_rslora", config.rank_stabilised},
      {"modules_to_save", config.trains_embeddings ? Json::array({embedding, "lm_head"}) : Json()},
      {"fan_in_fan_out", transposed},
      {"bias", "none"},
      {"inference_mode", true}};
  return document.dump(2) + '\n';
}

}  // namespace pullback::apps
