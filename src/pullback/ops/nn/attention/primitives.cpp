#include "pullback/ops/nn/attention/primitives.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/attention/attention.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/activation/softmax.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback::detail {
namespace {

const Op dropout_mask_op =
    primitive("_attention_dropout_mask", "Tensor seeds, int queries, int keys, float dropout")
        .shape([](const Tensor& seeds, SymInt queries, SymInt keys) {
          Shape shape = seeds.shape().copy();
          for (const SymInt size : {queries, keys}) shape.push_back(size);
          return TensorMeta{std::move(shape), DType::boolean};
        })
        .kernel([](const Tensor& out, const Tensor& seeds, int64_t queries, int64_t keys, double dropout) {
          kernels::attention_dropout_mask(
              seeds.numel(), queries, keys, packed(seeds).data<int64_t>(), dropout, out.data<bool>());
        })
        .batching(Batching::leading)
        .axes([] { return "...->...__"; });

/// Applies the dropout that the kernel applies, to weights or to their gradients.
Tensor after_dropout(const Tensor& weights, const AttentionRules& rules) {
  if (!rules.seeds.defined()) return weights;
  const Tensor kept = dropout_mask_op(rules.seeds, weights.shape(2), weights.shape(3), rules.dropout);
  return weights * kept * (rules.dropout < 1 ? 1 / (1 - rules.dropout) : 0);
}

Tensor capped_scores(const Tensor& query, const Tensor& key, const AttentionRules& rules) {
  const Tensor scores = matmul(query * rules.scale, matrix_transpose(key));
  return rules.soft_cap != 0 ? tanh(scores / rules.soft_cap) * rules.soft_cap : scores;
}

Tensor masked_scores(Tensor scores, const AttentionRules& rules) {
  if (rules.mask.defined()) scores = scores + rules.mask;
  if (rules.hidden.defined()) scores = where(rules.hidden, rules.filler, scores);
  if (!rules.causal && !rules.documents.defined()) return scores;
  const SymInt queries = scores.shape(-2), keys = scores.shape(-1);
  const SymInt first_query = rules.queries_are_last ? keys - queries : SymInt(0);
  if (rules.documents.defined())
    scores = where(eq(rules.documents.narrow(0, first_query, queries).unsqueeze(1), rules.documents), scores, -kInf);
  if (!rules.causal) return scores;
  // Positions are counted from the end if the queries are last, so that sizes appear only as sizes.
  const auto positions = [&](SymInt count) {
    const Tensor forwards = positions_for(scores, count);
    return rules.queries_are_last ? -flip(forwards, {0}) : forwards;
  };
  const Tensor distances = positions(queries).unsqueeze(1) - positions(keys);
  const Tensor earlier = ge(distances, 0);
  return where(rules.window > 0 ? logical_and(earlier, lt(distances, rules.window)) : earlier, scores, -kInf);
}

/// Softmax, except that a query which sees no key gets zeros, if the rules say so.
Tensor weights_of(const Tensor& scores, const AttentionRules& rules) {
  if (rules.blind_gets_nan) return softmax(scores, -1);
  const Tensor blind = all(eq(scores, -kInf), -1, true);
  return where(blind, 0, softmax(where(blind, 0, scores), -1));
}

Tensors decompose_forward(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionRules& rules) {
  const Tensor scores = masked_scores(capped_scores(query, repeat_heads(key, query), rules), rules);
  return {matmul(after_dropout(weights_of(scores, rules), rules), repeat_heads(value, query)),
          logsumexp(scores.detach(), -1)};
}

Tensors decompose_backward(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionRules& rules,
                           const Tensor& grad, IntList wanted) {
  const Tensor keys = repeat_heads(key, query);
  const Tensor capped = capped_scores(query, keys, rules);
  const Tensor weights = weights_of(masked_scores(capped, rules), rules);
  const Tensor weights_grad = after_dropout(matmul(grad, matrix_transpose(repeat_heads(value, query))), rules);
  Tensor scores_grad = weights * (weights_grad - (weights_grad * weights).sum(-1, true));
  if (rules.hidden.defined()) scores_grad = where(rules.hidden, 0, scores_grad);
  Tensors grads(wanted.size());
  if (wanted.size() > 3 && wanted[3] != 0) grads[3] = scores_grad;
  scores_grad = scores_grad * rules.scale;
  if (rules.soft_cap != 0) scores_grad = scores_grad * (1 - square(capped / rules.soft_cap));
  const auto sum_groups = [&](const Tensor& terms) {
    const SymInt heads = query.shape(1), groups = key.shape(1);
    return heads == groups ? terms : unflatten(terms, 1, {groups, heads / groups}).sum(2);
  };
  if (wanted[0] != 0) grads[0] = matmul(scores_grad, keys);
  if (wanted[1] != 0) grads[1] = sum_groups(matmul(matrix_transpose(scores_grad), query));
  if (wanted[2] != 0) grads[2] = sum_groups(matmul(matrix_transpose(after_dropout(weights, rules)), grad));
  return grads;
}

/// A [batch, heads, length, width] result that is laid out in memory as [batch, length, heads, width].
TensorMeta heads_innermost(const Tensor& like, SymInt width, bool wanted = true) {
  const SymInt heads = like.shape(1), length = like.shape(2);
  return {.shape = {like.shape(0), heads, length, width},
          .dtype = like.dtype(),
          .strides = {length * heads * width, width, heads * width, 1},
          .omitted = !wanted};
}

/// Hands tensors to the kernels, keeping copies of those whose last axis is not contiguous.
template <class T>
class HeadOperands {
 public:
  template <class Element = const T>
  kernels::Heads<Element> heads(const Tensor& tensor) {
    if (!tensor.defined()) return {};
    const bool usable = tensor.stride(3) == 1 || tensor.size(3) <= 1;
    const Tensor& rows = usable ? tensor : copies_.emplace_back(packed(tensor));
    using Stored = std::conditional_t<std::is_same_v<Element, const uint8_t>, bool, T>;
    return {reinterpret_cast<Element*>(rows.data<Stored>()), rows.stride(0), rows.stride(1), rows.stride(2)};
  }

