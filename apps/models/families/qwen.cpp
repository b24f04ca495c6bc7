// Qwen2, which has biases on its queries, keys and values, and Qwen3, which normalises its queries and keys instead.
#include "apps/models/families/family.h"

namespace pullback::apps {
namespace {

ModelConfig read_qwen(const JsonView& root, std::optional<int64_t> head_width) {
  ModelConfig config = read_decoder(root, {.context = 32768, .key_heads = 32, .head_width = head_width});
  config.rotaries = {read_only_rotary(root, config)};
  const int64_t first_sliding = root["max_window_layers"].integer(0, INT32_MAX, 28);
  const bool has_windows = root["use_sliding_window"].boolean(false);
  read_windows(root, config, has_windows ? read_nullable(root, "sliding_window", 4096) : std::nullopt,
               [&](int64_t layer) { return layer >= first_sliding; });
  return config;
}

}  // namespace

ModelConfig read_qwen2(const JsonView& root) {
  ModelConfig config = read_qwen(root, {});
  config.query_key_value_bias = true;
  return config;
}

ModelConfig read_qwen3(const JsonView& root) {
  ModelConfig config = read_qwen(root, 128);
  config.names.query_norm = "self_attn.q_norm";
  config.names.key_norm = "self_attn.k_norm";
  config.query_key_value_bias = config.attention_out_bias = root["attention_bias"].boolean(false);
  return config;
}

}  // namespace pullback::apps
