// The text of a file that configures a model, a tokenizer or a run.
#pragma once

#include <filesystem>
#include <string>

namespace pullback::apps {

/// The file is UTF-8, unless a byte-order mark says otherwise. One above `io::kMostDescriptionBytes` is refused.
std::string read_config_text(const std::filesystem::path& path);

}  // namespace pullback::apps
