// A model with its tokenizer, or an adapter for one, as a Hugging Face folder describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "apps/models/adapter_config.h"
#include "apps/models/model_config.h"
#include "apps/tokenizer/tokenizer_files.h"

namespace pullback::apps {

/// Everything in a model folder except the weights. For an adapter, it is that of the base model, with the adapter's
/// own tokenizer if it has one.
struct ModelDescription {
  /// Kept as text, so that a fine-tuned model also gets the keys that only `transformers` reads.
  std::string config_text;
  ModelConfig config;
  TokenizerFiles tokenizer_files;
  Tokenizer tokenizer;
  std::optional<AdapterConfig> adapter = {};
  std::filesystem::path base_folder = {};     ///< Has the weights of the model. Empty for a new one.
  std::filesystem::path adapter_folder = {};  ///< Has those of the adapter. Empty for a new one.

  /// The tokens of a whole text. Throws as `check_tokens` does.
  std::vector<Token> encode(std::string_view text) const;
  /// Throws if a token is beyond the model's vocabulary, as one that was added to the tokenizer may be.
  void check_tokens(std::span<const Token> tokens) const;

  /// The tokens that end a text: those of generation_config.json if it names any, and otherwise those of config.json.
  std::vector<Token> end_tokens() const;
};

/// The adapter in a folder, if it holds one.
std::optional<AdapterConfig> read_adapter_config(const std::filesystem::path& folder);

/// If `folder` holds an adapter, its base model is in `base_folder` or, if that is empty, where the adapter says.
ModelDescription read_description(const std::filesystem::path& folder, const std::filesystem::path& base_folder = {});

/// The folder of a `model` as the user has named it. If that is no path, the installed command has downloaded the model
/// into `fetched`.
std::filesystem::path named_folder(const std::filesystem::path& model, const std::filesystem::path& fetched);

/// Reads the description in that folder. For an adapter, `fetched` is its base model, if that is on the hub.
ModelDescription read_named_description(const std::filesystem::path& model, const std::filesystem::path& fetched);

/// Writes the description of a model, or that of an adapter, which leaves config.json to its base model.
void write_description(const std::filesystem::path& folder, const ModelDescription& description);

}  // namespace pullback::apps
