#include "apps/models/gpt2/config.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "apps/config/json.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

using NamedActivation = std::pair<std::string_view, Activation>;

/// Where an activation has several names, `format_config` writes the first.
constexpr auto kActivationNames = std::to_array<NamedActivation>(
    {{"gelu_new", Activation::gelu_tanh},
     {"gelu_fast", Activation::gelu_tanh},
     {"gelu_pytorch_tanh", Activation::gelu_tanh},
     {"gelu", Activation::gelu_erf},
     {"relu", Activation::relu}});

Activation parse_activation(const JsonView& name) {
  const auto* found = std::ranges::find(kActivationNames, name.string("gelu_new"), &NamedActivation::first);
  if (found == kActivationNames.end()) {
    name.reject("Pullback supports only gelu_new, gelu_fast, gelu_pytorch_tanh, gelu and relu");
  }
  return found->second;
}

/// Leaves out ids beyond the vocabulary, which small models often inherit from GPT-2's defaults.
std::vector<Token> parse_special_tokens(const JsonView& ids, int64_t vocabulary) {
  using Limits = std::numeric_limits<Token>;
  std::vector<Token> tokens;
  for (const JsonView& id : ids.raw().is_array() || ids.is_null() ? ids.elements() : std::vector{ids}) {
    const int64_t token = id.integer(Limits::min(), Limits::max());
    if (token >= 0 && token < vocabulary) tokens.push_back(static_cast<Token>(token));
  }
  return tokens;
}

}  // namespace

Gpt2Config parse_config(std::string_view text, const std::string& name) {
  const Json document = parse_json(text, name);
  const JsonView root(document, name);
  if (root["model_type"].string("gpt2") != "gpt2") root["model_type"].reject("Pullback supports only gpt2");
  for (const auto* key : {"add_cross_attention", "pruned_heads", "quantization_config"}) root[key].require_off();
  if (!root["is_causal"].boolean(true)) root["is_causal"].reject("Pullback supports only causal attention");

  // Each size also has a generic name, such as hidden_size for n_embd. As in `transformers`, the generic name wins.
  constexpr int64_t kMostSize = 1 << 24;
  const auto size = [&](std::string_view key, std::string_view alias, int64_t most, int64_t fallback) {
    return root[alias].integer(1, most, root[key].integer(1, most, fallback));
  };
  Gpt2Config config;
  config.vocabulary = root["vocab_size"].integer(1, kMostSize, config.vocabulary);
  config.context = size("n_positions", "max_position_embeddings", kMostSize, config.context);
  config.width = size("n_embd", "hidden_size", kMostSize, config.width);
  config.layers = size("n_layer", "num_hidden_layers", 1000, config.layers);
  config.heads = size("n_head", "num_attention_heads", kMostSize, config.heads);
  config.hidden = root["n_inner"].integer(1, 4 * kMostSize, 4 * config.width);
  check<ValueError>(config.width % config.heads == 0, "{}: n_embd is {}, but must be a multiple of n_head, which is {}",
                    name, config.width, config.heads);

  // reorder_and_upcast_attn asks for attention scores in float32, which they always are here.
  config.activation = parse_activation(root["activation_function"]);
  config.norm_eps = root["layer_norm_epsilon"].number(0, 1, config.norm_eps);
  config.embedding_dropout = root["embd_pdrop"].number(0, 1, config.embedding_dropout);
  config.attention_dropout = root["attn_pdrop"].number(0, 1, config.attention_dropout);
  config.residual_dropout = root["resid_pdrop"].number(0, 1, config.residual_dropout);
  config.scale_by_head_width = root["scale_attn_weights"].boolean(config.scale_by_head_width);
  config.scale_by_layer = root["scale_attn_by_inverse_layer_idx"].boolean(config.scale_by_layer);
  config.tied_head = root["tie_word_embeddings"].boolean(config.tied_head);

  // An absent key, unlike a null one, stands for GPT-2's <|endoftext|>.
  const Json end_of_text = 50256;
  const auto delimiters = [&](const char* key) {
    return parse_special_tokens(document.contains(key) ? root[key] : JsonView(end_of_text, name), config.vocabulary);
  };
  const auto first_of = [](const std::vector<Token>& tokens) {
    return tokens.empty() ? std::nullopt : std::optional(tokens[0]);
  };
  config.start_token = first_of(delimiters("bos_token_id"));
  config.padding_token = first_of(parse_special_tokens(root["pad_token_id"], config.vocabulary));
  config.end_tokens = delimiters("eos_token_id");
  return config;
}

std::vector<Token> parse_generation_end_tokens(std::string_view text, const std::string& name, int64_t vocabulary) {
  const Json document = parse_json(text, name);
  return parse_special_tokens(JsonView(document, name)["eos_token_id"], vocabulary);
}

std::string format_config(const Gpt2Config& config) {
  const auto or_null = [](std::optional<Token> token) { return token ? Json(*token) : Json(); };
  const std::vector<Token>& ends = config.end_tokens;
  Json json;
  json["model_type"] = "gpt2";
  json["architectures"] = Json::array({"GPT2LMHeadModel"});
  json["dtype"] = "float32";
  json["vocab_size"] = config.vocabulary;
  json["n_positions"] = config.context;
  json["n_embd"] = config.width;
  json["n_layer"] = config.layers;
  json["n_head"] = config.heads;
  json["n_inner"] = config.hidden;
  json["activation_function"] = std::ranges::find(kActivationNames, config.activation, &NamedActivation::second)->first;
  json["layer_norm_epsilon"] = config.norm_eps;
  json["embd_pdrop"] = config.embedding_dropout;
  json["attn_pdrop"] = config.attention_dropout;
  json["resid_pdrop"] = config.residual_dropout;
  json["scale_attn_weights"] = config.scale_by_head_width;
  json["scale_attn_by_inverse_layer_idx"] = config.scale_by_layer;
  json["tie_word_embeddings"] = config.tied_head;
  json["bos_token_id"] = or_null(config.start_token);
  json["pad_token_id"] = or_null(config.padding_token);
  json["eos_token_id"] = ends.empty() ? Json() : ends.size() == 1 ? Json(ends[0]) : Json(ends);
  return json.dump(2) + '\n';
}

}  // namespace pullback::apps
