#include "pullback/ops/nn/attention/scaled_dot_product.h"

#include <cmath>

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/attention/primitives.h"
#include "pullback/ops/nn/dropout/dropout.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/random/rand.h"
#include "pullback/ops/random/twister.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

constexpr std::string_view kAttentionName = "scaled_dot_product_attention";

/// Broadcasts the leading axes to `batch`, and regroups them as two.
Tensor as_four_axes(const Tensor& tensor, ShapeRef batch, SymInt rows, SymInt columns) {
  Shape shape = batch.copy();
  for (const SymInt size : {rows, columns}) shape.push_back(size);
  const Tensor whole = tensor.shape() == shape ? tensor : tensor.expand(shape);
  return batch.size() == 2 ? whole : whole.reshape({1, element_count(batch), rows, columns});
}

void check_grouped(const Tensor& shared, const Tensor& query) {
  check(query.dim() >= 3 && shared.dim() >= 3 && shared.shape(-3) > 0 && query.shape(-3) % shared.shape(-3) == 0,
        "{}: the heads of {} do not divide those of the query {}", kAttentionName, shared.shape(), query.shape());
}

/// Whether the kernel can share heads. A DTensor's heads are repeated, so that they can be sharded as the query's are.
bool can_share_heads(const Tensor& query, const Tensor& key, const Tensor& value) {
  return key.shape(-3) == value.shape(-3) && query.shape(-3) > 0 && complete_subclass_of(query) == nullptr;
}

Tensor additive_mask(const Tensor& mask, DType dtype) {
  if (!mask.defined()) return mask;
  check(kind_of(mask.dtype()) != DTypeKind::integer, "{}: the mask must be bool or floating, got {}", kAttentionName,
        mask.dtype());
  return (mask.is_floating_point() ? mask : where(mask, 0.0, -kInf)).to(dtype);
}

/// The number of each key's document.
Tensor document_numbers(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  const std::vector<int64_t>& lengths = options.document_lengths;
  if (lengths.empty()) return {};
  const int64_t queries = query.size(-2), keys = key.size(-2);
  check<ValueError>(queries == keys || (options.queries_are_last && queries < keys),
                    "{}: documents need as many queries as keys, or fewer with queries_are_last, got {} and {}",
                    kAttentionName, queries, keys);
  std::vector<int64_t> numbers;
  for (int64_t document = 0; document < std::ssize(lengths); ++document) {
    const int64_t left = keys - std::ssize(numbers), length = lengths[document];
    check<ValueError>(length >= 0 && (document + 1 < std::ssize(lengths) ? length <= left : length == left),
                      "{}: the document lengths {} must not be negative, and must add up to the {} keys",
                      kAttentionName, ShapeRef(IntList(lengths)), keys);
    numbers.insert(numbers.end(), length, document);
  }
  return tensor(numbers).to(query.device());
}

/// Checks the options. The rules have no seeds yet.
AttentionRules rules_for(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  check<ValueError>(options.dropout >= 0 && options.dropout <= 1,
                    "dropout probability has to be between 0 and 1, but got {}", options.dropout);
  check<ValueError>(options.window.value_or(1) > 0, "{}: the window must hold at least 1 key, got {}", kAttentionName,
                    options.window.value_or(1));
  check<ValueError>(
      options.soft_cap >= 0 && std::isfinite(options.soft_cap),
      "{}: soft_cap must be finite and positive, or 0 for none, got {}", kAttentionName, options.soft_cap);
  return {.mask = additive_mask(options.mask, compute_dtype(query.dtype())),
          .causal = options.causal || options.window.has_value(),
          .scale = options.scale ? *options.scale : 1 / std::sqrt(std::max<double>(query.size(-1), 1)),
          .documents = document_numbers(query, key, options),
          .window = options.window.value_or(0),
          .queries_are_last = options.queries_are_last,
          .soft_cap = options.soft_cap,
          .dropout = options.dropout};
}

