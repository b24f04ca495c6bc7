// What tells one language model from another: its sizes, the options of its blocks, and the names of its weights.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/models/rotary.h"
#include "apps/tokenizer/merges.h"

namespace pullback::apps {

enum class Activation : uint8_t { gelu_tanh, gelu_erf, relu, silu };

enum class NormKind : uint8_t {
  layer,
  rms,
  rms_from_zero,  ///< The gain is 1 + weight, as in Gemma.
};

/// The names of a family's modules in its files. A block has exactly the modules that have a name here.
struct ModuleNames {
  std::string_view prefix = "model.";  ///< Of every name but the head's.
  std::string_view tokens = "embed_tokens";
  std::string_view positions = {};  ///< A table of learned positions.
  std::string_view blocks = "layers";
  std::string_view final_norm = "norm";

  std::string_view attention_norm = "input_layernorm";
  /// Queries, keys and values each have a layer, or one layer computes all three.
  std::vector<std::string_view> query_key_value = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
  std::string_view query_norm = {};  ///< Normalises each head.
  std::string_view key_norm = {};
  std::string_view attention_out = "self_attn.o_proj";
  std::string_view attention_result_norm = {};

  std::string_view feed_forward_norm = "post_attention_layernorm";
  /// The gate and the value that it multiplies each have a layer, or one layer computes all that goes up.
  std::vector<std::string_view> up = {"mlp.gate_proj", "mlp.up_proj"};
  std::string_view down = "mlp.down_proj";
  std::string_view feed_forward_result_norm = {};
};

/// What may differ between the blocks of one model.
struct BlockConfig {
  double score_scale;
  std::optional<int64_t> window = {};  ///< A query sees only this many keys, its own included.
  std::optional<size_t> rotary = {};   ///< Which of the model's `rotaries` it uses.
};

struct ModelConfig {
  std::string model_type;
  ModuleNames names;

  int64_t vocabulary = 0;
  int64_t context = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;  ///< Each serves a group of `heads / key_heads` query heads.
  int64_t head_width = 0;
  int64_t hidden = 0;  ///< The width inside each feed-forward layer.
  std::vector<BlockConfig> blocks;
  std::vector<Rotary> rotaries;

  Activation activation = Activation::silu;
  bool gated = true;
  NormKind norm = NormKind::rms;
  double norm_eps = 1e-6;
  bool query_key_value_bias = false;
  bool attention_out_bias = false;
  bool feed_forward_bias = false;
  bool stores_transposed = false;  ///< The files hold linear layers as [inputs, outputs], as GPT-2's do.
  bool tied_head = false;
  int64_t stored_bytes = 4;  ///< Of each weight in the files, as far as config.json tells.
  double embedding_scale = 1;
  // A soft cap c replaces x by c tanh(x / c). 0 means none.
  double score_cap = 0;
  double logit_cap = 0;

  double embedding_dropout = 0;
  double attention_dropout = 0;
  double residual_dropout = 0;

  std::optional<Token> start_token;
  std::vector<Token> end_tokens;

  int64_t layers() const { return std::ssize(blocks); }
};

}  // namespace pullback::apps
