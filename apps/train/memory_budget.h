// Estimates the memory of a run, and chooses how its steps are split so that they fit.
#pragma once

#include <cstdint>
#include <optional>

#include "apps/models/language_model.h"
#include "apps/run/settings.h"
#include "apps/train/parallelism.h"

namespace pullback::apps {

/// The bytes that the rank with the largest share needs.
struct MemoryEstimate {
  double fixed;  ///< The program, the weights, their gradients and the optimizer's state.
  double while_loading;
  double for_token;  ///< For each token of a row.
  double for_token_recomputed;

  double peak(int64_t tokens, bool recompute) const {
    return std::max(while_loading, fixed + tokens * (recompute ? for_token_recomputed : for_token));
  }
};

/// With `all_logits`, a pass holds the logits of all its tokens at once.
MemoryEstimate estimate_memory(const LanguageModel& model, Packing packing, const Parallelism& parallelism,
                               const pipelining::Schedule& schedule, bool all_logits);

/// The bytes that each rank can have if the ranks of each machine divide its free memory. All ranks must call it.
double free_memory_per_rank();

/// Fills in `row_tokens`, for a run on examples, and `recompute`, unless they are given. A pass has at least
/// `longest_row` tokens. Throws an OutOfMemoryError that names the flags that would help if no choice fits in `budget`.
void fit_into_memory(TrainSettings& settings, const MemoryEstimate& estimate, double budget, int64_t longest_row,
                     bool has_examples, std::string_view advice);

}  // namespace pullback::apps