/// `fused_attention` for operands and masks with any leading axes that broadcast, which also draws the seeds.
Tensor fused_over_batch(const Tensor& q, const Tensor& k, const Tensor& v, AttentionRules rules, bool shares_heads,
                        DType dtype) {
  // Shared heads count as one head while the leading axes are broadcast.
  Shape batch = ShapeRef(q.shape().first(q.dim() - 2)).copy();
  for (const Tensor* each : {&k, &v}) {
    Shape leading = ShapeRef(each->shape().first(each->dim() - 2)).copy();
    if (shares_heads) leading.back() = 1;
    broadcast_into(batch, leading, kAttentionName);
  }
  Shape key_batch = batch;
  if (shares_heads) key_batch.back() = k.shape(-3);
  const auto operand = [](const Tensor& t, ShapeRef leading) {
    return as_four_axes(t, leading, t.shape(-2), t.shape(-1));
  };
  const Tensor queries = operand(q, batch);
  for (Tensor* mask : {&rules.mask, &rules.hidden}) {
    if (mask->defined()) *mask = as_four_axes(*mask, batch, q.shape(-2), k.shape(-2));
  }
  if (rules.dropout != 0) rules.seeds = randint(0, INT64_MAX, queries.shape().first(2), {.device = q.device()});
  Tensor result = fused_attention(queries, operand(k, key_batch), operand(v, key_batch), rules).to(dtype);
  if (batch.size() == 2) return result;
  for (const SymInt size : {q.shape(-2), v.shape(-1)}) batch.push_back(size);
  return result.reshape(batch).contiguous();
}

Tensor attention_by_name(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                         double dropout, bool causal, std::optional<double> scale, bool grouped, IntList lengths,
                         std::optional<int64_t> window, std::optional<double> soft_cap, bool queries_are_last) {
  return scaled_dot_product_attention(
      query, key, value,
      {mask,
       dropout,
       causal,
       scale,
       grouped,
       {lengths.begin(), lengths.end()},
       window,
       soft_cap.value_or(0),
       queries_are_last});
}

const Op attention_composite =
    composite<attention_by_name>(
        kAttentionName,
        "Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, "
        "bool is_causal=False, *, float? scale=None, bool enable_gqa=False, int[]? document_lengths=None, "
        "int? window=None, float? soft_cap=None, bool queries_are_last=False")
        .layer();

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (is_autocasting()) return in_half(scaled_dot_product_attention, query, key, value, options);
  check(query.is_floating_point() && key.dtype() == query.dtype() && value.dtype() == query.dtype(),
        "{}: query, key and value must have one floating dtype, got {}, {} and {}", kAttentionName, query.dtype(),
        key.dtype(), value.dtype());
  check(std::min({query.dim(), key.dim(), value.dim()}) >= 2 && query.shape(-1) == key.shape(-1) &&
            key.shape(-2) == value.shape(-2),
        "{}: query {}, key {} and value {} do not fit together", kAttentionName, query.shape(), key.shape(),
        value.shape());
  const DType compute = compute_dtype(query.dtype());
  const Tensor q = query.to(compute);
  Tensor k = key.to(compute), v = value.to(compute);
  if (options.dropout != 0 && is_twister(nullptr)) {
    // The fused kernel computes its mask block by block, which only Philox can do.
    if (options.grouped_heads) check_grouped(v, q);
    return matmul(attention_probabilities(q, k, options), options.grouped_heads ? repeat_heads(v, q) : v)
        .to(query.dtype());
  }
  AttentionRules rules = rules_for(q, k, options);
  bool shares_heads = false;
  if (options.grouped_heads) {
    for (const Tensor* shared : {&k, &v}) check_grouped(*shared, q);
    shares_heads = can_share_heads(q, k, v);
    if (!shares_heads) {
      for (Tensor* shared : {&k, &v}) *shared = repeat_heads(*shared, q);
    }
  }
  return fused_over_batch(q, k, v, std::move(rules), shares_heads, query.dtype());
}

Tensor detail::spelled_attention(const Tensor& query, const Tensor& key, const Tensor& value, double scale,
                                 const Tensor& bias, const Tensor& hidden, double filler) {
  return fused_over_batch(
      query, key, value,
      {.mask = bias, .causal = false, .scale = scale, .hidden = hidden, .filler = filler, .blind_gets_nan = true},
      false, query.dtype());
}

Tensor attention_probabilities(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  if (is_autocasting()) return in_half(attention_probabilities, query, key, options);
  if (options.grouped_heads) check_grouped(key, query);
  const DType compute = compute_dtype(query.dtype());
  const Tensor keys = (options.grouped_heads ? repeat_heads(key, query) : key).to(compute);
  const Tensor weights = attention_weights(query.to(compute), keys, rules_for(query, key, options));
  return dropout(weights.contiguous(), options.dropout).to(query.dtype());
}

}  // namespace pullback
