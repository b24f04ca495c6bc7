// The rules for cutting text into the words within which tokens merge, which tokenizer.json calls the pre-tokenizer.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "apps/config/json.h"
#include "pullback/pullback.h"

namespace pullback::apps {

class WordSplitter {
 public:
  using Visit = FunctionRef<void(std::string_view word)>;
  /// Splits, and may rewrite, each word of the step before it. `starts_text` says that nothing precedes `word`.
  using Step = std::function<void(std::string_view word, bool starts_text, Visit visit)>;

  /// Takes the whole text as one word.
  WordSplitter() = default;
  /// Reads the `pre_tokenizer` of tokenizer.json. `add_prefix_space` overrides that setting of a ByteLevel step.
  explicit WordSplitter(const JsonView& description, std::optional<bool> add_prefix_space = {});

  /// Whether the vocabulary spells words byte by byte, in the alphabet of byte_alphabet.h.
  bool is_byte_level() const { return is_byte_level_; }

  /// Calls `visit` with each word of `text`, which must be valid UTF-8. A word lasts only as long as its call.
  void split(std::string_view text, bool starts_text, Visit visit) const;

 private:
  void add_steps(const JsonView& description, std::optional<bool> add_prefix_space);
  void split_from(size_t step, std::string_view text, bool starts_text, Visit visit) const;

  std::vector<Step> steps_;
  bool is_byte_level_ = false;
};

}  // namespace pullback::apps
