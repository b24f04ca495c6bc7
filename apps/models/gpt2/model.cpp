#include "apps/models/gpt2/model.h"

#include <cmath>

namespace pullback::apps {

Gpt2::Gpt2(const Gpt2Config& config)
    : config_(config),
      tokens_(config.vocabulary, config.width, {.tensors = kUnallocated}),
      positions_(config.context, config.width, {.tensors = kUnallocated}),
      dropout_(config.embedding_dropout),
      norm_({config.width}, {.eps = config.norm_eps, .tensors = kUnallocated}) {
  for (int64_t layer = 0; layer < config.layers; ++layer) blocks_.emplace_back(config, layer);
  if (!config.tied_head) head_ = empty(tokens_.weight.shape(), kUnallocated).requires_grad_();
}

nn::Members Gpt2::members() const {
  return {{"transformer.wte", tokens_}, {"transformer.wpe", positions_}, {"transformer.drop", dropout_},
          {"transformer.h", blocks_},   {"transformer.ln_f", norm_},     {"lm_head.weight", head_}};
}

void Gpt2::initialise() {
  constexpr double kDeviation = 0.02;
  StateDict weights;
  for (const auto& [name, parameter] : named_parameters()) {
    const Tensor& weight = weights[name] = empty_like(parameter, {.device = Device::cpu});
    if (weight.dim() == 1) {
      nn::init::constant_(weight, name.ends_with("bias") ? 0 : 1);
    } else {
      // Each block adds to the residual stream twice, and the sum should not grow with the depth.
      const double additions = name.ends_with("c_proj.weight") ? 2.0 * config_.layers : 1;
      nn::init::normal_(weight, 0, kDeviation / std::sqrt(additions));
    }
  }
  load_state_dict(weights, {.assign = true});
}

int64_t Gpt2::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& parameter : parameters()) count += parameter.numel();
  return count;
}

Tensor Gpt2::embed(const Tensor& tokens, int64_t first) const {
  return dropout_(tokens_(tokens) + positions_(arange(first, first + tokens.size(1))));
}

Tensor Gpt2::logits(const Tensor& features) const {
  return linear(norm_(features), head_.defined() ? head_ : tokens_.weight);
}

Tensor Gpt2::next_logits(const Tensor& tokens, KeyValueCache& cache) const {
  Tensor x = embed(tokens.unsqueeze(0), cache.length());
  for (size_t i = 0; i < blocks_.size(); ++i) x = blocks_[i](x, &cache.layer(i));
  return logits(x.select(1, -1))[0];
}

}  // namespace pullback::apps
