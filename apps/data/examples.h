// Examples to train on, from the text that the `pullback` command has laid out with the model's chat template.
//
// Templates are Jinja programs, so the Python package reads the user's files and renders them (`_cli/rendering.py`).
// It hands over one JSON object a line:
//
//   {"preference": false, "sequences": [{"text": "...", "answers": [begin, end, ...], "breaks": [...], "plain":
//   false}]}
//
// `answers` are the labelled stretches of the text and `breaks` are those of `MarkedText`, both as ascending offsets in
// bytes. A `plain` text has had no template, so it gets the tokenizer's start token. A prompt is one such sequence.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/tokenizer/tokenizer.h"

namespace pullback::apps {

/// The loss is on predicting each labelled token from those before it. So the first token is never labelled, and the
/// last always is.
struct Sequence {
  std::vector<Token> tokens;
  std::vector<bool> labelled;
};

/// Usually one sequence. There are several where a template rewrites earlier turns, and a preference has exactly the
/// chosen one and the rejected one.
struct Example {
  std::vector<Sequence> sequences;
};

struct ExampleSet {
  std::vector<Example> examples;
  bool is_preference = false;
  /// How many of `examples` lost their end.
  int64_t cut = 0;
  /// How many were left out, because no label remained.
  int64_t skipped = 0;
  /// The special token that ends an answer in a chat. Each line from the first chat on spells it as "turn_end".
  std::optional<Token> turn_end = {};
};

/// Cuts each sequence to `context` tokens. Uses all threads.
ExampleSet read_examples(const std::filesystem::path& rendered, const Tokenizer& tokenizer, int64_t context);

/// What the model sees, with the labelled parts between ⟦ and ⟧. Each sequence ends with a newline.
std::string show_example(const Example& example, const Tokenizer& tokenizer);

std::vector<Token> read_rendered_prompt(std::string_view json_line, const Tokenizer& tokenizer);

/// Whether `text` starts like a file that is meant for --data.
bool looks_like_examples(std::string_view text);

}  // namespace pullback::apps
