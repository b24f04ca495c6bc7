#include "apps/tokenizer/byte_alphabet.h"

#include <array>
#include <unordered_map>

#include "pullback/pullback.h"

namespace pullback::apps {

const std::string& spell_byte(uint8_t byte) {
  // The visible characters of Latin-1 stand for themselves, and the other bytes take U+0100 onwards.
  static const auto spellings = [] {
    std::array<std::string, 256> table;
    wchar_t substitute = 0x100;
    for (wchar_t value = 0; value < 256; ++value) {
      const bool visible = (value > 0x20 && value < 0x7F) || (value > 0xA0 && value != 0xAD);
      table[value] = io::to_utf8(std::wstring(1, visible ? value : substitute++));
    }
    return table;
  }();
  return spellings[byte];
}

std::optional<std::string> unspell_bytes(std::string_view spelling) {
  static const auto meanings = [] {
    std::unordered_map<std::string_view, char> table;
    for (int value = 0; value < 256; ++value) table[spell_byte(value)] = static_cast<char>(value);
    return table;
  }();
  std::string bytes;
  while (!spelling.empty()) {
    // Each character of the alphabet takes one byte or two.
    auto found = meanings.find(spelling.substr(0, 1));
    if (found == meanings.end()) found = meanings.find(spelling.substr(0, 2));
    if (found == meanings.end()) return std::nullopt;
    bytes += found->second;
    spelling.remove_prefix(found->first.size());
  }
  return bytes;
}

}  // namespace pullback::apps
