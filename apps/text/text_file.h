// Text files as editors save them, read into one clean form.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace pullback::apps {

/// Converts UTF-8 or UTF-16, with or without a byte-order mark, or UTF-32 with one, to UTF-8 with no mark and with "\n"
/// for every line ending. Anything else is a ValueError that calls the bytes `name`.
std::string decode_text(std::string bytes, std::string_view name);

std::string read_text(const std::filesystem::path& path);

/// The same for a configuration or a vocabulary, whose size has a limit.
std::string read_description_text(const std::filesystem::path& path);

}  // namespace pullback::apps
