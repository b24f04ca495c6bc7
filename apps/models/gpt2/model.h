// The gpt2 folder holds the GPT-2 language model, and reads and writes it as a Hugging Face model folder.
//
// A `Gpt2Config` gives the sizes, and a `Gpt2` is embeddings, a list of `Block`s and a head. A `ModelDescription` is
// everything in a model folder but the weights. The forward pass comes in parts, so that the stages of a pipeline can
// each run some of them. Parameters have the names and shapes that `transformers` gives them, so that files need no
// conversion. The folder uses config and tokenizer, and knows nothing of training.
#pragma once

#include <cstdint>
#include <vector>

#include "apps/models/gpt2/block.h"

namespace pullback::apps {

class Gpt2 : public nn::Module {
 public:
  /// The parameters have shapes but no values, until `initialise` or `load_state_dict` with `assign` gives them some.
  explicit Gpt2(const Gpt2Config& config);

  /// Draws the weights of an untrained model.
  void initialise();

  // The parts of a forward pass, in order. `tokens` is [batch, length], and starts at position `first`.
  Tensor embed(const Tensor& tokens, int64_t first = 0) const;
  const Block& block(size_t index) const { return blocks_[index]; }
  Tensor logits(const Tensor& features) const;

  /// The logits of the token after `tokens`, a vector that follows what is in the `cache` and is added to it.
  Tensor next_logits(const Tensor& tokens, KeyValueCache& cache) const;

  const Gpt2Config& config() const { return config_; }
  int64_t parameter_count() const;
  nn::Members members() const override;

 private:
  Gpt2Config config_;
  nn::Embedding tokens_;
  nn::Embedding positions_;
  nn::Dropout dropout_;
  std::vector<Block> blocks_;
  nn::LayerNorm norm_;
  Tensor head_;  ///< Undefined when the token embedding serves as the head.
};

}  // namespace pullback::apps
