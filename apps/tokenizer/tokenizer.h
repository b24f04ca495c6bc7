// The tokenizer folder turns text into tokens and back, by GPT-2's byte-level byte-pair encoding (BPE).
//
// A `Tokenizer` cuts out the added tokens, splits the rest into words (word_splitter.h), and joins the bytes of each
// word by ranked `Merges`. With no merges every byte is a token, which is how new models are trained.
// tokenizer_files.h reads a `Vocabulary` from Hugging Face's files. A pretrained model needs exactly the tokens that
// it was trained on, so a setting that would change them is either honoured or refused. The folder uses config and
// PCRE2.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "apps/tokenizer/merges.h"

namespace pullback::apps {

struct Vocabulary {
  /// The bytes for which each ordinary token stands.
  std::unordered_map<Token, std::string> bytes;
  Merges merges;
  /// Strings such as <|endoftext|>, which are cut out of the text before it is split. None is empty.
  std::map<std::string, Token, std::greater<>> added;
  /// Whether text that does not start with a space gets one, so that its first word is like the others.
  bool add_prefix_space = false;
  /// Whether merges stay within the words of GPT-2's pattern.
  bool split_words = true;
};

class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  /// One more than the largest token.
  int64_t size() const { return size_; }

  /// `text` must be valid UTF-8.
  std::vector<Token> encode(std::string_view text) const;

  /// The bytes of a token, which may start or end inside a character. Empty if there is no such token.
  std::string_view decode(Token token) const;

 private:
  void encode_ordinary(std::string_view text, std::vector<Token>& tokens) const;
  void append_bytes(std::string_view text, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  std::array<std::optional<Token>, 256> byte_tokens_;
  std::array<bool, 256> starts_added_{};
  int64_t size_ = 0;
};

}  // namespace pullback::apps
