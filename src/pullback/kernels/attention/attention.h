// Scaled dot-product attention in tiles, so that its memory is linear in the length. `T` is float or double.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// A [batch, heads, length, width] operand whose last axis is contiguous.
template <class T>
struct Heads {
  T* data;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t row_stride;
};

template <class T>
struct Attention {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;
  Heads<const T> query;
  Heads<const T> key;
  Heads<const T> value;
  Heads<const T> mask;  ///< [batch, heads, queries, keys], added to the scaled scores; null data for none.
  double scale;
  bool causal;              ///< A query sees its own key and those before it.
  int64_t group = 1;        ///< So many consecutive heads of the query share one head of the key and value.
  int64_t window = 0;       ///< Unless it is 0, a causal query sees at most this many keys.
  int64_t first_query = 0;  ///< Query i's own key is first_query + i, which may be negative.
  /// A number for each key, or null. A run of equal numbers is a document, and a query sees only that of its own key.
  const int64_t* documents = nullptr;
  double soft_cap = 0;  ///< Unless it is 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
  double dropout = 0;
  const int64_t* seeds = nullptr;  ///< The contiguous [batch, heads] seeds of dropout, or null for no dropout.
  /// [batch, heads, queries, keys], or null data. Where it is not 0, `filler` replaces the score with its mask.
  Heads<const uint8_t> hidden = {};
  double filler = 0;
  /// Whether a query whose scores are all -inf gets NaN, as from a softmax, rather than zeros.
  bool blind_gets_nan = false;
};

/// Also writes the log-sum-exp of each query's scores to the contiguous [batch, heads, queries] array `log_sums`.
/// Any size may be 0.
template <class T>
void attention(const Attention<T>& problem, const Heads<T>& out, T* log_sums);

/// A gradient that is not wanted has null data. The others are overwritten, with bits that do not depend on the number
/// of threads.
template <class T>
struct AttentionGrads {
  Heads<T> query;
  Heads<T> key;
  Heads<T> value;
  Heads<T> mask = {};  ///< It has an element for every score, even if the mask repeats its own.
};

template <class T>
void attention_backward(const Attention<T>& problem, const AttentionGrads<T>& out, const Heads<const T>& grad,
                        const Heads<const T>& result, const T* log_sums);

/// Writes which weights dropout keeps to the contiguous [heads, queries, keys] array `kept`.
void attention_dropout_mask(int64_t heads, int64_t queries, int64_t keys, const int64_t* seeds, double dropout,
                            bool* kept);

}  // namespace pullback::kernels
