#include "pullback/ops/nn/attention/scaled_dot_product.h"

#include <cmath>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/attention/attention.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/activation/softmax.h"
#include "pullback/ops/nn/dropout/dropout.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/tril_triu.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

constexpr double kBlocked = -std::numeric_limits<double>::infinity();

Tensor attention_scores(const Tensor& query, const Tensor& key, const Tensor& mask, bool causal, double scale) {
  Tensor scores = matmul(query * scale, matrix_transpose(key));
  if (mask.defined()) scores = scores + mask;
  if (!causal) return scores;
  return where(tril(ones(scores.shape().last(2), {DType::boolean, scores.device()})), scores, kBlocked);
}

/// Softmax, except that a query which sees no key gets zeros.
Tensor attention_weights(const Tensor& scores) {
  const Tensor blind = all(eq(scores, kBlocked), -1, true);
  return where(blind, 0, softmax(where(blind, 0, scores), -1));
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
    return {rows.data<T>(), rows.stride(0), rows.stride(1), rows.stride(2)};
  }

  kernels::Attention<T> problem(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                                bool causal, double scale) {
    return {query.size(0), query.size(1), query.size(2), key.size(2), key.size(3), value.size(3),
            heads(query),  heads(key),    heads(value),  heads(mask), scale,       causal};
  }

 private:
  Tensors copies_;
};

// The operands of both ops have four axes, and the same batch and heads. The mask is added to the scores.
const Op attention_backward_op =
    primitive("_attention_backward",
              "Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float scale, Tensor grad, int[] "
              "wanted, Tensor result, Tensor log_sums")
        .shape([](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor&, bool, double,
                  const Tensor&, IntList wanted) {
          return TensorMetas{heads_innermost(query, query.shape(3), wanted[0] != 0),
                             heads_innermost(key, key.shape(3), wanted[1] != 0),
                             heads_innermost(value, value.shape(3), wanted[2] != 0)};
        })
        .kernel(
            [](TensorList out, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
               bool causal, double scale, const Tensor& grad, IntList, const Tensor& result, const Tensor& log_sums) {
              visit_float_or_double(query.dtype(), [&]<class T>(T) {
                HeadOperands<T> in;
                kernels::attention_backward<T>(
                    in.problem(query, key, value, mask, causal, scale),
                    {in.template heads<T>(out[0]), in.template heads<T>(out[1]), in.template heads<T>(out[2])},
                    in.heads(grad), in.heads(result), packed(log_sums).data<T>());
              });
            })
        .decomposition([](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, bool causal,
                          double scale, const Tensor& grad, IntList wanted) {
          const Tensor weights = attention_weights(attention_scores(query, key, mask, causal, scale));
          const Tensor weights_grad = matmul(grad, matrix_transpose(value));
          const Tensor scores_grad = weights * (weights_grad - (weights_grad * weights).sum(-1, true)) * scale;
          Tensors grads(3);
          if (wanted[0] != 0) grads[0] = matmul(scores_grad, key);
          if (wanted[1] != 0) grads[1] = matmul(matrix_transpose(scores_grad), query);
          if (wanted[2] != 0) grads[2] = matmul(matrix_transpose(weights), grad);
          return grads;
        })
        .axes([] { return "bh__,bh__,bh__,bh__,bh__,bh__,bh_->bh__"; });

const Op attention_op =
    primitive("_attention", "Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float scale")
        .shape([](const Tensor& query, const Tensor&, const Tensor& value) {
          return TensorMetas{
              heads_innermost(query, value.shape(3)), {ShapeRef(query.shape().first(3)).copy(), query.dtype()}};
        })
        .kernel([](TensorList out, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                   bool causal, double scale) {
          visit_float_or_double(query.dtype(), [&]<class T>(T) {
            HeadOperands<T> in;
            kernels::attention<T>(
                in.problem(query, key, value, mask, causal, scale), in.template heads<T>(out[0]), out[1].data<T>());
          });
        })
        .decomposition([](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, bool causal,
                          double scale) {
          const Tensor scores = attention_scores(query, key, mask, causal, scale);
          return Tensors{matmul(attention_weights(scores), value), logsumexp(scores.detach(), -1)};
        })
        .axes([] { return "bh__->bh__,bh_"; })
        .differentiable_results(1)
        .joint_pullback({0, 1, 2}, reads(0, 1, 2, 3, result(0), result(1)), [](const Derivation& c) {
          return attention_backward_op.results(
              c.input(0), c.input(1), c.input(2), c.input(3), c.arg<bool>(4), c.arg<double>(5), c.grad(),
              Ints{c.wants(0), c.wants(1), c.wants(2)}, c.result(0), c.result(1));
        });

