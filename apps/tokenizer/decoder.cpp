#include "apps/tokenizer/decoder.h"

#include <charconv>

#include "apps/tokenizer/byte_alphabet.h"

namespace pullback::apps {

std::optional<uint8_t> fallback_byte(std::string_view symbol) {
  if (symbol.size() != 6 || !symbol.starts_with("<0x") || !symbol.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  return std::from_chars(&symbol[3], &symbol[5], byte, 16).ptr == &symbol[5] ? std::optional(byte) : std::nullopt;
}

Decoder::Decoder(const JsonView& description, bool is_byte_level) : is_byte_level_(is_byte_level) {
  if (!description.is_null()) add_steps(description);
}

void Decoder::add_steps(const JsonView& description) {
  const std::string type = description["type"].string();
  if (type == "Sequence") {
    for (const JsonView& step : description["decoders"].elements()) add_steps(step);
  } else if (type == "ByteLevel") {
    is_byte_level_ = true;
  } else if (type == "ByteFallback") {
    has_byte_fallback_ = true;
  } else if (type == "Replace") {
    replacements_.emplace_back(Pattern::parse(description["pattern"]), description["content"].string());
  } else if (type == "Metaspace") {
    replacements_.emplace_back(Pattern::literal(description["replacement"].string()), " ");
  } else if (type == "Fuse") {
    is_fused_ = true;
  } else if (type == "Strip" && is_fused_) {
    description["stop"].require_off();
  } else {
    description["type"].reject(
        "Pullback supports only ByteLevel, ByteFallback, Metaspace, Replace, Sequence, Fuse, and Strip after Fuse");
  }
}

std::string Decoder::decode_symbol(std::string_view symbol) const {
  if (const auto byte = fallback_byte(symbol); byte && has_byte_fallback_) return {static_cast<char>(*byte)};
  // Special tokens are written as plain text, which need not be in the alphabet.
  if (auto bytes = is_byte_level_ ? unspell_bytes(symbol) : std::nullopt) return std::move(*bytes);
  return decode_added_token(symbol);
}

std::string Decoder::decode_added_token(std::string_view content) const {
  std::string text(content);
  for (const auto& [pattern, replacement] : replacements_) text = pattern.replace(text, replacement);
  return text;
}

}  // namespace pullback::apps
