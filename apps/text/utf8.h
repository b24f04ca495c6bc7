// UTF-8: checking it, writing it, and recovering it from bytes that arrive in pieces.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pullback::apps {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// The length of the longest prefix of `bytes` that is well-formed UTF-8.
size_t valid_utf8_length(std::string_view bytes);

inline bool is_utf8(std::string_view bytes) { return valid_utf8_length(bytes) == bytes.size(); }

/// `code_point` must be at most U+10FFFF, and no surrogate.
void append_utf8(std::string& text, char32_t code_point);

/// Turns bytes into valid UTF-8 as they arrive. Each maximal ill-formed sequence becomes one U+FFFD, as Unicode
/// recommends, so the result does not depend on where the pieces end.
class Utf8Stream {
 public:
  /// Returns the text that `bytes` complete, and holds back an unfinished character.
  std::string feed(std::string_view bytes);

  /// Returns U+FFFD if a character is left unfinished.
  std::string finish();

 private:
  std::string pending_;
};

}  // namespace pullback::apps