/// Broadcasts the leading axes to `batch`, and regroups them as two.
Tensor as_four_axes(const Tensor& tensor, ShapeRef batch, SymInt rows, SymInt columns) {
  Shape shape = batch.copy();
  for (const SymInt size : {rows, columns}) shape.push_back(size);
  const Tensor whole = tensor.shape() == shape ? tensor : tensor.expand(shape);
  return batch.size() == 2 ? whole : whole.reshape({1, element_count(batch), rows, columns});
}

/// Repeats each head of keys or values for the queries' heads that share it.
Tensor repeat_heads(const Tensor& shared, const Tensor& query) {
  check(query.dim() >= 3 && shared.dim() >= 3 && shared.shape(-3) > 0 && query.shape(-3) % shared.shape(-3) == 0,
        "scaled_dot_product_attention: the heads of {} do not divide those of the query {}", shared.shape(),
        query.shape());
  Shape shape = shared.shape().copy();
  shape.insert(shape.end() - 2, query.shape(-3) / shared.shape(-3));
  return shared.unsqueeze(-3).expand(shape).flatten(-4, -3);
}

double score_scale(const Tensor& query, const AttentionOptions& options) {
  return options.scale ? *options.scale : 1 / std::sqrt(std::max<double>(query.size(-1), 1));
}

Tensor additive_mask(const Tensor& mask, DType dtype) {
  if (!mask.defined()) return mask;
  check(kind_of(mask.dtype()) != DTypeKind::integer,
        "scaled_dot_product_attention: the mask must be bool or floating, got {}", mask.dtype());
  return (mask.is_floating_point() ? mask : where(mask, 0.0, kBlocked)).to(dtype);
}

Tensor attention_by_name(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                         double dropout, bool causal, std::optional<double> scale, bool grouped) {
  return scaled_dot_product_attention(
      query, grouped ? repeat_heads(key, query) : key, grouped ? repeat_heads(value, query) : value,
      {mask, dropout, causal, scale});
}

const Op attention_composite =
    composite<attention_by_name>(
        "scaled_dot_product_attention",
        "Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, "
        "bool is_causal=False, *, float? scale=None, bool enable_gqa=False")
        .layer();

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (is_autocasting()) return in_half(scaled_dot_product_attention, query, key, value, options);
  constexpr std::string_view kName = "scaled_dot_product_attention";
  check(query.is_floating_point() && key.dtype() == query.dtype() && value.dtype() == query.dtype(),
        "{}: query, key and value must have one floating dtype, got {}, {} and {}", kName, query.dtype(), key.dtype(),
        value.dtype());
  check(std::min({query.dim(), key.dim(), value.dim()}) >= 2 && query.shape(-1) == key.shape(-1) &&
            key.shape(-2) == value.shape(-2),
        "{}: query {}, key {} and value {} do not fit together", kName, query.shape(), key.shape(), value.shape());
  const DType compute = compute_dtype(query.dtype());
  const Tensor q = query.to(compute), k = key.to(compute), v = value.to(compute);
  if (options.dropout != 0) return matmul(attention_probabilities(q, k, options), v).to(query.dtype());
  const double scale = score_scale(query, options);
  Tensor mask = additive_mask(options.mask, compute);

  Shape batch;
  for (const Tensor* each : {&q, &k, &v}) broadcast_into(batch, each->shape().first(each->dim() - 2), kName);
  const auto operand = [&](const Tensor& t) { return as_four_axes(t, batch, t.shape(-2), t.shape(-1)); };
  if (mask.defined()) mask = as_four_axes(mask, batch, q.shape(-2), k.shape(-2));
  Tensor result = attention_op(operand(q), operand(k), operand(v), mask, options.causal, scale).to(query.dtype());
  if (batch.size() == 2) return result;
  for (const SymInt size : {q.shape(-2), v.shape(-1)}) batch.push_back(size);
  return result.reshape(batch).contiguous();
}

Tensor attention_probabilities(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  if (is_autocasting()) return in_half(attention_probabilities, query, key, options);
  const DType compute = compute_dtype(query.dtype());
  const Tensor mask = additive_mask(options.mask, compute);
  const Tensor scores =
      attention_scores(query.to(compute), key.to(compute), mask, options.causal, score_scale(query, options));
  return dropout(mask.defined() ? attention_weights(scores) : softmax(scores, -1), options.dropout).to(query.dtype());
}

}  // namespace pullback
