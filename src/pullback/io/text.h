// Turning bytes into text. All text within Pullback is UTF-8, and the C library's iconv does every conversion.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pullback::io {

/// Whether iconv can read an encoding of this name. `iconv --list` prints the names, whose letter case does not matter.
bool is_known_encoding(const std::string& name);

/// The name of the encoding whose byte-order mark `bytes` start with, if they start with one.
std::optional<std::string_view> marked_encoding(std::string_view bytes);

/// Converts the contents of a text file to UTF-8, with no byte-order mark and with "\n" for every line ending.
///
/// The bytes are read as `encoding`, unless they start with a byte-order mark, which then decides. Nothing is guessed.
/// Bytes that do not decode are a ValueError that calls them `name` and gives the line and the column. So is a NUL,
/// which is how binary files and unmarked UTF-16 usually show themselves.
std::string decode_text(std::string_view bytes, std::string_view name, const std::string& encoding = "UTF-8");

/// `characters` must be Unicode scalar values.
std::string to_utf8(std::wstring_view characters);

bool is_utf8(std::string_view bytes);

/// Makes any bytes safe to show on a terminal or in XML. U+FFFD replaces what is not UTF-8, the control characters
/// other than tab and newline, and U+FFFE and U+FFFF.
std::string printable(std::string_view bytes);

/// Turns bytes into valid UTF-8 as they arrive. Each maximal ill-formed sequence becomes one U+FFFD, as Unicode
/// recommends, so the whole result does not depend on where the pieces end.
class Utf8Stream {
 public:
  /// Returns the text that `bytes` complete, and holds back a character that is unfinished.
  std::string feed(std::string_view bytes);

  /// Returns U+FFFD for what is still held back.
  std::string finish();

 private:
  std::string pending_;
};

}  // namespace pullback::io
