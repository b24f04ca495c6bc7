#include "pullback/compiler/idioms/idioms.h"

#include <cmath>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/nn/attention/rotary_embedding.h"
#include "pullback/ops/nn/attention/scaled_dot_product.h"
#include "pullback/ops/nn/loss/linear_cross_entropy.h"
#include "pullback/ops/nn/norm/layer_norm.h"
#include "pullback/ops/nn/norm/rms_norm.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback::idioms {
namespace {

using graph::Pattern;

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
    return !mask.defined() || (mask.dim() > 0 && broadcasts_to(mask.shape(), scores));
  };
  const bool hides = !hidden.defined() || (hidden.dtype() == DType::boolean && !std::isnan(number(s[kFiller])));
  return have_dtype_of(s.result, {query, keys, s[kValue], bias}) && std::isfinite(scale) && has_batch(query) &&
         has_batch(keys) && has_batch(s[kValue]) && query.shape(-2) == s.result.shape(-2) && keys.numel() > 0 &&
         keys.shape(-1) == s[kValue].shape(-2) && is_mask(bias) && is_mask(hidden) && hides;
}

Tensor fuse(const Spelling& s) {
  const double scale = s[kFactor].defined() ? number(s[kFactor]) : s[kDivisor].defined() ? 1 / number(s[kDivisor]) : 1;
  if (!fits(s, scale)) return {};
  return detail::spelled_attention(s[kQuery], matrix_transpose(s[kKeys]), s[kValue], scale, s[kBias], s[kHidden],
                                   s[kHidden].defined() ? number(s[kFiller]) : 0);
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
