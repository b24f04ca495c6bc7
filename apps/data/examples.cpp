#include "apps/data/examples.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "apps/config/json.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

std::vector<size_t> read_offsets(const JsonView& list, std::string_view text) {
  std::vector<size_t> offsets;
  for (const JsonView& element : list.elements()) {
    const size_t at = element.integer(offsets.empty() ? 0 : static_cast<int64_t>(offsets.back()), std::ssize(text));
    if (at < text.size() && (text[at] & 0xC0) == 0x80) element.reject("that is inside a character");
    offsets.push_back(at);
  }
  return offsets;
}

Sequence encode_sequence(const JsonView& rendered, const Tokenizer& tokenizer, WordEncoder& words) {
  const std::string text = rendered["text"].string();
  const std::vector<size_t> breaks = read_offsets(rendered["breaks"], text);
  const std::vector<size_t> answers = read_offsets(rendered["answers"], text);
  if (answers.size() % 2 != 0) rendered["answers"].reject("each answer needs a begin and an end");
  auto [tokens, marks] = tokenizer.encode({.text = text, .breaks = breaks, .marks = answers}, words);

  std::vector<bool> labelled(tokens.size());
  for (size_t i = 0; i < marks.size(); i += 2) {
    for (size_t at = marks[i].before; at < marks[i + 1].after; ++at) labelled[at] = true;
  }
  // People who lay out their own text often write the start token themselves.
  const auto prefix = tokenizer.prefix();
  if (rendered["plain"].boolean(false) && std::ranges::mismatch(prefix, tokens).in1 != prefix.end()) {
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
    labelled.insert(labelled.begin(), prefix.size(), false);
  }
  return {std::move(tokens), std::move(labelled)};
}

/// Keeps at most `context` tokens, up to the last label among them. Returns whether that loses a label.
bool cut_to_context(Sequence& sequence, int64_t context) {
  auto& [tokens, labelled] = sequence;
  if (!labelled.empty()) labelled[0] = false;
  int64_t size = std::min(context, std::ssize(tokens));
  const bool loses_label = std::find(labelled.begin() + size, labelled.end(), true) != labelled.end();
  while (size > 0 && !labelled[size - 1]) --size;
  tokens.resize(size);
  tokens.shrink_to_fit();
  labelled.resize(size);
  return loses_label;
}

struct EncodedLine {
  Example example;  ///< It has no sequence if it is to be skipped.
  bool is_preference = false;
  bool is_cut = false;
  std::string turn_end = {};
};

EncodedLine encode_line(const JsonView& line, const Tokenizer& tokenizer, WordEncoder& words, int64_t context) {
  EncodedLine result{.is_preference = line["preference"].boolean(false), .turn_end = line["turn_end"].string("")};
  std::vector<Sequence>& sequences = result.example.sequences;
  for (const JsonView& rendered : line["sequences"].elements()) {
    Sequence sequence = encode_sequence(rendered, tokenizer, words);
    result.is_cut |= cut_to_context(sequence, context);
    if (!sequence.tokens.empty()) sequences.push_back(std::move(sequence));
  }
  if (result.is_preference && sequences.size() != 2) sequences.clear();
  return result;
}

}  // namespace

ExampleSet read_examples(const std::filesystem::path& rendered, const Tokenizer& tokenizer, int64_t context) {
  const std::string contents = io::read_file(rendered);
  std::vector<std::string_view> lines;
  for (size_t begin = 0; begin < contents.size(); begin += lines.back().size() + 1) {
    lines.push_back(std::string_view(contents).substr(begin, contents.find('\n', begin) - begin));
  }
  std::vector<EncodedLine> encoded(lines.size());
  parallel_for(std::ssize(lines), 16, [&](int64_t begin, int64_t end) {
    WordEncoder words = tokenizer.word_encoder();
    for (int64_t i = begin; i < end; ++i) {
      const std::string name = fmt::format("rendered example {}", i + 1);
      const Json line = parse_json(lines[i], name);
      encoded[i] = encode_line({line, name}, tokenizer, words, context);
    }
  });

  ExampleSet set{.is_preference = !encoded.empty() && encoded[0].is_preference};
  if (!encoded.empty()) {
    WordEncoder words = tokenizer.word_encoder();
    const std::string& end = encoded.back().turn_end;
    const std::vector<Token> tokens = tokenizer.encode({.text = end, .breaks = {}, .marks = {}}, words).tokens;
    if (tokens.size() == 1) set.turn_end = tokens[0];
  }
  for (EncodedLine& line : encoded) {
    check<ValueError>(line.is_preference == set.is_preference, "the rendered examples mix preferences with others");
    if (line.example.sequences.empty()) {
      ++set.skipped;
    } else {
      set.cut += line.is_cut ? 1 : 0;
      set.examples.push_back(std::move(line.example));
    }
  }
  return set;
}

std::string show_example(const Example& example, const Tokenizer& tokenizer) {
  std::string shown;
  for (const auto& [tokens, labelled] : example.sequences) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (labelled[i] && (i == 0 || !labelled[i - 1])) shown += "⟦";
      shown += tokenizer.decode(tokens[i]);
      if (labelled[i] && (i + 1 == tokens.size() || !labelled[i + 1])) shown += "⟧";
    }
    shown += '\n';
  }
  return io::printable(shown);
}

std::vector<Token> read_rendered_prompt(std::string_view json_line, const Tokenizer& tokenizer) {
  const Json line = parse_json(json_line, "the rendered prompt");
  WordEncoder words = tokenizer.word_encoder();
  return encode_sequence({line, "the rendered prompt"}, tokenizer, words).tokens;
}

bool looks_like_examples(std::string_view text) {
  // A stream's parser stops at the end of the first value, so this serves JSON Lines and, past its bracket, an array.
  text = text.substr(0, size_t{4} << 20);
  text.remove_prefix(std::min(text.find_first_not_of("[ \t\r\n"), text.size()));
  if (!text.starts_with('{')) return false;
  Json first;
  try {
    std::istringstream(std::string(text)) >> first;
  } catch (const Json::exception&) {
    return false;
  }
  const auto has = [&](const char* key) { return first.contains(key); };
  return has("messages") || has("conversations") || has("text") || (has("instruction") && has("output")) ||
         (has("prompt") && has("completion")) || (has("chosen") && has("rejected"));
}

}  // namespace pullback::apps
