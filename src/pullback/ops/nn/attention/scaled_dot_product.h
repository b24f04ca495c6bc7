// Scaled dot-product attention.
#pragma once

#include <optional>
#include <vector>

#include "pullback/core/tensor.h"

namespace pullback {

struct AttentionOptions {
  Tensor mask;  ///< Bool (true where a query may look) or added to the scores; broadcast to [..., queries, keys].
  double dropout = 0;
  bool causal = false;          ///< A query sees its own key and those before it.
  std::optional<double> scale;  ///< 1 / sqrt(width) by default.
  /// The key and value have fewer heads than the query, and each serves a run of consecutive heads of the query.
  bool grouped_heads = false;
  /// If not empty, the keys are documents of these lengths, end to end, and a query sees only its own document. Every
  /// row of the batch has the same documents. There must be as many queries as keys, unless `queries_are_last`.
  std::vector<int64_t> document_lengths = {};
  /// A query sees only its own key and the `window - 1` keys before it. A window implies `causal`.
  std::optional<int64_t> window = {};
  /// Unless it is 0, a scaled score s becomes soft_cap * tanh(s / soft_cap), before the mask is added.
  double soft_cap = 0;
  /// The last query belongs to the last key, as with a key-value cache. By default the first belongs to the first.
  bool queries_are_last = false;
};

/// The operands are [..., length, width], with any strides. Memory is linear in the length. A [batch, heads,
/// length, width] result is laid out in memory as [batch, length, heads, width], so merging its heads is a view.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// The weights, [..., queries, keys], with which attention mixes the values. A query that sees no key gets zeros.
Tensor attention_probabilities(const Tensor& query, const Tensor& key, const AttentionOptions& options = {});

namespace detail {

/// `softmax(where(hidden, filler, query @ key.mT * scale + bias), -1) @ value` as one op, with the same infinities and
/// NaNs. The operands are all float32 or all float64. `bias` and the bool `hidden` may be undefined.
Tensor spelled_attention(const Tensor& query, const Tensor& key, const Tensor& value, double scale, const Tensor& bias,
                         const Tensor& hidden, double filler);

}  // namespace detail
}  // namespace pullback