  kernels::Attention<T> problem(const Tensor& query, const Tensor& key, const Tensor& value,
                                const AttentionRules& rules) {
    const int64_t queries = query.size(2), keys = key.size(2);
    return {
        .batch = query.size(0),
        .heads = query.size(1),
        .queries = queries,
        .keys = keys,
        .key_width = key.size(3),
        .value_width = value.size(3),
        .query = heads(query),
        .key = heads(key),
        .value = heads(value),
        .mask = heads(rules.mask),
        .scale = rules.scale,
        .causal = rules.causal,
        .group = query.size(1) > key.size(1) ? query.size(1) / key.size(1) : 1,
        .window = std::min(rules.window, queries + keys),
        .first_query = rules.queries_are_last ? keys - queries : 0,
        .documents = integers(rules.documents),
        .soft_cap = rules.soft_cap,
        .dropout = rules.dropout,
        .seeds = integers(rules.seeds),
        .hidden = heads<const uint8_t>(rules.hidden),
        .filler = rules.filler,
        .blind_gets_nan = rules.blind_gets_nan};
  }

 private:
  const int64_t* integers(const Tensor& tensor) { return data_or_null<int64_t>(copies_.emplace_back(packed(tensor))); }

  Tensors copies_;
};

/// Defines a forward and a backward op whose parameters, after the three operands, are the first fields of
/// `AttentionRules`. Those have the types `Rules`. The backward op has a result for each element of `wanted`: for the
/// query, the key, the value and perhaps the mask.
template <class... Rules>
class AttentionOps {
 public:
  static OpBuilder backward(std::string_view name, std::string_view signature) {
    return primitive(name, signature)
        .shape([](const Tensor& query, const Tensor& key, const Tensor& value, const Rules&..., const Tensor&,
                  IntList wanted) {
          TensorMetas metas{heads_innermost(query, query.shape(3), wanted[0] != 0),
                            heads_innermost(key, key.shape(3), wanted[1] != 0),
                            heads_innermost(value, value.shape(3), wanted[2] != 0)};
          if (wanted.size() > 3) {
            metas.push_back({.shape = {query.shape(0), query.shape(1), query.shape(2), key.shape(2)},
                             .dtype = query.dtype(),
                             .omitted = wanted[3] == 0});
          }
          return metas;
        })
        .kernel([](TensorList out, const Tensor& query, const Tensor& key, const Tensor& value, const Rules&... given,
                   const Tensor& grad, IntList, const Tensor& result, const Tensor& log_sums) {
          const AttentionRules rules{given...};
          visit_float_or_double(query.dtype(), [&]<class T>(T) {
            HeadOperands<T> in;
            const auto written = [&](size_t i) { return in.template heads<T>(i < out.size() ? out[i] : Tensor()); };
            kernels::attention_backward<T>(
                in.problem(query, key, value, rules), {written(0), written(1), written(2), written(3)}, in.heads(grad),
                in.heads(result), packed(log_sums).data<T>());
          });
        })
        .template decomposition<backward_by_formula>();
  }

