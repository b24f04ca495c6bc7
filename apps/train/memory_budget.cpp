#include "apps/train/memory_budget.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cmath>

#include "apps/train/model_layout.h"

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

/// The bytes of some weights on one rank before they are sharded, and of those among them that train.
struct WeightBytes {
  double all = 0;
  double trained = 0;
};

/// Those of each part that a pipeline rank holds.
std::map<int, WeightBytes> bytes_of_parts(const LanguageModel& model, Packing packing, const ModelLayout& layout,
                                          int pipeline_rank, double tensor_ranks) {
  std::map<int, WeightBytes> parts;
  for (const Weight& weight : model.weights()) {
    if (std::ranges::count(layout.owners_of(weight), pipeline_rank) == 0) continue;
    const double share = weight.cut ? std::ceil(weight.cut->units / tensor_ranks) / weight.cut->units : 1;
    const double bytes =
        share * weight.element_count() *
        (weight.trains ? sizeof(float) : bytes_for_element(weight, packing, model.config().stored_bytes));
    WeightBytes& part = parts[layout.part_of(weight)];
    part.all += bytes;
    if (weight.trains) part.trained += bytes;
  }
  return parts;
}

/// What a sharded run holds besides its shards: two blocks, of which one is prefetched, and an end of the model. Each
/// has its gradient, and the messages that reduce it.
double gathered_bytes(const std::map<int, WeightBytes>& parts) {
  double block = 0, end = 0;
  for (const auto& [part, bytes] : parts) {
    if (part >= 0) block = std::max(block, 2 * bytes.all + 3 * bytes.trained);
    if (part < 0) end = std::max(end, bytes.all + 2 * bytes.trained);
  }
  return block + end;
}

/// The most runs of a block whose activations a rank holds at once.
double most_blocks_in_flight(const pipelining::Schedule& schedule, const ModelLayout& layout) {
  int64_t most = 0;
  for (const std::vector<pipelining::Action>& actions : schedule.ranks) {
    int64_t held = 0;
    for (const auto& [stage, pass, microbatch] : actions) {
      const int blocks = layout.first_block(stage + 1) - layout.first_block(stage);
      if (pass != pipelining::Pass::input_half) held += pass == pipelining::Pass::forward ? blocks : -blocks;
      most = std::max(most, held);
    }
  }
  return static_cast<double>(most);
}

}  // namespace

MemoryEstimate estimate_memory(const LanguageModel& model, Packing packing, const Parallelism& parallelism,
                               const pipelining::Schedule& schedule, bool all_logits) {
  const ModelConfig& config = model.config();
  const ModelLayout layout(config, schedule);
  double largest_read = 0, largest_trained = 0;
  for (const Weight& weight : model.weights()) {
    const auto count = static_cast<double>(weight.element_count());
    largest_read = std::max(largest_read, count * config.stored_bytes);
    if (weight.trains) largest_trained = std::max(largest_trained, count * sizeof(float));
  }
  // A backward pass makes a whole gradient before it adds that to an earlier one, and a file passes through memory a
  // whole tensor at a time. Ranks that sum or gather such a tensor also need room for their messages.
  const double spare = largest_trained * (parallelism.ranks() > 1 ? 2 : 1);
  double in_step = 0, while_loading = 0;
  for (int rank = 0; rank < parallelism.pipeline; ++rank) {
    const std::map<int, WeightBytes> parts = bytes_of_parts(model, packing, layout, rank, parallelism.tensor);
    double weights = 0, trained = 0;
    for (const auto& [part, bytes] : parts) {
      weights += bytes.all / parallelism.shards();
      trained += bytes.trained / parallelism.shards();
    }
    const double gathered = parallelism.shards() > 1 ? gathered_bytes(parts) : 0;
    // Each weight that trains has AdamW's two moments, and within a step also a gradient.
    in_step = std::max(in_step, weights + 3 * trained + std::max(gathered, spare));
    while_loading = std::max(while_loading, weights + gathered + largest_read);
  }
  const double block = sizeof(float) * floats_saved_in_block(config, parallelism.tensor);
  const double blocks = most_blocks_in_flight(schedule, layout);
  // The backward pass of a block, and the head, need about as much as two blocks save.
  const double passing = 2 * block + (all_logits ? 2.0 * sizeof(float) * config.vocabulary : 0);
  return {.fixed = kProgramBytes + in_step,
          .while_loading = kProgramBytes + while_loading,
          .for_token = blocks * block + passing,
          .for_token_recomputed = sizeof(float) * blocks * config.width + block + passing};
}

double free_memory_per_rank() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const auto neighbours = std::ranges::count(distributed::all_gather_bytes(host.data()), std::string_view(host.data()));
  const Tensor least = full({}, static_cast<double>(available_memory()) / neighbours, {DType::float64});
  distributed::all_reduce(least, distributed::ReduceOp::min);
  return least.item<double>();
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
