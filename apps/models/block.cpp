#include "apps/models/block.h"

namespace pullback::apps {
namespace {

/// One layer for each of the `sections`, or a single layer for them all if there is a single name.
std::vector<LinearLayer> inward_layers(const WeightScope& scope, const std::vector<std::string_view>& names,
                                       const std::vector<int64_t>& sections, int64_t units, bool has_bias) {
  std::vector<LinearLayer> layers;
  layers.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    layers.push_back(
        LinearLayer::inward(scope, names[i], names.size() == 1 ? sections : std::vector{sections[i]}, units, has_bias));
  }
  return layers;
}

Tensors outputs_of(const std::vector<LinearLayer>& layers, const Tensor& x, const Pass& pass) {
  const Tensor shared = pass.shared(x);
  Tensors outputs;
  for (const LinearLayer& layer : layers) outputs.push_back(layer(shared, pass));
  return outputs;
}

std::vector<int64_t> query_key_value_widths(const ModelConfig& config) {
  return {config.heads * config.head_width, config.key_heads * config.head_width, config.key_heads * config.head_width};
}

Tensor activated(const Tensor& x, Activation activation) {
  if (activation == Activation::silu) return silu(x);
  if (activation == Activation::relu) return relu(x);
  return gelu(x, activation == Activation::gelu_tanh ? "tanh" : "none");
}

Tensor gated(const Tensor& gate, const Tensor& up, Activation activation) {
  if (activation == Activation::silu) return swiglu(gate, up);
  return activation == Activation::gelu_tanh ? geglu(gate, up) : activated(gate, activation) * up;
}

}  // namespace

Attention::Attention(const WeightScope& scope)
    : config_(scope.config),
      layer_(scope.block),
      projections_(inward_layers(scope, config_.names.query_key_value, query_key_value_widths(config_),
                                 config_.key_heads, config_.query_key_value_bias)),
      out_(LinearLayer::outward(scope, config_.names.attention_out, config_.heads * config_.head_width,
                                config_.key_heads, config_.attention_out_bias)),
      query_norm_(scope, config_.names.query_norm, config_.head_width),
      key_norm_(scope, config_.names.key_norm, config_.head_width) {}

Tensors Attention::project(const Tensor& x, const Pass& pass) const {
  Tensors parts = outputs_of(projections_, x, pass);
  if (parts.size() == 1) {
    const int64_t group = config_.heads / config_.key_heads, key_width = parts[0].size(2) / (group + 2);
    parts = split_with_sizes(parts[0], {group * key_width, key_width, key_width}, 2);
  }
  for (Tensor& part : parts) part = part.view({x.shape(0), x.shape(1), -1, config_.head_width});
  return parts;
}

Tensor Attention::operator()(const Tensor& x, const Pass& pass) const {
  const BlockConfig& block = config_.blocks[layer_];
  const Tensors parts = project(x, pass);
  Tensor query = query_norm_.of_own_heads(parts[0], pass), key = key_norm_.of_own_heads(parts[1], pass);
  if (block.rotary) {
    const auto& [cosines, sines] = pass.rotaries[*block.rotary];
    query = rotary_embedding(query, cosines, sines);
    key = rotary_embedding(key, cosines, sines);
  }
  key = key.transpose(1, 2);
  Tensor value = parts[2].transpose(1, 2);
  if (pass.cache != nullptr) {
    key = pass.cache->keys[layer_].append(key);
    value = pass.cache->values[layer_].append(value);
  }
  const AttentionOptions options{
      .dropout = pass.training ? config_.attention_dropout : 0,
      .causal = true,
      .scale = block.score_scale,
      .grouped_heads = config_.key_heads != config_.heads,
      .document_lengths = pass.document_lengths.size() > 1 ? pass.document_lengths : std::vector<int64_t>(),
      .window = block.window,
      .soft_cap = config_.score_cap,
      .queries_are_last = pass.cache != nullptr};
  const Tensor mixed = scaled_dot_product_attention(query.transpose(1, 2), key, value, options);
  return out_(mixed.transpose(1, 2).flatten(2), pass);
}

void Attention::finish_loading(const Pass& pass, bool is_new) {
  for (LinearLayer& layer : projections_) layer.finish_loading(pass, is_new);
  out_.finish_loading(pass, is_new);
}

FeedForward::FeedForward(const WeightScope& scope)
    : config_(scope.config),
      up_(inward_layers(scope, config_.names.up, std::vector(config_.gated ? 2 : 1, config_.hidden), config_.hidden,
                        config_.feed_forward_bias)),
      down_(
          LinearLayer::outward(scope, config_.names.down, config_.hidden, config_.hidden, config_.feed_forward_bias)) {}

Tensor FeedForward::operator()(const Tensor& x, const Pass& pass) const {
  Tensors parts = outputs_of(up_, x, pass);
  if (!config_.gated) return down_(activated(parts[0], config_.activation), pass);
  if (parts.size() == 1) parts = chunk(parts[0], 2, 2);
  return down_(gated(parts[0], parts[1], config_.activation), pass);
}

void FeedForward::finish_loading(const Pass& pass, bool is_new) {
  for (LinearLayer& layer : up_) layer.finish_loading(pass, is_new);
  down_.finish_loading(pass, is_new);
}

Block::Block(const WeightScope& scope)
    : dropout_(scope.config.residual_dropout),
      attention_norm_(scope, scope.config.names.attention_norm, scope.config.width),
      attention_(scope),
      attention_result_norm_(scope, scope.config.names.attention_result_norm, scope.config.width),
      feed_forward_norm_(scope, scope.config.names.feed_forward_norm, scope.config.width),
      feed_forward_(scope),
      feed_forward_result_norm_(scope, scope.config.names.feed_forward_result_norm, scope.config.width) {}

Tensor Block::operator()(const Tensor& x, const Pass& pass) const {
  const Tensor attended = x + pass.dropped(attention_result_norm_(attention_(attention_norm_(x), pass)), dropout_);
  const Tensor fed = feed_forward_result_norm_(feed_forward_(feed_forward_norm_(attended), pass));
  return attended + pass.dropped(fed, dropout_);
}

void Block::finish_loading(const Pass& pass, bool is_new) {
  attention_.finish_loading(pass, is_new);
  feed_forward_.finish_loading(pass, is_new);
}

}  // namespace pullback::apps
