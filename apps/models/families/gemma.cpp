// Gemma 2 and the text model of Gemma 3: norms after each half of a block too, and mostly sliding windows.
#include <cmath>

#include "apps/models/families/family.h"

namespace pullback::apps {
namespace {

/// The last of every `period` blocks has full attention.
ModelConfig read_gemma(const JsonView& root, int64_t context, int64_t period) {
  ModelConfig config = read_decoder(root, {.context = context, .key_heads = 4, .head_width = 256, .tied_head = true});
  config.names.attention_result_norm = "post_attention_layernorm";
  config.names.feed_forward_norm = "pre_feedforward_layernorm";
  config.names.feed_forward_result_norm = "post_feedforward_layernorm";
  config.norm = NormKind::rms_from_zero;
  config.activation = read_activation(root["hidden_activation"], "gelu_pytorch_tanh");
  config.query_key_value_bias = config.attention_out_bias = root["attention_bias"].boolean(false);
  config.embedding_scale = std::sqrt(config.width);
  const double scale = 1 / std::sqrt(root["query_pre_attn_scalar"].number(1e-6, 1e12, 256));
  for (BlockConfig& block : config.blocks) block.score_scale = scale;
  read_windows(root, config, root["sliding_window"].number(1, 1e12, 4096), [&](int64_t layer) {
    return (layer + 1) % period != 0;
  });
  return config;
}

}  // namespace

ModelConfig read_gemma2(const JsonView& root) {
  ModelConfig config = read_gemma(root, 8192, 2);
  config.score_cap = read_nullable(root, "attn_logit_softcapping", 50).value_or(0);
  config.logit_cap = read_nullable(root, "final_logit_softcapping", 30).value_or(0);
  config.rotaries = {read_only_rotary(root, config)};
  return config;
}

ModelConfig read_gemma3(const JsonView& root) {
  ModelConfig config = read_gemma(root, 131072, root["sliding_window_pattern"].integer(1, kMostLayers, 6));
  config.names.query_norm = "self_attn.q_norm";
  config.names.key_norm = "self_attn.k_norm";
  root["attn_logit_softcapping"].require_off();
  config.logit_cap = read_nullable(root, "final_logit_softcapping", {}).value_or(0);

  // The blocks with a window have a rotary of their own. In older files, a scaling applies only to the others.
  const JsonView by_type = root["rope_parameters"];
  const JsonView full = root["rope_scaling"].is_null() ? by_type["full_attention"] : root["rope_scaling"];
  const double theta = root["rope_theta"].number(1.001, 1e12, 1e6);
  config.rotaries = {
      read_rotary(root, full, config, by_type["full_attention"]["rope_theta"].number(1.001, 1e12, theta)),
      read_rotary(root, by_type["sliding_attention"], config, root["rope_local_base_freq"].number(1.001, 1e12, 1e4))};
  for (BlockConfig& block : config.blocks) block.rotary = block.window ? 1 : 0;
  return config;
}

}  // namespace pullback::apps
