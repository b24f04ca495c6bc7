// The fused ops behind `scaled_dot_product_attention`, and the formulas that they decompose into.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// What attention does besides its operands, checked. The fields are the ops' parameters, in their order.
struct AttentionRules {
  Tensor mask;  ///< Added to the scores.
  bool causal;
  double scale;
  Tensor documents = {};  ///< The int64 number of each key's document. The numbers never decrease.
  Tensor seeds = {};      ///< The int64 [batch, heads] seeds of dropout. Undefined without dropout.
  int64_t window = 0;     ///< 0 for none. With a window, `causal` is set.
  bool queries_are_last = false;
  double soft_cap = 0;
  double dropout = 0;
  Tensor hidden = {};  ///< Bool. Where it is true, `filler` replaces the score with its mask.
  double filler = 0;
  /// Whether a query whose scores are all -inf gets NaN, as from a softmax, rather than zeros.
  bool blind_gets_nan = false;
};

/// The operands and the masks are [batch, heads, length, width], and float32 or float64. The heads of the key and value
/// divide those of the query.
Tensor fused_attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionRules& rules);

/// The weights before dropout, [..., queries, keys]. A query that sees no key gets zeros.
Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionRules& rules);

/// Repeats each head of keys or values for the heads of `query` that share it.
Tensor repeat_heads(const Tensor& shared, const Tensor& query);

}  // namespace pullback::detail
