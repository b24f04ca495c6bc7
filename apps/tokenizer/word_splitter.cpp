#include "apps/tokenizer/word_splitter.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "apps/tokenizer/pattern.h"

namespace pullback::apps {
namespace {

constexpr std::string_view kGpt2Words = R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What becomes of the matches at which a word is split.
enum class Delimiters : uint8_t { isolated, removed, merged_with_previous, merged_with_next, contiguous };

Delimiters parse_delimiters(const JsonView& behavior) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
  const auto* found = std::ranges::find(kNames, behavior.string());
  if (found == kNames.end())
    behavior.reject("must be Isolated, Removed, MergedWithPrevious, MergedWithNext or Contiguous");
  return static_cast<Delimiters>(found - kNames.begin());
}

bool stay_together(Delimiters delimiters, bool left_is_delimiter, bool right_is_delimiter) {
  switch (delimiters) {
    case Delimiters::merged_with_previous: return !left_is_delimiter && right_is_delimiter;
    case Delimiters::merged_with_next: return left_is_delimiter && !right_is_delimiter;
    case Delimiters::contiguous: return left_is_delimiter == right_is_delimiter;
    default: return false;
  }
}

/// With `invert`, the delimiters are the stretches between the matches.
WordSplitter::Step split_at(Pattern pattern, Delimiters delimiters, bool invert = false) {
  return [pattern = std::move(pattern), delimiters, invert](std::string_view text, bool, WordSplitter::Visit visit) {
    std::string_view word;
    bool after_delimiter = false;
    pattern.cut(text, [&](std::string_view part, bool is_match) {
      const bool is_delimiter = is_match != invert;
      if (!word.empty() && stay_together(delimiters, after_delimiter, is_delimiter)) {
        word = {word.data(), word.size() + part.size()};
      } else {
        if (!word.empty()) visit(word);
        word = is_delimiter && delimiters == Delimiters::removed ? std::string_view() : part;
      }
      after_delimiter = is_delimiter;
    });
    if (!word.empty()) visit(word);
  };
}

void add_space_before(std::string_view text, bool /*starts_text*/, WordSplitter::Visit visit) {
  visit(text.starts_with(' ') ? std::string(text) : fmt::format(" {}", text));
}

/// SentencePiece writes spaces as a visible character, and puts one before the first word too.
WordSplitter::Step mark_spaces(const JsonView& description) {
  const JsonView scheme = description["prepend_scheme"];
  const std::string prepend = description["add_prefix_space"].boolean(true) ? scheme.string("always") : "never";
  if (prepend != "always" && prepend != "first" && prepend != "never") scheme.reject("must be always, first or never");
  return [space = Pattern::literal(" "), mark = description["replacement"].string(),
          prepend](std::string_view text, bool starts_text, WordSplitter::Visit visit) {
    std::string marked = space.replace(text, mark);
    if (!marked.starts_with(mark) && (prepend == "always" || (prepend == "first" && starts_text)))
      marked.insert(0, mark);
    visit(marked);
  };
}

}  // namespace

WordSplitter::WordSplitter(const JsonView& description, std::optional<bool> add_prefix_space) {
  if (!description.is_null()) add_steps(description, add_prefix_space);
}

void WordSplitter::add_steps(const JsonView& description, std::optional<bool> add_prefix_space) {
  const std::string type = description["type"].string();
  if (is_byte_level_) description["type"].reject("Pullback supports no step after ByteLevel");
  if (type == "Sequence") {
    for (const JsonView& step : description["pretokenizers"].elements()) add_steps(step, add_prefix_space);
  } else if (type == "Split") {
    steps_.push_back(split_at(Pattern::parse(description["pattern"]), parse_delimiters(description["behavior"]),
                              description["invert"].boolean(false)));
  } else if (type == "Digits") {
    const bool individual = description["individual_digits"].boolean(false);
    steps_.push_back(split_at(Pattern::regex(R"(\p{N})"), individual ? Delimiters::isolated : Delimiters::contiguous));
  } else if (type == "Metaspace") {
    steps_.push_back(mark_spaces(description));
    if (description["split"].boolean(true)) {
      steps_.push_back(split_at(Pattern::literal(description["replacement"].string()), Delimiters::merged_with_next));
    }
  } else if (type == "ByteLevel") {
    is_byte_level_ = true;
    if (add_prefix_space.value_or(description["add_prefix_space"].boolean(false)))
      steps_.emplace_back(add_space_before);
    if (description["use_regex"].boolean(true))
      steps_.push_back(split_at(Pattern::regex(kGpt2Words), Delimiters::isolated));
  } else {
    description["type"].reject("Pullback supports only ByteLevel, Digits, Metaspace, Split and Sequence");
  }
  // Each step nests a call, so a damaged file must not list thousands.
  if (steps_.size() > 64) description.reject("Pullback supports at most 64 steps");
}

void WordSplitter::split(std::string_view text, bool starts_text, Visit visit) const {
  if (!text.empty()) split_from(0, text, starts_text, visit);
}

void WordSplitter::split_from(size_t step, std::string_view text, bool starts_text, Visit visit) const {
  if (step == steps_.size()) return visit(text);
  if (step + 1 == steps_.size()) return steps_[step](text, starts_text, visit);
  bool is_first = starts_text;
  steps_[step](text, starts_text, [&](std::string_view word) {
    split_from(step + 1, word, std::exchange(is_first, false), visit);
  });
}

}  // namespace pullback::apps
