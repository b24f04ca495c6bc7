#include "apps/text/utf8.h"

#include <array>
#include <cstdint>

namespace pullback::apps {
namespace {

struct Utf8Sequence {
  enum class State : uint8_t { complete, unfinished, ill_formed };
  State state;
  size_t length;
};

/// Classifies the sequence at the start of `bytes`, which is not empty.
Utf8Sequence first_sequence(std::string_view bytes) {
  using enum Utf8Sequence::State;
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {complete, 1};
  if (lead < 0xC2 || lead > 0xF4) return {ill_formed, 1};

  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The range of the second byte rules out overlong forms, surrogates and what lies beyond U+10FFFF.
  uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < length; ++i, least = 0x80, most = 0xBF) {
    if (i == bytes.size()) return {unfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < least || byte > most) return {ill_formed, i};
  }
  return {complete, length};
}

}  // namespace

size_t valid_utf8_length(std::string_view bytes) {
  size_t valid = 0;
  while (valid < bytes.size()) {
    const auto [state, length] = first_sequence(bytes.substr(valid));
    if (state != Utf8Sequence::State::complete) break;
    valid += length;
  }
  return valid;
}

void append_utf8(std::string& text, char32_t code_point) {
  constexpr std::array<char32_t, 4> kLeads = {0x00, 0xC0, 0xE0, 0xF0};
  int trailing = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[trailing] | code_point >> (6 * trailing));
  while (trailing-- > 0) text += static_cast<char>(0x80 | (code_point >> (6 * trailing) & 0x3F));
}

std::string Utf8Stream::feed(std::string_view bytes) {
  pending_ += bytes;
  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const auto [state, length] = first_sequence(rest);
    if (state == Utf8Sequence::State::unfinished) break;
    text += state == Utf8Sequence::State::complete ? rest.substr(0, length) : kReplacementCharacter;
    rest.remove_prefix(length);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() {
  if (pending_.empty()) return {};
  pending_.clear();
  return std::string(kReplacementCharacter);
}

}  // namespace pullback::apps
