// The models folder holds the language models, and reads and writes them as Hugging Face folders.
//
// There is one `LanguageModel`: embeddings, a list of `Block`s and a head. A family in families/ only reads its
// config.json into a `ModelConfig`, which says which parts the blocks have and what their weights are called. Each
// layer declares its `Weight`s, so loading, adapters, parallelism and checkpoints work alike for all families. The
// forward pass comes in parts, so that the stages of a pipeline can each run some of them. The folder uses config and
// tokenizer, and knows nothing of training.
#pragma once

#include <cstdint>
#include <vector>

#include "apps/models/block.h"

namespace pullback::apps {

class LanguageModel {
 public:
  /// Declares the weights, which have no values until they are loaded. With an `adapter`, only its weights train.
  LanguageModel(ModelConfig config, std::optional<AdapterConfig> adapter);
  LanguageModel(const LanguageModel&) = delete;
  LanguageModel& operator=(const LanguageModel&) = delete;

  const ModelConfig& config() const { return config_; }
  const std::optional<AdapterConfig>& adapter() const { return adapter_; }
  Weights& weights() { return weights_; }
  const Weights& weights() const { return weights_; }
  /// Counts the elements of the weights that train, or of all weights.
  int64_t parameter_count(bool only_trained = false) const;

  /// Begins a pass over documents of these lengths. With a `cache`, the single document follows what is in it, and
  /// the pass adds it there.
  Pass begin_pass(std::vector<int64_t> document_lengths, KeyValueCache* cache = nullptr) const;

  // The parts of a forward pass, in order. `tokens` is [rows, length].
  Tensor embed(const Tensor& tokens, const Pass& pass) const;
  Block& block(size_t index) { return blocks_[index]; }
  const Block& block(size_t index) const { return blocks_[index]; }
  Tensor logits(const Tensor& features) const;
  /// In place of `logits`: the cross-entropy of the tokens whose target is not `kNoTarget`. It computes nothing for the
  /// other tokens, and never holds all the logits. `reduction` is "sum" or "none".
  Tensor losses(const Tensor& features, const Tensor& targets, std::string_view reduction) const;

  /// The logits of the token after `tokens`, a vector that follows what is in the `cache` and is added to it.
  Tensor next_logits(const Tensor& tokens, KeyValueCache& cache) const;

 private:
  WeightScope scope(Weight::Place place, std::string prefix, int block = -1);
  const Weight* declare_table(Weight::Place place, std::string prefix, std::string_view name);
  std::vector<Block> declare_blocks();

  ModelConfig config_;
  std::optional<AdapterConfig> adapter_;
  Weights weights_;
  const Weight* tokens_;
  const Weight* positions_;
  std::vector<Block> blocks_;
  Norm norm_;
  const Weight* head_;
};

inline constexpr int64_t kNoTarget = -100;
inline constexpr std::string_view kHeadName = "lm_head";

}  // namespace pullback::apps
