#include "apps/data/text_file.h"

#include "pullback/pullback.h"

namespace pullback::apps {

std::string read_text_file(const std::filesystem::path& path, const std::optional<std::string>& encoding) {
  const std::string bytes = io::read_file(path);
  try {
    return io::decode_text(bytes, path.native(), encoding.value_or("UTF-8"));
  } catch (const ValueError& error) {
    fail<ValueError>(
        "{}; {}", error.what(),
        io::marked_encoding(bytes)
            ? "its byte-order mark names that encoding and overrides --encoding, so repair the file"
            : "name its encoding with --encoding, such as windows-1252, shift_jis, utf-16le or utf-16be");
  }
}

}  // namespace pullback::apps
