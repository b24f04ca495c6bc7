// The bytes for which the symbols of a vocabulary stand.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "apps/config/json.h"
#include "apps/tokenizer/pattern.h"

namespace pullback::apps {

/// The byte that a symbol such as <0x0A> stands for.
std::optional<uint8_t> fallback_byte(std::string_view symbol);

/// Decodes one token at a time, so that generated text can be shown as it comes. What is decoded always continues a
/// prompt, so the steps that strip a space from the start of a whole text have nothing to do.
class Decoder {
 public:
  /// Reads the `decoder` of tokenizer.json.
  Decoder(const JsonView& description, bool is_byte_level);

  std::string decode_symbol(std::string_view symbol) const;
  std::string decode_added_token(std::string_view content) const;

 private:
  void add_steps(const JsonView& description);

  bool is_byte_level_;
  bool has_byte_fallback_ = false;
  bool is_fused_ = false;
  std::vector<std::pair<Pattern, std::string>> replacements_;
};

}  // namespace pullback::apps
