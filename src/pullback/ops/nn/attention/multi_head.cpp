#include "pullback/ops/nn/attention/multi_head.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/attention/scaled_dot_product.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/random/twister.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"

namespace pullback {
namespace {

using namespace detail;

Tensors projected_operands(const Tensor& query, const Tensor& key, const Tensor& value,
                           const MultiHeadWeights& weights) {
  const auto thirds = [&](const Tensor& whole, int64_t axis) {
    return split_with_sizes(whole, Shape(3, query.shape(-1)), axis);
  };
  if (weights.input.defined() && query.is_same(key) && key.is_same(value))
    return thirds(linear(query, weights.input, weights.input_bias), -1);
  const Tensors matrices =
      weights.input.defined() ? thirds(weights.input, 0) : Tensors{weights.query, weights.key, weights.value};
  check(std::ranges::all_of(matrices, &Tensor::defined), "multi_head_attention: a projection weight is missing");
  const Tensors biases = weights.input_bias.defined() ? thirds(weights.input_bias, 0) : Tensors(3);
  return {linear(query, matrices[0], biases[0]), linear(key, matrices[1], biases[1]),
          linear(value, matrices[2], biases[2])};
}

/// Both masks as one to add to [batch, heads, queries, keys], or an undefined tensor.
Tensor joint_mask(const Tensor& mask, const Tensor& padding, const Tensor& q, SymInt keys) {
  const auto additive = [&](const Tensor& given) {
    check(kind_of(given.dtype()) != DTypeKind::integer, "multi_head_attention: a mask must be bool or floating, got {}",
          given.dtype());
    return given.is_floating_point() ? given : where(given, -std::numeric_limits<double>::infinity(), 0.0);
  };
  const SymInt batch = q.shape(0), heads = q.shape(1), queries = q.shape(2);
  Tensor joint;
  if (mask.defined()) {
    check(mask.shape() == Shape{queries, keys} || mask.shape() == Shape{batch * heads, queries, keys},
          "multi_head_attention: the attn_mask has shape {}, but should have [{}, {}], with or without {} before",
          mask.shape(), queries, keys, batch * heads);
    joint = additive(mask.dim() == 3 ? unflatten(mask, 0, {batch, heads}) : mask);
  }
  if (!padding.defined()) return joint;
  check(padding.shape() == Shape{batch, keys},
        "multi_head_attention: the key_padding_mask has shape {}, but should have [{}, {}]", padding.shape(), batch,
        keys);
  const Tensor padded = additive(padding).reshape({batch, 1, 1, keys});
  return joint.defined() ? joint + padded : padded;
}

Tensors multi_head_attention_by_name(
    const Tensor& query, const Tensor& key, const Tensor& value, SymInt width, int64_t heads,
    const Tensor& input_weight, const Tensor& input_bias, const Tensor& extra_key, const Tensor& extra_value,
    bool add_zero_key, double dropout, const Tensor& output_weight, const Tensor& output_bias, bool training,
    const Tensor& padding_mask, bool need_weights, const Tensor& mask, bool separate, const Tensor& query_weight,
    const Tensor& key_weight, const Tensor& value_weight, const Tensor& static_key, const Tensor& static_value,
    bool average, bool causal, bool batch_first) {
  check(query.shape(-1) == width, "multi_head_attention: was expecting an embedding dimension of {}, but got {}", width,
        query.shape(-1));
  const auto [output, weights] = multi_head_attention(
      query, key, value, heads,
      {separate ? Tensor() : input_weight, input_bias, output_weight, output_bias, query_weight, key_weight,
       value_weight, extra_key, extra_value},
      {mask, padding_mask, causal, training ? dropout : 0, batch_first, add_zero_key, need_weights, static_key,
       static_value});
  return {output, need_weights && average ? weights.mean(-3) : weights};
}

const Op multi_head_attention_composite =
    composite<multi_head_attention_by_name>(
        "multi_head_attention_forward",
        "Tensor query, Tensor key, Tensor value, int embed_dim_to_check, int num_heads, Tensor? in_proj_weight, "
        "Tensor? in_proj_bias, Tensor? bias_k, Tensor? bias_v, bool add_zero_attn, float dropout_p, Tensor "
        "out_proj_weight, Tensor? out_proj_bias, bool training=True, Tensor? key_padding_mask=None, bool "
        "need_weights=True, Tensor? attn_mask=None, bool use_separate_proj_weight=False, Tensor? q_proj_weight=None, "
        "Tensor? k_proj_weight=None, Tensor? v_proj_weight=None, Tensor? static_k=None, Tensor? static_v=None, bool "
        "average_attn_weights=True, bool is_causal=False, *, bool batch_first=False")
        .layer();

}  // namespace

MultiHeadResult multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value, int64_t heads,
                                     const MultiHeadWeights& weights, const MultiHeadOptions& options) {
  const bool batched = query.dim() == 3, batch_first = options.batch_first || !batched;
  check((batched || query.dim() == 2) && key.dim() == query.dim() && value.dim() == query.dim() &&
            key.shape().first(key.dim() - 1) == value.shape().first(key.dim() - 1) &&
            (!batched || key.shape(batch_first ? 0 : 1) == query.shape(batch_first ? 0 : 1)),
        "multi_head_attention: query {}, key {} and value {} do not fit together", query.shape(), key.shape(),
        value.shape());
  check(heads > 0 && query.shape(-1) % heads == 0, "multi_head_attention: a width of {} cannot be split into {} heads",
        query.shape(-1), heads);
  check(weights.extra_key.defined() == weights.extra_value.defined(),
        "multi_head_attention: bias_k and bias_v must both be given, or neither");
  const SymInt width = query.shape(-1) / heads;
  const auto by_head = [&](const Tensor& x) {
    const Tensor split = unflatten(x.dim() == 3 ? x : x.unsqueeze(0), -1, {heads, width});
    return batch_first ? split.transpose(1, 2) : split.permute({1, 2, 0, 3});
  };
  const Tensors projected = projected_operands(query, key, value, weights);
  const Tensor q = by_head(projected[0]);
  const int64_t added = (weights.extra_key.defined() ? 1 : 0) + (options.add_zero_key ? 1 : 0);
  const auto extended = [&](const Tensor& own, const Tensor& fixed, const Tensor& extra) {
    Tensor x = fixed.defined() ? unflatten(fixed, 0, q.shape().first(2)) : by_head(own);
    if (extra.defined())
      x = cat({x, by_head(extra.reshape({1, 1, -1})).to(x.dtype()).expand({q.shape(0), -1, -1, -1})}, 2);
    return options.add_zero_key ? constant_pad(x, {0, 0, 0, 1}) : x;
  };
  const Tensor k = extended(projected[1], options.static_key, weights.extra_key),
               v = extended(projected[2], options.static_value, weights.extra_value);

  // The kernel skips what a causal mask hides, which is quicker than adding the mask.
  const bool causal =
      options.causal && (!options.mask.defined() || (!options.need_weights && !options.padding_mask.defined()));
  const Tensor& padding = options.padding_mask;
  Tensor mask = joint_mask(causal ? Tensor() : options.mask,
                           batched || !padding.defined() ? padding : padding.unsqueeze(0), q, k.shape(2) - added);
  if (mask.defined() && added > 0) mask = constant_pad(mask, {0, added});
  const AttentionOptions settings{mask, options.dropout, causal};
  const Tensor shares = options.need_weights ? attention_probabilities(q, k, settings) : Tensor();
  const Tensor mixed = options.need_weights ? matmul(shares, v) : scaled_dot_product_attention(q, k, v, settings);
  // PyTorch's result always has the steps outermost in memory, which decides the mask of a dropout that follows.
  const bool steps_first = !batch_first || detail::is_twister(nullptr);
  Tensor output = linear((steps_first ? mixed.permute({2, 0, 1, 3}) : mixed.transpose(1, 2)).flatten(2), weights.output,
                         weights.output_bias);
  if (steps_first && batch_first) output = output.transpose(0, 1);
  if (batched) return {output, shares};
  return {output.squeeze(0), options.need_weights ? shares.squeeze(0) : shares};
}

}  // namespace pullback
