// The printable characters with which tokenizer files spell bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pullback::apps {

/// Returns the one character, in UTF-8, that stands for `byte`.
const std::string& spell_byte(uint8_t byte);

/// The bytes that `spelling` stands for, unless it has a character that is not in the alphabet.
std::optional<std::string> unspell_bytes(std::string_view spelling);

}  // namespace pullback::apps
