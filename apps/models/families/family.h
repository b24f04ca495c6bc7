// A family of models is a function that reads its config.json into the options of the shared blocks.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "apps/config/json.h"
#include "apps/models/model_config.h"

namespace pullback::apps {

/// Honours each key that changes the mathematics, or refuses it by name. `name` is the file's path, for errors.
ModelConfig parse_config(std::string_view text, const std::string& name);

/// The text of a config.json with float32 as its dtype and, if there is one, another probability for every dropout.
std::string config_for_training(std::string_view text, const std::string& name, std::optional<double> dropout);

/// The config.json of a GPT-2 that has yet to be trained.
std::string new_gpt2_config(int64_t vocabulary, int64_t context, int64_t width, int64_t layers, int64_t heads);

/// Reads one id or a list of them. It leaves out ids beyond the vocabulary, which small models often inherit.
std::vector<Token> read_special_tokens(const JsonView& ids, int64_t vocabulary);

// What the families share. The rest of this file serves only them.

inline constexpr int64_t kMostModelSize = 1 << 24;
inline constexpr int64_t kMostLayers = 1000;

/// The values that `transformers` gives to the keys that a family's config.json leaves out.
struct DecoderDefaults {
  int64_t context;
  std::optional<int64_t> key_heads = {};   ///< Otherwise as many as there are query heads.
  std::optional<int64_t> head_width = {};  ///< Otherwise the width divided by the heads.
  double norm_eps = 1e-6;
  bool tied_head = false;
};

/// Reads the keys that Llama and its descendants share. Every block has full attention, and uses the first rotary.
ModelConfig read_decoder(const JsonView& root, const DecoderDefaults& defaults);

/// The rotary of `parameters`, with the keys that older files keep at the top level.
Rotary read_rotary(const JsonView& root, const JsonView& parameters, const ModelConfig& config, double theta);
/// The rotary of a model that has only one.
Rotary read_only_rotary(const JsonView& root, const ModelConfig& config);

Activation read_activation(const JsonView& name, std::string_view fallback);

/// A key whose absence means `fallback`, and whose null means that there is no such thing.
std::optional<double> read_nullable(const JsonView& root, const char* key, std::optional<double> fallback);

/// Gives `window` to the blocks that `layer_types` marks as sliding or, without that key, to those that `slides`.
void read_windows(const JsonView& root, ModelConfig& config, std::optional<double> window,
                  const std::function<bool(int64_t layer)>& slides);

ModelConfig read_gpt2(const JsonView& root);
ModelConfig read_llama(const JsonView& root);
ModelConfig read_mistral(const JsonView& root);
ModelConfig read_qwen2(const JsonView& root);
ModelConfig read_qwen3(const JsonView& root);
ModelConfig read_gemma2(const JsonView& root);
ModelConfig read_gemma3(const JsonView& root);
ModelConfig read_phi3(const JsonView& root);
/// Rewrites the keys that mean something else for Phi-3 than for the other families.
void respell_phi3(Json& document);

}  // namespace pullback::apps
