// The strings and regular expressions that tokenizer.json searches text for.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "apps/config/json.h"
#include "pullback/pullback.h"

namespace pullback::apps {

/// Any number of threads may use a pattern at once.
class Pattern {
 public:
  /// `source` is in the syntax of Oniguruma, which `tokenizers` uses. Throws a ValueError if it is not understood.
  static Pattern regex(std::string_view source);
  static Pattern literal(std::string text);
  /// Reads {"String": ...} or {"Regex": ...}.
  static Pattern parse(const JsonView& description);

  /// Calls `visit` with the matches and the stretches between them, in order. None is empty, and together they make up
  /// `text`, which must be valid UTF-8.
  void cut(std::string_view text, FunctionRef<void(std::string_view part, bool is_match)> visit) const;

  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  struct Compiled;

  std::shared_ptr<const Compiled> compiled_;  ///< Null for a literal.
  std::string literal_;
};

}  // namespace pullback::apps
