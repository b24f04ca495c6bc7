// The tokenizer folder turns text into tokens and back, by byte-pair encoding (BPE) as tokenizer.json describes it.
//
// A `Tokenizer` cuts out the added tokens (added_tokens.h), rewrites the rest (normalizer.h), splits it into words
// (word_splitter.h), and joins the bytes or characters of each word by ranked merges (word_encoder.h). With no merges
// every byte is a token, which is how new models are trained. tokenizer_files.h reads these parts from Hugging Face's
// files. A pretrained model needs exactly the tokens that it was trained on, so a setting that would change them is
// either honoured or refused. The folder uses config, PCRE2 and utf8proc.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "apps/tokenizer/added_tokens.h"
#include "apps/tokenizer/merges.h"
#include "apps/tokenizer/normalizer.h"
#include "apps/tokenizer/word_encoder.h"
#include "apps/tokenizer/word_splitter.h"

namespace pullback::apps {

struct TokenizerParts {
  std::map<std::string, AddedToken, std::less<>> added;
  Normalizer normalizer;
  WordSplitter splitter;
  BytePairModel model;
  /// The tokens that go before and after a text.
  std::vector<Token> prefix;
  std::vector<Token> suffix;
  /// The bytes for which each token stands.
  std::unordered_map<Token, std::string> bytes;
};

/// Text that a chat template has laid out. Both lists hold ascending offsets in bytes, each between two characters.
struct MarkedText {
  std::string_view text;
  /// No special token is recognised across a break, so one that was typed inside a message stays text.
  std::span<const size_t> breaks;
  /// The places whose positions among the tokens are wanted.
  std::span<const size_t> marks;
};

struct MarkedTokens {
  /// A mark inside a token has that token between `before` and `after`. Otherwise they are equal.
  struct Position {
    size_t before;
    size_t after;
  };

  std::vector<Token> tokens;
  std::vector<Position> marks;
};

class Tokenizer {
 public:
  explicit Tokenizer(TokenizerParts parts);

  /// One more than the largest token.
  int64_t size() const { return size_; }

  /// The tokens of `text`, which must be valid UTF-8, between `prefix()` and `suffix()`. Uses all threads.
  std::vector<Token> encode(std::string_view text) const;

  /// The tokens of the text alone, on this thread. `words` comes from `word_encoder()`.
  MarkedTokens encode(const MarkedText& marked, WordEncoder& words) const;
  WordEncoder word_encoder() const { return WordEncoder(parts_.model); }

  /// What the tokenizer puts around a plain text: usually a start token or nothing, and nothing.
  std::span<const Token> prefix() const { return parts_.prefix; }
  std::span<const Token> suffix() const { return parts_.suffix; }

  /// The bytes of a token, which may start or end inside a character. Empty if there is no such token. A token keeps
  /// its leading space, also where the tokenizer added that space itself.
  std::string_view decode(Token token) const;

 private:
  /// Receives the words and the added tokens of a text, in order.
  struct Sink {
    FunctionRef<void(std::string_view)> word;
    FunctionRef<void(Token)> token;
  };

  /// Splits `marked.text` from `begin` to `end`, where there is no added token that precedes the normalizer.
  void split_stretch(const MarkedText& marked, size_t begin, size_t end, const Sink& sink) const;
  void split_words(std::string_view text, bool starts_text, const Sink& sink) const;

  TokenizerParts parts_;
  AddedTokenFinder added_before_normalizer_;
  AddedTokenFinder added_after_normalizer_;
  std::unordered_set<Token> special_;
  int64_t size_ = 0;
};

}  // namespace pullback::apps
