#include "apps/models/families/family.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

struct Family {
  std::string_view model_type;
  ModelConfig (*read)(const JsonView&);
  std::vector<const char*> dropout_keys = {"attention_dropout"};
  void (*respell)(Json&) = nullptr;
};

const Family& family_of(const JsonView& root) {
  static const std::vector<Family> families = {
      {"gpt2", read_gpt2, {"embd_pdrop", "attn_pdrop", "resid_pdrop"}},
      {"llama", read_llama},
      {"mistral", read_mistral},
      {"qwen2", read_qwen2},
      {"qwen3", read_qwen3},
      {"gemma2", read_gemma2},
      {"gemma3_text", read_gemma3},
      {"phi3", read_phi3, {"attention_dropout", "resid_pdrop"}, respell_phi3},
  };
  const auto found = std::ranges::find(families, root["model_type"].string("gpt2"), &Family::model_type);
  if (found != families.end()) return *found;
  std::string known;
  for (const Family& family : families) known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  root["model_type"].reject("Pullback supports only " + known);
}

}  // namespace

ModelConfig parse_config(std::string_view text, const std::string& name) {
  Json document = parse_json(text, name);
  const JsonView root(document, name);
  const Family& family = family_of(root);
  if (family.respell != nullptr) family.respell(document);
  for (const auto* key : {"add_cross_attention", "pruned_heads", "quantization_config", "use_bidirectional_attention"})
    root[key].require_off();
  if (!root["is_causal"].boolean(true)) root["is_causal"].reject("Pullback supports only causal attention");
  ModelConfig config = family.read(root);
  config.model_type = family.model_type;
  const Json& dtype = root["dtype"].is_null() ? root["torch_dtype"].raw() : root["dtype"].raw();
  if (dtype == "bfloat16" || dtype == "float16") config.stored_bytes = 2;
  return config;
}

std::string config_for_training(std::string_view text, const std::string& name, std::optional<double> dropout) {
  Json document = parse_json(text, name);
  const Family& family = family_of(JsonView(document, name));
  document["model_type"] = family.model_type;
  document["dtype"] = "float32";
  document.erase("torch_dtype");
  for (const char* key : family.dropout_keys) {
    if (dropout) document[key] = *dropout;
  }
  return document.dump(2) + '\n';
}

std::vector<Token> read_special_tokens(const JsonView& ids, int64_t vocabulary) {
  using Limits = std::numeric_limits<Token>;
  std::vector<Token> tokens;
  for (const JsonView& id : ids.raw().is_array() || ids.is_null() ? ids.elements() : std::vector{ids}) {
    const int64_t token = id.integer(Limits::min(), Limits::max());
    if (token >= 0 && token < vocabulary) tokens.push_back(static_cast<Token>(token));
  }
  return tokens;
}

Activation read_activation(const JsonView& name, std::string_view fallback) {
  using Named = std::pair<std::string_view, Activation>;
  constexpr auto kNames = std::to_array<Named>(
      {{"gelu_new", Activation::gelu_tanh},
       {"gelu_fast", Activation::gelu_tanh},
       {"gelu_pytorch_tanh", Activation::gelu_tanh},
       {"gelu", Activation::gelu_erf},
       {"relu", Activation::relu},
       {"silu", Activation::silu},
       {"swish", Activation::silu}});
  const auto* found = std::ranges::find(kNames, name.string(fallback), &Named::first);
  if (found == kNames.end())
    name.reject("Pullback supports only gelu_new, gelu_fast, gelu_pytorch_tanh, gelu, relu, silu and swish");
  return found->second;
}

ModelConfig read_decoder(const JsonView& root, const DecoderDefaults& defaults) {
  ModelConfig config;
  config.vocabulary = root["vocab_size"].integer(1, kMostModelSize);
  config.context = root["max_position_embeddings"].integer(1, kMostModelSize, defaults.context);
  config.width = root["hidden_size"].integer(1, kMostModelSize);
  config.hidden = root["intermediate_size"].integer(1, kMostModelSize);
  config.heads = root["num_attention_heads"].integer(1, config.width);
  // An absent key has the family's default, and a null one means a key head for each query head.
  const bool has_key_heads = root.raw().contains("num_key_value_heads");
  config.key_heads = root["num_key_value_heads"].integer(
      1, kMostModelSize, has_key_heads ? config.heads : defaults.key_heads.value_or(config.heads));
  if (config.heads % config.key_heads != 0) root["num_key_value_heads"].reject("must divide num_attention_heads");
  config.head_width = root["head_dim"].integer(1, 1 << 16, defaults.head_width.value_or(config.width / config.heads));
  config.blocks.assign(root["num_hidden_layers"].integer(1, kMostLayers),
                       {.score_scale = 1 / std::sqrt(config.head_width), .rotary = 0});
  config.activation = read_activation(root["hidden_act"], "silu");
  config.norm_eps = root["rms_norm_eps"].number(0, 1, defaults.norm_eps);
  config.attention_dropout = root["attention_dropout"].number(0, 1, 0);
  config.tied_head = root["tie_word_embeddings"].boolean(defaults.tied_head);
  const std::vector<Token> starts = read_special_tokens(root["bos_token_id"], config.vocabulary);
  if (!starts.empty()) config.start_token = starts[0];
  config.end_tokens = read_special_tokens(root["eos_token_id"], config.vocabulary);
  return config;
}

Rotary read_rotary(const JsonView& root, const JsonView& parameters, const ModelConfig& config, double theta) {
  RotaryDefaults defaults{
      .theta = theta,
      .turned_share = root["partial_rotary_factor"].number(0, 1, 1),
      .head_width = config.head_width,
      .context = config.context};
  if (const JsonView original = root["original_max_position_embeddings"]; !original.is_null())
    defaults.original_context = original.integer(2, kMostModelSize);
  return read_rotary(parameters, defaults);
}

Rotary read_only_rotary(const JsonView& root, const ModelConfig& config) {
  const JsonView parameters = root["rope_scaling"].is_null() ? root["rope_parameters"] : root["rope_scaling"];
  return read_rotary(root, parameters, config, root["rope_theta"].number(1.001, 1e12, 1e4));
}

std::optional<double> read_nullable(const JsonView& root, const char* key, std::optional<double> fallback) {
  if (!root.raw().contains(key)) return fallback;
  return root[key].is_null() ? std::nullopt : std::optional(root[key].number(1e-6, 1e12));
}

void read_windows(const JsonView& root, ModelConfig& config, std::optional<double> window,
                  const std::function<bool(int64_t layer)>& slides) {
  const std::vector<JsonView> types = root["layer_types"].elements();
  if (!types.empty() && types.size() != config.blocks.size())
    root["layer_types"].reject("must have one entry for each layer");
  for (int64_t layer = 0; layer < config.layers(); ++layer) {
    const std::string type = !types.empty() ? types[layer].string() : slides(layer) ? "sliding_attention" : "";
    if (type.empty() || type == "full_attention") continue;
    if (type != "sliding_attention") types[layer].reject("Pullback supports only full_attention and sliding_attention");
    if (window) config.blocks[layer].window = static_cast<int64_t>(std::ceil(*window));
  }
}

}  // namespace pullback::apps
