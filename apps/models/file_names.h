// The names of the files in a Hugging Face model folder, other than the tokenizer's.
#pragma once

#include <string_view>

namespace pullback::apps {

inline constexpr std::string_view kConfigFileName = "config.json";
inline constexpr std::string_view kWeightsFileName = "model.safetensors";
inline constexpr std::string_view kShardIndexFileName = "model.safetensors.index.json";

// An adapter folder, as PEFT writes it, has these two in their place.
inline constexpr std::string_view kAdapterConfigFileName = "adapter_config.json";
inline constexpr std::string_view kAdapterWeightsFileName = "adapter_model.safetensors";

}  // namespace pullback::apps
