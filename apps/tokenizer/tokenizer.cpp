#include "apps/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "apps/tokenizer/word_splitter.h"
#include "pullback/pullback.h"

namespace pullback::apps {

Tokenizer::Tokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  for (const auto& [token, bytes] : vocabulary_.bytes) {
    if (bytes.size() == 1) byte_tokens_[static_cast<uint8_t>(bytes[0])] = token;
  }
  for (const auto& [text, token] : vocabulary_.added) {
    starts_added_[static_cast<uint8_t>(text[0])] = true;
    vocabulary_.bytes[token] = text;
  }
  for (const auto& [token, bytes] : vocabulary_.bytes) size_ = std::max(size_, int64_t{token} + 1);
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  size_t done = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (at < done || !starts_added_[static_cast<uint8_t>(text[at])]) continue;
    // The added tokens are in descending order, so the first that matches is the longest.
    const auto added = std::ranges::find_if(
        vocabulary_.added, [&](const auto& candidate) { return text.substr(at).starts_with(candidate.first); });
    if (added == vocabulary_.added.end()) continue;
    encode_ordinary(text.substr(done, at - done), tokens);
    tokens.push_back(added->second);
    done = at + added->first.size();
  }
  encode_ordinary(text.substr(done), tokens);
  return tokens;
}

std::string_view Tokenizer::decode(Token token) const {
  const auto found = vocabulary_.bytes.find(token);
  return found == vocabulary_.bytes.end() ? std::string_view() : found->second;
}

void Tokenizer::encode_ordinary(std::string_view text, std::vector<Token>& tokens) const {
  if (text.empty()) return;
  if (vocabulary_.add_prefix_space && text[0] != ' ') return encode_ordinary(fmt::format(" {}", text), tokens);
  if (vocabulary_.merges.empty()) return append_bytes(text, tokens);

  std::unordered_map<std::string_view, std::vector<Token>> known_words;
  const auto append_word = [&](std::string_view word) {
    std::vector<Token>& merged = known_words[word];
    if (merged.empty()) {
      append_bytes(word, merged);
      vocabulary_.merges.apply(merged);
    }
    tokens.insert(tokens.end(), merged.begin(), merged.end());
  };
  if (vocabulary_.split_words) {
    split_words(text, append_word);
  } else {
    append_word(text);
  }
}

void Tokenizer::append_bytes(std::string_view text, std::vector<Token>& tokens) const {
  for (const uint8_t byte : text) {
    check<ValueError>(byte_tokens_[byte].has_value(), "the tokenizer has no token for the text's byte {:#04x}", byte);
    tokens.push_back(*byte_tokens_[byte]);
  }
}

}  // namespace pullback::apps
