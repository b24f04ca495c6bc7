// The text files that a user names on the command line.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace pullback::apps {

/// Reads a file as `io::decode_text` does. `encoding` is the value of --encoding, which an error points the user to.
std::string read_text_file(const std::filesystem::path& path, const std::optional<std::string>& encoding);

}  // namespace pullback::apps
