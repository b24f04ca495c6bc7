#include "pullback/compiler/idioms/idioms.h"

#include <cmath>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/attention/rotary_embedding.h"
#include "pullback/ops/nn/attention/scaled_dot_product.h"
#include "pullback/ops/nn/loss/linear_cross_entropy.h"
#include "pullback/ops/nn/norm/layer_norm.h"
#include "pullback/ops/nn/norm/rms_norm.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/bitwise.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/floating_point.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback::idioms {
namespace {

using detail::kInf, graph::Pattern;

Pattern call(std::string_view name, std::vector<Pattern> operands) { return Pattern::call(name, std::move(operands)); }

/// The value of a plain real number; otherwise NaN, which fails every test.
double number(const Tensor& tensor) {
  return tensor.impl()->is_number && !tensor.is_complex() ? detail::number_in(tensor)->to<double>() : std::nan("");
}

/// Whether the result has a dtype that the fused kernels take, and the operands that are present have it too.
bool have_dtype_of(const Tensor& result, TensorList operands) {
  return detail::is_float_or_double(result.dtype()) && result.numel() > 0 &&
         std::ranges::all_of(operands, [&](const Tensor& each) {
           return !each.defined() || (each.dtype() == result.dtype() && !each.impl()->is_number);
         });
}

namespace attention {

enum Variable : uint8_t { kQuery, kKeys, kValue, kBias, kHidden, kFactor = kFirstInnerVariable, kDivisor, kFiller };

/// Scores this far down have no weight beside any others.
constexpr double kHighestFiller = -1e9;

Pattern pattern() {
  const Pattern product = call("matmul", {kQuery, kKeys});
  const Pattern scaled = call("mul", {product, kFactor}) | call("div", {product, kDivisor}) | product;
  const Pattern biased = call("add", {scaled, kBias}) | scaled;
  const Pattern masked = call("where", {kHidden, call("number", {kFiller}) | kFiller, biased}) | biased;
  return call("matmul", {call("softmax", {masked}), kValue});
}

bool fits(const Spelling& s, double scale) {
  const Tensor &query = s[kQuery], &keys = s[kKeys], &bias = s[kBias], &hidden = s[kHidden];
  const ShapeRef batch = s.result.shape().first(s.result.dim() - 2);
  const auto has_batch = [&](const Tensor& each) { return ShapeRef(each.shape().first(each.dim() - 2)) == batch; };
  Shape scores = s.result.shape().copy();
  scores.back() = keys.shape(-1);
  const auto is_mask = [&](const Tensor& mask) {
    return !mask.defined() || (mask.dim() > 0 && !mask.requires_grad() && broadcasts_to(mask.shape(), scores));
  };
  const bool hides =
      !hidden.defined() || number(s[kFiller]) == -kInf || (number(s[kFiller]) <= kHighestFiller && !bias.defined());
  return have_dtype_of(s.result, {query, keys, s[kValue], bias}) && std::isfinite(scale) && has_batch(query) &&
         has_batch(keys) && has_batch(s[kValue]) && query.shape(-2) == s.result.shape(-2) && keys.numel() > 0 &&
         keys.shape(-1) == s[kValue].shape(-2) && is_mask(bias) && is_mask(hidden) && hides;
}

/// The operands of the fused op, and the queries for which it must give NaN.
struct Masked {
  Tensor query;
  Tensor keys;
  Tensor mask;
  Tensor spoilt = {};
};

// The fused op adds its mask to the scores, whereas `masked_fill` replaces them, whatever they are. So keys that could
// turn a hidden score into NaN are zeroed, and spoil only the queries that see them.
Masked hide(const Spelling& s) {
  const DType dtype = s.result.dtype();
  Shape shape = s[kHidden].shape().copy();
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  shape.back() = s[kKeys].shape(-1);
  const Tensor hidden = s[kHidden].expand(shape), visible = logical_not(hidden);
  const Tensor is_broken = isnan((s[kKeys].detach() * 0).sum(-2, true));
  Masked masked{.query = s[kQuery],
                .keys = where(logical_or(is_broken, all(hidden, -2, true)), 0, s[kKeys]),
                .spoilt = gt(matmul(visible.to(dtype), matrix_transpose(is_broken).to(dtype)), 0)};
  if (number(s[kFiller]) == -kInf) {
    masked.mask = where(hidden, -kInf, s[kBias].defined() ? Operand(s[kBias]) : Operand(0.0)).to(dtype);
  } else {
    // A query from which all keys are hidden has equal scores for them.
    const Tensor blind = all(hidden, -1, true);
    masked.query = where(blind, 0, s[kQuery]);
    masked.mask = where(logical_or(visible, blind), 0.0, -kInf).to(dtype);
  }
  return masked;
}

Tensor fuse(const Spelling& s) {
  const double scale = s[kFactor].defined() ? number(s[kFactor]) : s[kDivisor].defined() ? 1 / number(s[kDivisor]) : 1;
  if (!fits(s, scale)) return {};
  const auto [query, keys, mask, spoilt] = s[kHidden].defined() ? hide(s) : Masked{s[kQuery], s[kKeys], s[kBias]};
  Tensor mixed = scaled_dot_product_attention(query, matrix_transpose(keys), s[kValue], {.mask = mask, .scale = scale});
  if (!mask.defined()) return mixed;
  // Where a query sees no key, the fused op gives zeros and a softmax gives NaN.
  const Tensor blind = all(eq(mask, -kInf), -1, true);
  return where(spoilt.defined() ? logical_or(blind, spoilt) : blind, std::nan(""), mixed);
}

}  // namespace attention

namespace norm {

enum Variable : uint8_t { kInput, kWeight, kBias, kEps = kFirstInnerVariable, kCount, kOtherCount, kSquaresCount };

Pattern mean_square(const Pattern& terms) {
  const Pattern squares = call("square", {terms}) | call("mul", {terms, terms});
  return call("div", {call("sum", {squares}) | call("sum_of_squares", {terms}), kSquaresCount});
}

Pattern weighted_unit(const Pattern& numerator, const Pattern& terms) {
  const Pattern spread = call("add", {mean_square(terms), kEps});
  const Pattern root = call("sqrt", {spread});
  const Pattern unit = call("mul", {numerator, call("rsqrt", {spread})}) | call("div", {numerator, root});
  return call("mul", {unit, kWeight}) | call("div", {call("mul", {numerator, kWeight}), root}) | unit;
}

Pattern centred(Variable count) { return call("sub", {kInput, call("div", {call("sum", {kInput}), count})}); }

Pattern rms_pattern() { return weighted_unit(kInput, kInput); }

Pattern layer_pattern() {
  const Pattern weighted = weighted_unit(centred(kCount), centred(kOtherCount));
  return call("add", {weighted, kBias}) | weighted;
}

bool fits(const Spelling& s) {
  const Tensor& input = s[kInput];
  const auto is_width = [&](Variable count) { return !s[count].defined() || number(s[count]) == input.size(-1); };
  const auto is_row = [&](Variable row) { return !s[row].defined() || s[row].shape() == input.shape(-1); };
  return have_dtype_of(s.result, {input, s[kWeight], s[kBias]}) && number(s[kEps]) >= 0 && is_width(kCount) &&
         is_width(kOtherCount) && is_width(kSquaresCount) && is_row(kWeight) && is_row(kBias);
}

template <bool centres>
Tensor fuse(const Spelling& s) {
  if (!fits(s)) return {};
  const Tensor &input = s[kInput], &weight = s[kWeight];
  return centres ? layer_norm(input, input.shape(-1), weight, s[kBias], number(s[kEps]))
                 : rms_norm(input, input.shape(-1), weight, number(s[kEps]));
}

}  // namespace norm

namespace rotary {

enum Variable : uint8_t { kInput, kCosines, kSines, kFirstHalf = kFirstInnerVariable, kSecondHalf };

Pattern pattern() {
  const Pattern turned =
      call("pair", {call("neg", {call("part", {kInput}).as(kSecondHalf)}), call("part", {kInput}).as(kFirstHalf)});
  return call("add", {call("mul", {kInput, kCosines}), call("mul", {turned, kSines})});
}

Tensor fuse(const Spelling& s) {
  const Tensor& input = s[kInput];
  const Geometry& whole = input.geometry();
  const auto is_half = [&](const Tensor& half, int64_t index) {
    const Geometry& part = half.geometry();
    return half.impl()->storage == input.impl()->storage && 2 * half.size(-1) == input.size(-1) &&
           part.strides == whole.strides && part.offset == whole.offset + index * half.size(-1) * input.stride(-1);
  };
  const auto is_table = [&](const Tensor& table) {
    return table.dim() > 0 && table.size(-1) == input.size(-1) && !table.requires_grad() &&
           broadcasts_to(table.shape(), input.shape());
  };
  const bool fits = have_dtype_of(s.result, {input, s[kCosines], s[kSines]}) && is_half(s[kFirstHalf], 0) &&
                    is_half(s[kSecondHalf], 1) && is_table(s[kCosines]) && is_table(s[kSines]);
  return fits ? detail::rotate_halves(input, s[kCosines], s[kSines]) : Tensor();
}

}  // namespace rotary

namespace head {

enum Variable : uint8_t { kFeatures, kHead, kTargets };

Pattern pattern() {
  const Pattern logits = call("head", {kFeatures, kHead});
  return call("cross_entropy", {call("view", {logits}) | logits, kTargets});
}

// The fused op never holds the logits, and computes them again for the head's gradient. That fourth product is worth
// its time only to a program that has asked to save memory.
Tensor fuse(const Spelling& s) {
  const Tensor &head = s[kHead], &targets = s[kTargets];
  if (s.result.dtype() != DType::float32 || !have_dtype_of(s.result, {s[kFeatures], head}) || head.numel() == 0 ||
      s.last_call.input(0).size(-1) != head.size(0) ||
      (head.requires_grad() && is_grad_enabled() && s.memory_budget == 1)) {
    return {};
  }
  Shape rows = targets.shape().copy();
  rows.push_back(head.shape(1));
  return linear_cross_entropy(s[kFeatures].reshape(rows), head, targets,
                              {.ignore_index = s.last_call.args[2].as<int64_t>(), .reduction = "none"});
}

}  // namespace head
}  // namespace

std::span<const Idiom> all_idioms() {
  static const Idiom idioms[] = {
      {"softmax", attention::pattern(), attention::fuse}, {"sum", norm::layer_pattern(), norm::fuse<true>},
      {"sum", norm::rms_pattern(), norm::fuse<false>},    {"pair", rotary::pattern(), rotary::fuse},
      {"cross_entropy", head::pattern(), head::fuse},
  };
  return idioms;
}

}  // namespace pullback::idioms
