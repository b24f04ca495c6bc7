// The data folder turns a user's files into batches.
//
// text_file.h reads the files, and builtin_text.h stands in when there are none. A `Corpus` holds the tokens of the
// whole text, split into a part to train on and a part that is held out for validation. It keeps no position: each
// `Batch` is drawn with the default generator, so a run can resume without saving anything about its data. The folder
// uses the tokenizer's `Token`, and knows nothing of models or ranks.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "apps/tokenizer/merges.h"
#include "pullback/pullback.h"

namespace pullback::apps {

/// Both are [sequences, length]; each target is the token after its input.
struct Batch {
  Tensor inputs;
  Tensor targets;
};

class Corpus {
 public:
  /// Holds out the share `held_out` at the end. Throws if either part is too short.
  Corpus(std::vector<Token> tokens, double held_out, int64_t context);

  int64_t training_tokens() const { return split_; }
  int64_t held_out_tokens() const { return std::ssize(tokens_) - split_; }

  /// Sequences from anywhere in the training part, drawn with the default generator.
  Batch draw(int64_t sequences) const;

  /// Where the sequences start that tile the held-out part, or `most` of them that are evenly spread.
  std::vector<int64_t> held_out_starts(int64_t most) const;
  Batch held_out_batch(std::span<const int64_t> starts) const { return batch_at(starts, held_out_length()); }

 private:
  int64_t held_out_length() const;
  Batch batch_at(std::span<const int64_t> starts, int64_t length) const;

  std::vector<Token> tokens_;
  int64_t split_;
  int64_t context_;
};

}  // namespace pullback::apps
