// A LoRA adapter's settings, and their form in PEFT's adapter_config.json.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pullback::apps {

/// An adapter adds `scale() * B A` to the weight of each linear layer that it targets, where A has `rank` rows.
struct AdapterConfig {
  std::string base_model;  ///< A name on the hub, or a folder.
  int64_t rank;
  double alpha;
  /// The ends of the names of the adapted layers, such as "q_proj".
  std::vector<std::string> targets;
  double dropout = 0;
  bool dora = false;               ///< Each output's weights are normalised, and get a learned length.
  bool rank_stabilised = false;    ///< The scale divides by the root of the rank.
  bool trains_embeddings = false;  ///< The adapter holds its own token embedding and head.

  double scale() const;
  bool adapts(std::string_view layer) const;
};

/// Honours each key that changes the mathematics, or refuses it by name. `name` is the file's path, for errors.
AdapterConfig parse_adapter_config(std::string_view text, const std::string& name);

/// `embedding` is the name of the model's token embedding. `transposed` says that its layers are stored as GPT-2's are.
std::string format_adapter_config(const AdapterConfig& config, std::string_view embedding, bool transposed);

}  // namespace pullback::apps
