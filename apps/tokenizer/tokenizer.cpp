#include "apps/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

/// Collects words and added tokens, and encodes them a batch at a time on all threads.
class WordBatches {
 public:
  WordBatches(const BytePairModel& model, std::vector<Token>& tokens)
      : encoders_(num_threads(), WordEncoder(model)), tokens_(tokens) {}

  void add_word(std::string_view word) {
    entries_.push_back({.begin = text_.size(), .size = word.size()});
    text_ += word;
    if (entries_.size() >= kWordsPerThread * encoders_.size()) flush();
  }

  void add_token(Token token) { entries_.push_back({.token = token}); }

  void flush() {
    const int64_t shares = std::min(entries_.size() / kFewestWordsPerThread + 1, encoders_.size());
    std::vector<std::vector<Token>> results(shares);
    parallel_for(shares, 1, [&](int64_t first, int64_t last) {
      for (int64_t share = first; share < last; ++share) {
        const size_t begin = entries_.size() * share / shares;
        const size_t end = entries_.size() * (share + 1) / shares;
        results[share] = encode(std::span(entries_).subspan(begin, end - begin), encoders_[share]);
      }
    });
    for (const auto& result : results) tokens_.insert(tokens_.end(), result.begin(), result.end());
    entries_.clear();
    text_.clear();
  }

 private:
  static constexpr size_t kWordsPerThread = 1 << 15;
  static constexpr size_t kFewestWordsPerThread = 1 << 11;

  /// A word of `text_`, or `token` if its size is 0.
  struct Entry {
    size_t begin = 0;
    size_t size = 0;
    Token token = 0;
  };

  std::vector<Token> encode(std::span<const Entry> entries, WordEncoder& encoder) const {
    std::vector<Token> tokens;
    for (const Entry& entry : entries) {
      if (entry.size == 0) {
        tokens.push_back(entry.token);
      } else {
        encoder.append(std::string_view(text_).substr(entry.begin, entry.size), tokens);
      }
    }
    return tokens;
  }

  std::vector<WordEncoder> encoders_;
  std::vector<Token>& tokens_;
  std::string text_;
  std::vector<Entry> entries_;
};

}  // namespace

Tokenizer::Tokenizer(TokenizerParts parts) : parts_(std::move(parts)) {
  std::string storage;
  for (const auto& [text, token] : parts_.added) {
    if (token.special && token.id != parts_.model.unknown) special_.insert(token.id);
    if (token.normalized) {
      added_after_normalizer_.add(parts_.normalizer.apply(text, storage), token);
    } else {
      added_before_normalizer_.add(text, token);
    }
  }
  for (const auto& [token, bytes] : parts_.bytes) size_ = std::max(size_, int64_t{token} + 1);
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens = parts_.prefix;
  WordBatches batches(parts_.model, tokens);
  const auto add_word = [&](std::string_view word) { batches.add_word(word); };
  const auto add_token = [&](Token token) { batches.add_token(token); };
  const Sink sink{add_word, add_token};
  size_t done = 0;
  while (const auto added = added_before_normalizer_.find(text, done, {})) {
    split_stretch({.text = text}, done, added->begin, sink);
    add_token(added->token);
    done = added->end;
  }
  split_stretch({.text = text}, done, text.size(), sink);
  batches.flush();
  tokens.insert(tokens.end(), parts_.suffix.begin(), parts_.suffix.end());
  return tokens;
}

MarkedTokens Tokenizer::encode(const MarkedText& marked, WordEncoder& words) const {
  const auto append_stretch = [&](size_t begin, size_t end, std::vector<Token>& tokens) {
    const auto add_word = [&](std::string_view word) {
      const int64_t start = std::ssize(tokens);
      words.append(word, tokens);
      // In some vocabularies the merges lead from the text of a special token to that token.
      const auto is_special = [&](Token token) { return special_.contains(token); };
      if (marked.breaks.empty() || std::none_of(tokens.begin() + start, tokens.end(), is_special)) return;
      tokens.resize(start);
      words.append_unmerged(word, tokens);
    };
    const auto add_token = [&](Token token) { tokens.push_back(token); };
    split_stretch(marked, begin, end, {add_word, add_token});
  };
  MarkedTokens result;
  auto& [tokens, positions] = result;
  const auto next_mark = [&] {
    return result.marks.size() < marked.marks.size() ? marked.marks[result.marks.size()] : SIZE_MAX;
  };
  for (size_t done = 0;;) {
    const auto added = added_before_normalizer_.find(marked.text, done, marked.breaks);
    const size_t end = added ? added->begin : marked.text.size();
    const size_t first = tokens.size();
    append_stretch(done, end, tokens);
    // Normalizers move text about, so a mark is placed by how far the tokens of the text before it agree.
    while (next_mark() < end) {
      std::vector<Token> before;
      append_stretch(done, next_mark(), before);
      const size_t shared = std::ranges::mismatch(before, std::span(tokens).subspan(first)).in1 - before.begin();
      positions.push_back({first + shared, std::min(first + shared + (shared < before.size() ? 1 : 0), tokens.size())});
    }
    while (next_mark() == end) positions.push_back({tokens.size(), tokens.size()});
    if (!added) return result;
    tokens.push_back(added->token);
    done = added->end;
    // A mark in the white space that an added token swallows counts as being on that side of it.
    while (next_mark() < done) {
      const bool follows =
          marked.text.substr(end, next_mark() - end).find(decode(added->token)) != std::string_view::npos;
      positions.push_back({tokens.size() - (follows ? 0 : 1), tokens.size()});
    }
  }
}

std::string_view Tokenizer::decode(Token token) const {
  const auto found = parts_.bytes.find(token);
  return found == parts_.bytes.end() ? std::string_view() : found->second;
}

void Tokenizer::split_stretch(const MarkedText& marked, size_t begin, size_t end, const Sink& sink) const {
  std::string storage;
  std::vector<size_t> breaks;
  if (!added_after_normalizer_.empty()) {
    for (const size_t at : marked.breaks) {
      if (at <= begin || at >= end) continue;
      breaks.push_back(parts_.normalizer.apply(marked.text.substr(begin, at - begin), storage).size());
    }
  }
  const std::string_view text = parts_.normalizer.apply(marked.text.substr(begin, end - begin), storage);
  size_t done = 0;
  while (const auto added = added_after_normalizer_.find(text, done, breaks)) {
    split_words(text.substr(done, added->begin - done), begin + done == 0, sink);
    sink.token(added->token);
    done = added->end;
  }
  split_words(text.substr(done), begin + done == 0, sink);
}

void Tokenizer::split_words(std::string_view text, bool starts_text, const Sink& sink) const {
  const auto& ends_word = parts_.model.ends_word_before_space;
  if (ends_word.none()) return parts_.splitter.split(text, starts_text, sink.word);
  parts_.splitter.split(text, starts_text, [&](std::string_view word) {
    size_t done = 0;
    for (size_t at = 0; (at = word.find(kSpaceMark, at + 1)) != std::string_view::npos;) {
      if (!ends_word[static_cast<uint8_t>(word[at - 1])]) continue;
      sink.word(word.substr(done, at - done));
      done = at;
    }
    sink.word(word.substr(done));
  });
}

}  // namespace pullback::apps
