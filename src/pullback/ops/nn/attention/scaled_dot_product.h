// Scaled dot-product attention.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

struct AttentionOptions {
  Tensor mask;  ///< Bool (true where a query may look) or added to the scores; broadcast to [..., queries, keys].
  double dropout = 0;
  bool causal = false;          ///< Query i sees keys 0 to i, however many keys there are.
  std::optional<double> scale;  ///< 1 / sqrt(width) by default.
};

/// The operands are [..., length, width], with any strides. Without dropout, memory is linear in the length. A [batch,
/// heads, length, width] result is laid out in memory as [batch, length, heads, width], so merging its heads is a view.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// The weights, [..., queries, keys], with which attention mixes the values. A query that sees no key gets zeros.
Tensor attention_probabilities(const Tensor& query, const Tensor& key, const AttentionOptions& options = {});

}  // namespace pullback
