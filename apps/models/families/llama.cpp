// Llama 1 to 3 and SmolLM, and the two families that differ from them by little: Mistral and Phi-3.
#include "apps/models/families/family.h"

namespace pullback::apps {

ModelConfig read_llama(const JsonView& root) {
  ModelConfig config = read_decoder(root, {.context = 2048});
  config.query_key_value_bias = config.attention_out_bias = root["attention_bias"].boolean(false);
  config.feed_forward_bias = root["mlp_bias"].boolean(false);
  config.rotaries = {read_only_rotary(root, config)};
  return config;
}

ModelConfig read_mistral(const JsonView& root) {
  ModelConfig config = read_decoder(root, {.context = 131072, .key_heads = 8});
  config.rotaries = {read_only_rotary(root, config)};
  read_windows(root, config, read_nullable(root, "sliding_window", 4096), [](int64_t) { return true; });
  return config;
}

void respell_phi3(Json& document) {
  document.emplace("original_max_position_embeddings", 4096);
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const auto parameters = document.find(key);
    if (parameters == document.end() || !parameters->is_object()) continue;
    // Early files call LongRoPE "su" or "yarn".
    const Json type = parameters->value("rope_type", parameters->value("type", Json()));
    if (type == "su" || type == "yarn") (*parameters)["rope_type"] = "longrope";
  }
}

ModelConfig read_phi3(const JsonView& root) {
  ModelConfig config = read_decoder(root, {.context = 4096, .norm_eps = 1e-5});
  config.names.query_key_value = {"self_attn.qkv_proj"};
  config.names.up = {"mlp.gate_up_proj"};
  config.residual_dropout = root["resid_pdrop"].number(0, 1, 0);
  config.rotaries = {read_only_rotary(root, config)};
  read_windows(root, config, read_nullable(root, "sliding_window", {}), [](int64_t) { return true; });
  return config;
}

}  // namespace pullback::apps
