#include "apps/models/gpt2/block.h"

#include <cmath>

namespace pullback::apps {

Tensor Projection::operator()(const Tensor& input) const {
  using namespace distributed;
  if (!is_dtensor(weight)) return affine(input, weight, bias);
  const Mesh& mesh = mesh_of(weight);
  if (placements_of(weight)[0] == Shard(1)) return to_local(affine(from_local(input, mesh), weight, bias));
  return full_tensor(matmul(from_local(input, mesh, Shard(-1)), weight)) + bias;
}

Block::Block(const Gpt2Config& config, int64_t layer)
    : head_width_(config.width / config.heads),
      score_scale_((config.scale_by_head_width ? std::sqrt(static_cast<double>(config.heads) / config.width) : 1) /
                   (config.scale_by_layer ? layer + 1 : 1)),
      attention_dropout_(config.attention_dropout),
      activation_(config.activation),
      attention_norm_({config.width}, {.eps = config.norm_eps, .tensors = kUnallocated}),
      query_key_value_(config.width, 3 * config.width),
      attention_out_(config.width, config.width),
      feed_forward_norm_({config.width}, {.eps = config.norm_eps, .tensors = kUnallocated}),
      up_(config.width, config.hidden),
      down_(config.hidden, config.width),
      residual_dropout_(config.residual_dropout) {}

nn::Members Block::members() const {
  return {{"ln_1", attention_norm_},
          {"attn.c_attn", query_key_value_},
          {"attn.c_proj", attention_out_},
          {"ln_2", feed_forward_norm_},
          {"mlp.c_fc", up_},
          {"mlp.c_proj", down_},
          {"dropout", residual_dropout_}};
}

Tensor Block::operator()(const Tensor& x, LayerCache* cache) const {
  const Tensor attended = x + residual_dropout_(attend(attention_norm_(x), cache));
  return attended + residual_dropout_(feed_forward(feed_forward_norm_(attended)));
}

Tensor Block::attend(const Tensor& x, LayerCache* cache) const {
  Tensors parts = chunk(query_key_value_(x), 3, 2);
  for (Tensor& part : parts) part = part.view({x.shape(0), x.shape(1), -1, head_width_}).transpose(1, 2);
  const Tensor& query = parts[0];
  Tensor& key = parts[1];
  Tensor& value = parts[2];

  // A token that follows those in the cache sees them all, and so needs no mask.
  const bool follows = cache != nullptr && cache->length() > 0;
  check(!follows || x.size(1) == 1, "GPT-2: a cache that is in use takes one token at a time, not {}", x.size(1));
  if (cache != nullptr) {
    cache->append(key, value);
    key = cache->keys();
    value = cache->values();
  }
  const Tensor mixed = scaled_dot_product_attention(
      query, key, value,
      {.dropout = is_training() ? attention_dropout_ : 0, .causal = !follows, .scale = score_scale_});
  return attention_out_(mixed.transpose(1, 2).flatten(2));
}

Tensor Block::feed_forward(const Tensor& x) const {
  const Tensor hidden = up_(x);
  if (activation_ == Activation::relu) return down_(relu(hidden));
  return down_(gelu(hidden, activation_ == Activation::gelu_tanh ? "tanh" : "none"));
}

}  // namespace pullback::apps
