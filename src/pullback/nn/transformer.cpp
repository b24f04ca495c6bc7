#include "pullback/nn/transformer.h"

#include "pullback/ops/nn/dropout/dropout.h"
#include "pullback/ops/pointwise/arithmetic.h"

namespace pullback::nn {
namespace detail {

TransformerLayer::TransformerLayer(int64_t width, int64_t heads, const TransformerOptions& options)
    : options(options),
      self_attn(width, heads, {options.tensors}),
      linear1(width, options.hidden_width, {.tensors = options.tensors}),
      linear2(options.hidden_width, width, {.tensors = options.tensors}),
      norm1({width}, {.eps = options.eps, .tensors = options.tensors}),
      norm2({width}, {.eps = options.eps, .tensors = options.tensors}) {}

Tensor TransformerLayer::with_residual(const LayerNorm& norm, const Tensor& input,
                                       FunctionRef<Tensor(const Tensor&)> block) const {
  const Tensor sum = input + dropout(block(options.norm_first ? norm(input) : input), options.dropout, is_training());
  return options.norm_first ? sum : norm(sum);
}

Tensor TransformerLayer::attend(const MultiheadAttention& attention, const LayerNorm& norm, const Tensor& input,
                                const Tensor& memory, const AttentionMasks& masks) const {
  return with_residual(norm, input, [&](const Tensor& queries) {
    const Tensor& seen = memory.defined() ? memory : queries;
    return attention(queries, seen, seen,
                     {masks.mask, masks.padding_mask, masks.causal, options.dropout, options.batch_first})
        .output;
  });
}

Tensor TransformerLayer::feed_forward(const LayerNorm& norm, const Tensor& input) const {
  return with_residual(norm, input, [&](const Tensor& x) {
    return linear2(dropout(options.activation(linear1(x)), options.dropout, is_training()));
  });
}

}  // namespace detail

Tensor TransformerEncoderLayer::operator()(const Tensor& input, const AttentionMasks& masks) const {
  return feed_forward(norm2, attend(self_attn, norm1, input, {}, masks));
}

Members TransformerEncoderLayer::members() const {
  return {{"self_attn", self_attn}, {"linear1", linear1}, {"linear2", linear2}, {"norm1", norm1}, {"norm2", norm2}};
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t width, int64_t heads, const TransformerOptions& options)
    : TransformerLayer(width, heads, options),
      multihead_attn(width, heads, {options.tensors}),
      norm3({width}, {.eps = options.eps, .tensors = options.tensors}) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& input, const Tensor& memory, const AttentionMasks& masks,
                                           const AttentionMasks& memory_masks) const {
  check<ValueError>(memory.defined(), "TransformerDecoderLayer: the memory is undefined");
  const Tensor own = attend(self_attn, norm1, input, {}, masks);
  return feed_forward(norm3, attend(multihead_attn, norm2, own, memory, memory_masks));
}

Members TransformerDecoderLayer::members() const {
  return {{"self_attn", self_attn}, {"multihead_attn", multihead_attn},
          {"linear1", linear1},     {"linear2", linear2},
          {"norm1", norm1},         {"norm2", norm2},
          {"norm3", norm3}};
}

}  // namespace pullback::nn
