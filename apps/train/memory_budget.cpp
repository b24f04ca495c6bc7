#include "apps/train/memory_budget.h"

namespace pullback::apps {
namespace {

constexpr double kMebibyte = 1 << 20;
/// The code, the tokenizer, the threads' scratch space and the blocks of the head's logits.
constexpr double kProgramBytes = 128 * kMebibyte;
/// Products are no faster on longer rows, which only take more memory.
constexpr int64_t kFastRowTokens = 384;

double bytes_for_element(const Weight& weight, Packing packing, double stored_bytes) {
  if (weight.shape.size() == 1) return sizeof(float);
  if (packing == Packing::exact) return stored_bytes;
  // The scales of the groups add to the integers.
  return packing == Packing::int8 || weight.role == Weight::Role::table ? 1.1 : 0.65;
}

/// The floats that one block saves for each token: its inputs and results at each norm, product and activation.
double floats_saved_in_block(const ModelConfig& config, double tensor_ranks) {
  const double heads = 3.0 * config.heads + 3.0 * config.key_heads;
  const double norms = config.names.attention_result_norm.empty() ? 4 : 6;
  return norms * config.width + (heads * config.head_width + (config.gated ? 4.0 : 2.0) * config.hidden) / tensor_ranks;
}

}  // namespace

MemoryEstimate estimate_memory(const LanguageModel& model, Packing packing, const Parallelism& parallelism,
                               bool all_logits) {
  const ModelConfig& config = model.config();
  const double stored_bytes = config.stored_bytes;
  double loaded = 0, state = 0, largest = 0;
  for (const Weight& weight : model.weights()) {
    const auto count = static_cast<double>(weight.element_count());
    const double own = count / (weight.cut ? parallelism.tensor : 1) / (weight.block >= 0 ? parallelism.pipeline : 1);
    loaded += own * (weight.trains ? sizeof(float) : bytes_for_element(weight, packing, stored_bytes));
    // A gradient and AdamW's two moments.
    if (weight.trains) state += 3 * sizeof(float) * own / (parallelism.shard ? parallelism.data : 1);
    largest = std::max(largest, count * stored_bytes);
  }
  const double block = sizeof(float) * floats_saved_in_block(config, parallelism.tensor);
  // A pipeline's rank has fewer blocks, but as many more microbatches in flight. The backward pass of a block, and the
  // head, need about as much as two blocks save.
  const double passing = 2 * block + (all_logits ? 2.0 * sizeof(float) * config.vocabulary : 0);
  return {.fixed = kProgramBytes + loaded + state,
          .while_loading = kProgramBytes + loaded + largest,
          .for_token = config.layers() * block + passing,
          .for_token_recomputed = sizeof(float) * config.layers() * config.width + block + passing};
}

void fit_into_memory(TrainSettings& settings, const MemoryEstimate& estimate, double budget, int64_t longest_row,
                     bool has_examples, std::string_view advice) {
  const int64_t least = std::max(longest_row, settings.row_tokens.value_or(0));
  const bool recompute = settings.recompute ? *settings.recompute != 0 : estimate.peak(least, false) > budget;
  check<OutOfMemoryError>(
      estimate.peak(least, recompute) <= budget,
      "this run needs about {:.0f} MiB of memory for each rank, and may use {:.0f} MiB; {}",
      estimate.peak(least, recompute) / kMebibyte, budget / kMebibyte, advice);
  if (recompute || has_examples) settings.recompute = recompute ? 1 : 0;
  if (!has_examples || settings.row_tokens) return;
  const double room = (budget - estimate.fixed) / (recompute ? estimate.for_token_recomputed : estimate.for_token);
  settings.row_tokens = static_cast<int64_t>(std::min<double>(room, kFastRowTokens));
}

}  // namespace pullback::apps
