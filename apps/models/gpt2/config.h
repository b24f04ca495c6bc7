// The sizes and options of a GPT-2, and their form in config.json.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/tokenizer/merges.h"

namespace pullback::apps {

enum class Activation : uint8_t { gelu_tanh, gelu_erf, relu };

/// The defaults are those that `transformers` gives to keys that are absent.
struct Gpt2Config {
  int64_t vocabulary = 50257;
  int64_t context = 1024;
  int64_t width = 768;
  int64_t layers = 12;
  int64_t heads = 12;
  int64_t hidden = 4 * width;  ///< The width inside each feed-forward layer.
  Activation activation = Activation::gelu_tanh;
  double norm_eps = 1e-5;
  double embedding_dropout = 0.1;
  double attention_dropout = 0.1;
  double residual_dropout = 0.1;
  bool scale_by_head_width = true;
  bool scale_by_layer = false;
  bool tied_head = true;
  std::optional<Token> start_token;
  std::optional<Token> padding_token;
  std::vector<Token> end_tokens;

  void set_dropout(double probability) { embedding_dropout = attention_dropout = residual_dropout = probability; }
};

/// Honours each key that changes the mathematics, or refuses it by name. `name` is the file's path, for errors.
Gpt2Config parse_config(std::string_view text, const std::string& name);

/// The end tokens that the text of a generation_config.json names.
std::vector<Token> parse_generation_end_tokens(std::string_view text, const std::string& name, int64_t vocabulary);

std::string format_config(const Gpt2Config& config);

}  // namespace pullback::apps