  template <const Op& backward_op>
  static OpBuilder forward(std::string_view name, std::string_view signature, Reads saved) {
    return primitive(name, signature)
        .shape([](const Tensor& query, const Tensor&, const Tensor& value) {
          return TensorMetas{
              heads_innermost(query, value.shape(3)), {ShapeRef(query.shape().first(3)).copy(), query.dtype()}};
        })
        .kernel([](TensorList out, const Tensor& query, const Tensor& key, const Tensor& value, const Rules&... given) {
          const AttentionRules rules{given...};
          visit_float_or_double(query.dtype(), [&]<class T>(T) {
            HeadOperands<T> in;
            kernels::attention<T>(in.problem(query, key, value, rules), in.template heads<T>(out[0]), out[1].data<T>());
          });
        })
        .template decomposition<forward_by_formula>()
        .differentiable_results(1)
        .preserves(3)
        .joint_pullback({0, 1, 2, 3}, saved, [](const Derivation& c) {
          return call_backward(backward_op, c, std::index_sequence_for<Rules...>());
        });
  }

 private:
  static Tensors forward_by_formula(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Rules&... given) {
    return decompose_forward(query, key, value, {given...});
  }

  static Tensors backward_by_formula(const Tensor& query, const Tensor& key, const Tensor& value, const Rules&... given,
                                     const Tensor& grad, IntList wanted) {
    return decompose_backward(query, key, value, {given...}, grad, wanted);
  }

