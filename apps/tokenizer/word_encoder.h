// From a word to its tokens: one for each byte or character, which merges then join.
#pragma once

#include <array>
#include <bitset>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "apps/tokenizer/merges.h"

namespace pullback::apps {

/// The character with which SentencePiece's vocabularies write a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

struct StringHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};
/// A map that can be searched with a view.
template <class Value>
using StringMap = std::unordered_map<std::string, Value, StringHash, std::equal_to<>>;

/// What tokenizer.json calls the BPE model.
struct BytePairModel {
  /// The token of each character. A byte-level vocabulary has none.
  StringMap<Token> characters;
  /// The tokens for the bytes of any other character.
  std::array<std::optional<Token>, 256> bytes;
  /// Stands for what has no token. If there is none, that text is left out, as `tokenizers` leaves it out.
  std::optional<Token> unknown;
  bool fuse_unknown = false;
  bool is_byte_level = false;
  Merges merges;
  /// With `ignore_merges`, the words that are a token whatever the merges would make of them.
  StringMap<Token> whole_words;
  /// The bytes after which no merge reaches a `kSpaceMark`. SentencePiece takes a whole text as one word, and cutting
  /// it there gives the same tokens from short words, which can be remembered and shared among threads.
  std::bitset<256> ends_word_before_space;
};

/// Remembers the words that it has seen, so each thread needs its own.
class WordEncoder {
 public:
  /// `model` must outlive the encoder.
  explicit WordEncoder(const BytePairModel& model) : model_(&model) {}

  void append(std::string_view word, std::vector<Token>& tokens);
  /// Appends the tokens that the merges would start from.
  void append_unmerged(std::string_view word, std::vector<Token>& tokens) const;

 private:
  const BytePairModel* model_;
  StringMap<std::vector<Token>> known_words_;
};

}  // namespace pullback::apps
