// Attention in several heads, with the projections around it.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Only `output` and one form of the input weights must be defined.
struct MultiHeadWeights {
  Tensor input;  ///< [3 * width, width], for queries, keys and values together.
  Tensor input_bias;
  Tensor output;
  Tensor output_bias;
  Tensor query, key, value;       ///< In place of `input`.
  Tensor extra_key, extra_value;  ///< [1, 1, width]: one more position, which every query sees.
};

/// A mask is added to the scores or, if it is bool, is true where a query may not look.
struct MultiHeadOptions {
  Tensor mask;          ///< [queries, keys] or [batch * heads, queries, keys]
  Tensor padding_mask;  ///< [batch, keys]
  bool causal = false;  ///< Promises that `mask`, if there is one, is the causal mask.
  double dropout = 0;
  bool batch_first = false;
  bool add_zero_key = false;
  bool need_weights = false;
  Tensor static_key, static_value;  ///< [batch * heads, keys, width / heads], in place of the projected ones.
};

struct MultiHeadResult {
  Tensor output;
  Tensor weights;  ///< [batch, heads, queries, keys], if they were asked for.
};

/// The operands are [length, batch, width], [batch, length, width] or [length, width]. A query that sees no key
/// attends to nothing, and keeps finite gradients.
MultiHeadResult multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value, int64_t heads,
                                     const MultiHeadWeights& weights, const MultiHeadOptions& options = {});

}  // namespace pullback