  template <size_t... I>
  static Tensors call_backward(const Op& op, const Derivation& c, std::index_sequence<I...> /*rules*/) {
    return op.results(c.input(0), c.input(1), c.input(2), c.arg<Rules>(3 + I)..., c.grad(),
                      Ints{c.wants(0), c.wants(1), c.wants(2), c.wants(3)}, c.result(0), c.result(1));
  }
};

#define PULLBACK_PLAIN "Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float scale"
#define PULLBACK_EXTENDED \
  ", Tensor? documents, Tensor? seeds, int window, bool queries_are_last, float soft_cap, float dropout"
#define PULLBACK_SPELLED ", Tensor? hidden, float filler, bool blind_gets_nan"
#define PULLBACK_BACKWARD ", Tensor grad, int[] wanted, Tensor result, Tensor log_sums"

using PlainOps = AttentionOps<Tensor, bool, double>;

const Op plain_backward_op = PlainOps::backward("_attention_backward", PULLBACK_PLAIN PULLBACK_BACKWARD).axes([] {
  return "bh__,bh__,bh__,bh__,bh__,bh__,bh_->bh__";
});

const Op plain_op =
    PlainOps::forward<plain_backward_op>("_attention", PULLBACK_PLAIN, reads(0, 1, 2, 3, result(0), result(1)))
        .axes([] { return "bh__->bh__,bh_"; });

// Documents are a tensor with an element for each key, so that a compiled graph is the same for any documents. The
// seeds of dropout are drawn by `randint`, so that these ops are not random themselves.
using ExtendedOps = AttentionOps<Tensor, bool, double, Tensor, Tensor, int64_t, bool, double, double>;

const Op extended_backward_op =
    ExtendedOps::backward("_extended_attention_backward", PULLBACK_PLAIN PULLBACK_EXTENDED PULLBACK_BACKWARD).axes([] {
      return "bh__,bh__,bh__,bh__,_,bh,bh__,bh__,bh_->bh__";
    });

const Op extended_op =
    ExtendedOps::forward<extended_backward_op>(
        "_extended_attention", PULLBACK_PLAIN PULLBACK_EXTENDED, reads(0, 1, 2, 3, 6, 7, result(0), result(1)))
        .axes([] { return "bh__,bh__,bh__,bh__,_,bh->bh__,bh_"; });

// What a program computes that spells attention out with `masked_fill` and `softmax`.
using SpelledOps =
    AttentionOps<Tensor, bool, double, Tensor, Tensor, int64_t, bool, double, double, Tensor, double, bool>;

const Op spelled_backward_op =
    SpelledOps::backward(
        "_spelled_attention_backward", PULLBACK_PLAIN PULLBACK_EXTENDED PULLBACK_SPELLED PULLBACK_BACKWARD)
        .axes([] { return "bh__,bh__,bh__,bh__,_,bh,bh__,bh__,bh__,bh_->bh__"; });

const Op spelled_op =
    SpelledOps::forward<spelled_backward_op>(
        "_spelled_attention", PULLBACK_PLAIN PULLBACK_EXTENDED PULLBACK_SPELLED,
        reads(0, 1, 2, 3, 6, 7, 12, result(0), result(1)))
        .axes([] { return "bh__,bh__,bh__,bh__,_,bh,bh__->bh__,bh_"; });

}  // namespace

Tensor fused_attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionRules& rules) {
  if (rules.hidden.defined() || rules.blind_gets_nan) {
    return spelled_op(
        query, key, value, rules.mask, rules.causal, rules.scale, rules.documents, rules.seeds, rules.window,
        rules.queries_are_last, rules.soft_cap, rules.dropout, rules.hidden, rules.filler, rules.blind_gets_nan);
  }
  const bool is_plain = !rules.documents.defined() && !rules.seeds.defined() && rules.window == 0 &&
                        !rules.queries_are_last && rules.soft_cap == 0 && query.shape(1) == key.shape(1);
  if (is_plain) return plain_op(query, key, value, rules.mask, rules.causal, rules.scale);
  return extended_op(query, key, value, rules.mask, rules.causal, rules.scale, rules.documents, rules.seeds,
                     rules.window, rules.queries_are_last, rules.soft_cap, rules.dropout);
}

Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionRules& rules) {
  const Tensor scores = masked_scores(capped_scores(query, key, rules), rules);
  const bool may_be_blind = rules.mask.defined() || rules.window > 0 || rules.queries_are_last;
  return may_be_blind ? weights_of(scores, rules) : softmax(scores, -1);
}

Tensor repeat_heads(const Tensor& shared, const Tensor& query) {
  if (shared.shape(-3) == query.shape(-3)) return shared;
  Shape shape = shared.shape().copy();
  shape.insert(shape.end() - 2, query.shape(-3) / shared.shape(-3));
  return shared.unsqueeze(-3).expand(shape).flatten(-4, -3);
}

}  // namespace pullback::detail
