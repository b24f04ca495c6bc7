#include "apps/tokenizer/word_encoder.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace pullback::apps {
namespace {

// These bound the memory of an encoder. Common words come early, and long words seldom come twice.
constexpr size_t kMostKnownWords = 1 << 17;
constexpr size_t kLongestKnownWord = 64;

}  // namespace

void WordEncoder::append(std::string_view word, std::vector<Token>& tokens) {
  if (model_->merges.empty() && model_->whole_words.empty()) return append_unmerged(word, tokens);
  if (const auto known = known_words_.find(word); known != known_words_.end()) {
    tokens.insert(tokens.end(), known->second.begin(), known->second.end());
    return;
  }
  std::vector<Token> merged;
  if (const auto whole = model_->whole_words.find(word); whole != model_->whole_words.end()) {
    merged = {whole->second};
  } else {
    append_unmerged(word, merged);
    model_->merges.apply(merged);
  }
  tokens.insert(tokens.end(), merged.begin(), merged.end());
  if (known_words_.size() < kMostKnownWords && word.size() <= kLongestKnownWord) {
    known_words_.emplace(word, std::move(merged));
  }
}

void WordEncoder::append_unmerged(std::string_view word, std::vector<Token>& tokens) const {
  const BytePairModel& model = *model_;
  bool after_unknown = false;
  while (!word.empty()) {
    const int size = model.is_byte_level ? 1 : std::max(1, std::countl_one(static_cast<uint8_t>(word[0])));
    const std::string_view character = word.substr(0, size);
    word.remove_prefix(character.size());
    bool is_unknown = false;
    if (const auto found = model.characters.find(character); found != model.characters.end()) {
      tokens.push_back(found->second);
    } else if (std::ranges::all_of(character, [&](uint8_t byte) { return model.bytes[byte].has_value(); })) {
      for (const uint8_t byte : character) tokens.push_back(model.bytes[byte].value_or(0));
    } else {
      is_unknown = true;
      if (model.unknown && !(after_unknown && model.fuse_unknown)) tokens.push_back(*model.unknown);
    }
    after_unknown = is_unknown;
  }
}

}  // namespace pullback::apps
