// What a step or a validation computes on: pieces of tokens, for each microbatch of each replica.
#pragma once

#include <cstdint>
#include <vector>

#include "pullback/pullback.h"

namespace pullback::apps {

/// How a piece's targets make its loss.
enum class Objective : uint8_t {
  mean_over_tokens,  ///< Every token has a target.
  sum_over_labels,
  sum_over_pairs,  ///< The documents are pairs of a chosen and a rejected answer, which DPO compares.
};

/// The input of one forward pass.
struct Piece {
  Tensor tokens;   ///< [rows, length].
  Tensor targets;  ///< The token that should follow each, or `kNoTarget`.
  std::vector<int64_t> document_lengths;
  double weight;  ///< The batch's loss is the sum of each piece's loss times this.
};

/// The pieces are run a round at a time. A round has one piece for each microbatch of each replica.
struct Rounds {
  std::vector<Piece> pieces;
  int64_t tokens = 0;
};

/// The data of a run. It keeps no position: a batch depends only on the step and the seed, so a run can resume without
/// saving anything about its data.
class Batches {
 public:
  virtual ~Batches() = default;

  virtual Objective objective() const = 0;
  /// The default generator has been seeded for the step. `width` is the number of pieces in a round.
  virtual Rounds training_batch(int64_t step, int64_t width) const = 0;

  /// How many batches a validation of at most `most` batches has. It is 0 if nothing is held out.
  virtual int64_t held_out_batches(int64_t most) const = 0;
  /// The weights of all those batches' pieces together make the mean loss.
  virtual Rounds held_out_batch(int64_t index, int64_t most, int64_t width) const = 0;

  /// One line for the user.
  virtual std::string describe() const = 0;
};

}  // namespace pullback::apps
