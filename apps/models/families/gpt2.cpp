// GPT-2: learned positions, layer norms, biases everywhere, and a feed-forward layer without a gate.
#include <cmath>

#include "apps/models/families/family.h"
#include "pullback/pullback.h"

namespace pullback::apps {

ModelConfig read_gpt2(const JsonView& root) {
  ModelConfig config{
      .names = {.prefix = "transformer.",
                .tokens = "wte",
                .positions = "wpe",
                .blocks = "h",
                .final_norm = "ln_f",
                .attention_norm = "ln_1",
                .query_key_value = {"attn.c_attn"},
                .attention_out = "attn.c_proj",
                .feed_forward_norm = "ln_2",
                .up = {"mlp.c_fc"},
                .down = "mlp.c_proj"},
      .gated = false,
      .norm = NormKind::layer,
      .query_key_value_bias = true,
      .attention_out_bias = true,
      .feed_forward_bias = true,
      .stores_transposed = true};
  // Each size also has a generic name, such as hidden_size for n_embd. As in `transformers`, the generic name wins.
  const auto size = [&](std::string_view key, std::string_view alias, int64_t most, int64_t fallback) {
    return root[alias].integer(1, most, root[key].integer(1, most, fallback));
  };
  config.vocabulary = root["vocab_size"].integer(1, kMostModelSize, 50257);
  config.context = size("n_positions", "max_position_embeddings", kMostModelSize, 1024);
  config.width = size("n_embd", "hidden_size", kMostModelSize, 768);
  config.heads = config.key_heads = size("n_head", "num_attention_heads", kMostModelSize, 12);
  config.hidden = root["n_inner"].integer(1, 4 * kMostModelSize, 4 * config.width);
  if (config.width % config.heads != 0)
    root["n_embd"].reject(fmt::format("must be a multiple of n_head, which is {}", config.heads));
  config.head_width = config.width / config.heads;

  // reorder_and_upcast_attn asks for attention scores in float32, which they always are here.
  const double scale = root["scale_attn_weights"].boolean(true) ? std::sqrt(1.0 / config.head_width) : 1;
  const bool by_layer = root["scale_attn_by_inverse_layer_idx"].boolean(false);
  const int64_t layers = size("n_layer", "num_hidden_layers", kMostLayers, 12);
  for (int64_t layer = 0; layer < layers; ++layer) config.blocks.push_back({scale / (by_layer ? layer + 1 : 1)});

  config.activation = read_activation(root["activation_function"], "gelu_new");
  config.norm_eps = root["layer_norm_epsilon"].number(0, 1, 1e-5);
  config.embedding_dropout = root["embd_pdrop"].number(0, 1, 0.1);
  config.attention_dropout = root["attn_pdrop"].number(0, 1, 0.1);
  config.residual_dropout = root["resid_pdrop"].number(0, 1, 0.1);
  config.tied_head = root["tie_word_embeddings"].boolean(true);

  // An absent key, unlike a null one, stands for GPT-2's <|endoftext|>.
  const Json end_of_text = 50256;
  const auto delimiters = [&](const char* key) {
    return read_special_tokens(root.raw().contains(key) ? root[key] : JsonView(end_of_text, key), config.vocabulary);
  };
  if (const std::vector<Token> starts = delimiters("bos_token_id"); !starts.empty()) config.start_token = starts[0];
  config.end_tokens = delimiters("eos_token_id");
  return config;
}

std::string new_gpt2_config(int64_t vocabulary, int64_t context, int64_t width, int64_t layers, int64_t heads) {
  const Json config{
      {"model_type", "gpt2"},
      {"architectures", {"GPT2LMHeadModel"}},
      {"vocab_size", vocabulary},
      {"n_positions", context},
      {"n_embd", width},
      {"n_layer", layers},
      {"n_head", heads},
      {"n_inner", 4 * width},
      {"activation_function", "gelu_new"},
      {"layer_norm_epsilon", 1e-5},
      {"tie_word_embeddings", true},
      {"bos_token_id", nullptr},
      {"eos_token_id", nullptr}};
  return config_for_training(config.dump(), "a new model's configuration", 0.0);
}

}  // namespace pullback::apps
