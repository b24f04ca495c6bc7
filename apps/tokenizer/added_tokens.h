// Tokens such as <|endoftext|>, which are cut out of a text before it is split into words.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "apps/tokenizer/merges.h"

namespace pullback::apps {

struct AddedToken {
  Token id = 0;
  /// Whether it marks structure, such as the end of a turn, and so is never ordinary text.
  bool special = false;
  /// Whether it is looked for after the normalizer has rewritten the text, and not before.
  bool normalized = false;
  /// Whether it swallows the white space on its left, and on its right.
  bool lstrip = false;
  bool rstrip = false;
};

class AddedTokenFinder {
 public:
  struct Match {
    size_t begin;
    size_t end;
    Token token;
  };

  void add(std::string_view text, const AddedToken& token);
  bool empty() const { return tokens_.empty(); }

  /// The leftmost token at or after `from`, and the longest if several start there. No special token is found across
  /// one of the ascending offsets in `breaks`.
  std::optional<Match> find(std::string_view text, size_t from, std::span<const size_t> breaks) const;

 private:
  /// A trie whose root is node 0. The key of an edge is its node times 256, plus its byte.
  std::unordered_map<size_t, size_t> edges_;
  std::unordered_map<size_t, AddedToken> tokens_;
  std::array<bool, 256> starts_token_{};
};

}  // namespace pullback::apps
