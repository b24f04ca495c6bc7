// A GPT-2 with its tokenizer, as a Hugging Face model folder holds them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/gpt2/model.h"
#include "apps/tokenizer/tokenizer_files.h"

namespace pullback::apps {

/// All but the weights.
struct ModelDescription {
  Gpt2Config config;
  TokenizerFiles tokenizer_files;
  Tokenizer tokenizer;

  /// Throws if the text holds a token that the tokenizer has and the model has not, as an added one may be.
  std::vector<Token> encode(std::string_view text) const;

  /// Those of generation_config.json if it names any, and otherwise those of config.json.
  std::vector<Token> end_tokens() const;
};

ModelDescription read_description(const std::filesystem::path& folder);
void write_description(const std::filesystem::path& folder, const ModelDescription& description);

/// Gives `model` the folder's weights as float32. They must be finite, and be just those that it needs.
void load_weights(const std::filesystem::path& folder, Gpt2& model);

/// The name of a tensor that holds NaN or infinity, or values so large that their sum overflows.
std::optional<std::string> find_non_finite(const StateDict& tensors);

}  // namespace pullback::apps
