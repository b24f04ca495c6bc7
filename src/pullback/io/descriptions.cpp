#include "pullback/io/descriptions.h"

#include <algorithm>

#include "pullback/base/error.h"

namespace pullback::io {

void check_json_nesting(std::string_view text, std::string_view name) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      at += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      check<IoError>(++depth <= kDeepestJson, "{} is nested deeper than the limit of {} levels", name, kDeepestJson);
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
}

std::string_view json_error_cause(const std::exception& error) {
  std::string_view cause = error.what();
  cause.remove_prefix(cause.find("] ") + 2);
  return cause.substr(0, std::min<size_t>(cause.find("; last read"), 200));
}

}  // namespace pullback::io
