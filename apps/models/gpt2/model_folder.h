// A GPT-2 with its tokenizer, as a Hugging Face model folder holds them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/models/gpt2/model.h"
#include "apps/tokenizer/tokenizer_files.h"

namespace pullback::apps {

/// Everything in a model folder except the weights.
struct ModelDescription {
  Gpt2Config config;
  TokenizerFiles tokenizer_files;
  Tokenizer tokenizer;

  /// Throws if a token of the text is beyond the model's vocabulary, as one that was added to the tokenizer may be.
  std::vector<Token> encode(std::string_view text) const;

  /// The tokens that end a text: those of generation_config.json if it names any, and otherwise those of config.json.
  std::vector<Token> end_tokens() const;
};

ModelDescription read_description(const std::filesystem::path& folder);
void write_description(const std::filesystem::path& folder, const ModelDescription& description);

/// Gives `model` the folder's weights as float32. Throws if one is missing, unexpected or not finite.
void load_weights(const std::filesystem::path& folder, Gpt2& model);

/// The name of a tensor that holds NaN or infinity, or values so large that their sum overflows.
std::optional<std::string> find_non_finite(const StateDict& tensors);

}  // namespace pullback::apps
