// The methods of `Tensor` that only pass on to the function of the same name.
#include <algorithm>

#include "pullback/core/op/op.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/nn/activation/softmax.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/random/rand.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/mean_var.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/repeat.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/shape/tril_triu.h"

namespace pullback {
namespace {

/// The first overload, which is the one that has an in-place form.
const Op& op_named(std::string_view name) { return **std::ranges::find(Op::all(), name, &Op::name); }

}  // namespace

Tensor Tensor::squeeze() const { return pullback::squeeze(*this); }
Tensor Tensor::view_as(const Tensor& other) const { return pullback::view_as(*this, other); }
Tensor Tensor::expand_as(const Tensor& other) const { return pullback::expand_as(*this, other); }
Tensor Tensor::slice(int64_t axis, std::optional<SymInt> start, std::optional<SymInt> end, SymInt step) const {
  return pullback::slice(*this, axis, start, end, step);
}
Tensors Tensor::split(SymInt length, int64_t axis) const { return pullback::split(*this, length, axis); }
Tensors Tensor::chunk(int64_t chunks, int64_t axis) const { return pullback::chunk(*this, chunks, axis); }
Tensors Tensor::unbind(int64_t axis) const { return pullback::unbind(*this, axis); }
Tensor Tensor::repeat(ShapeRef counts) const { return pullback::repeat(*this, counts); }
Tensor Tensor::flip(IntList axes) const { return pullback::flip(*this, axes); }
Tensor Tensor::tril(int64_t offset) const { return pullback::tril(*this, offset); }
Tensor Tensor::triu(int64_t offset) const { return pullback::triu(*this, offset); }

Tensor Tensor::abs() const { return pullback::abs(*this); }
Tensor Tensor::neg() const { return pullback::neg(*this); }
Tensor Tensor::sign() const { return pullback::sign(*this); }
Tensor Tensor::square() const { return pullback::square(*this); }
Tensor Tensor::reciprocal() const { return pullback::reciprocal(*this); }
Tensor Tensor::sqrt() const { return pullback::sqrt(*this); }
Tensor Tensor::rsqrt() const { return pullback::rsqrt(*this); }
Tensor Tensor::exp() const { return pullback::exp(*this); }
Tensor Tensor::expm1() const { return pullback::expm1(*this); }
Tensor Tensor::log() const { return pullback::log(*this); }
Tensor Tensor::log1p() const { return pullback::log1p(*this); }
Tensor Tensor::log2() const { return pullback::log2(*this); }
Tensor Tensor::log10() const { return pullback::log10(*this); }
Tensor Tensor::sin() const { return pullback::sin(*this); }
Tensor Tensor::cos() const { return pullback::cos(*this); }
Tensor Tensor::tan() const { return pullback::tan(*this); }
Tensor Tensor::tanh() const { return pullback::tanh(*this); }
Tensor Tensor::sigmoid() const { return pullback::sigmoid(*this); }
Tensor Tensor::relu() const { return pullback::relu(*this); }
Tensor Tensor::erf() const { return pullback::erf(*this); }
Tensor Tensor::floor() const { return pullback::floor(*this); }
Tensor Tensor::ceil() const { return pullback::ceil(*this); }
Tensor Tensor::round() const { return pullback::round(*this); }
Tensor Tensor::isnan() const { return pullback::isnan(*this); }
Tensor Tensor::isfinite() const { return pullback::isfinite(*this); }
Tensor Tensor::logical_not() const { return pullback::logical_not(*this); }
Tensor Tensor::conj() const { return pullback::conj(*this); }
Tensor Tensor::mul(const Operand& other) const { return pullback::mul(*this, other); }
Tensor Tensor::div(const Operand& other) const { return pullback::div(*this, other); }
Tensor Tensor::eq(const Operand& other) const { return pullback::eq(*this, other); }
Tensor Tensor::ne(const Operand& other) const { return pullback::ne(*this, other); }
Tensor Tensor::lt(const Operand& other) const { return pullback::lt(*this, other); }
Tensor Tensor::le(const Operand& other) const { return pullback::le(*this, other); }
Tensor Tensor::gt(const Operand& other) const { return pullback::gt(*this, other); }
Tensor Tensor::ge(const Operand& other) const { return pullback::ge(*this, other); }
Tensor Tensor::add(const Operand& other, Scalar alpha) const { return pullback::add(*this, other, alpha); }
Tensor Tensor::sub(const Operand& other, Scalar alpha) const { return pullback::sub(*this, other, alpha); }
Tensor Tensor::pow(const Operand& exponent) const { return pullback::pow(*this, exponent); }
Tensor Tensor::clamp(const Operand& low, const Operand& high) const { return pullback::clamp(*this, low, high); }
Tensor Tensor::clamp_min(const Operand& low) const { return pullback::clamp_min(*this, low); }
Tensor Tensor::clamp_max(const Operand& high) const { return pullback::clamp_max(*this, high); }
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return pullback::masked_fill(*this, mask, value);
}
bool Tensor::equal(const Tensor& other) const { return pullback::equal(*this, other); }
bool Tensor::allclose(const Tensor& other, double rtol, double atol) const {
  return pullback::allclose(*this, other, rtol, atol);
}

Tensor Tensor::matmul(const Tensor& other) const { return pullback::matmul(*this, other); }
Tensor Tensor::mm(const Tensor& other) const { return pullback::mm(*this, other); }
Tensor Tensor::bmm(const Tensor& other) const { return pullback::bmm(*this, other); }
Tensor Tensor::mv(const Tensor& other) const { return pullback::mv(*this, other); }
Tensor Tensor::dot(const Tensor& other) const { return pullback::dot(*this, other); }

Tensor Tensor::softmax(int64_t axis) const { return pullback::softmax(*this, axis); }
Tensor Tensor::log_softmax(int64_t axis) const { return pullback::log_softmax(*this, axis); }
Tensor Tensor::cumsum(int64_t axis) const { return pullback::cumsum(*this, axis); }
ValuesAndIndices Tensor::sort(int64_t axis, bool descending) const { return pullback::sort(*this, axis, descending); }
ValuesAndIndices Tensor::topk(SymInt k, int64_t axis, bool largest) const {
  return pullback::topk(*this, k, axis, largest);
}
Tensor Tensor::gather(int64_t axis, const Tensor& index) const { return pullback::gather(*this, axis, index); }
Tensor Tensor::index_select(int64_t axis, const Tensor& positions) const {
  return pullback::index_select(*this, axis, positions);
}

Tensor Tensor::prod(IntList axes, bool keepdim) const { return pullback::prod(*this, axes, keepdim); }
Tensor Tensor::amax(IntList axes, bool keepdim) const { return pullback::amax(*this, axes, keepdim); }
Tensor Tensor::amin(IntList axes, bool keepdim) const { return pullback::amin(*this, axes, keepdim); }
Tensor Tensor::all(IntList axes, bool keepdim) const { return pullback::all(*this, axes, keepdim); }
Tensor Tensor::any(IntList axes, bool keepdim) const { return pullback::any(*this, axes, keepdim); }
Tensor Tensor::logsumexp(IntList axes, bool keepdim) const { return pullback::logsumexp(*this, axes, keepdim); }
Tensor Tensor::var(IntList axes, bool unbiased, bool keepdim) const {
  return pullback::var(*this, axes, unbiased ? 1 : 0, keepdim);
}
Tensor Tensor::std(IntList axes, bool unbiased, bool keepdim) const {
  return pullback::stddev(*this, axes, unbiased ? 1 : 0, keepdim);
}
Tensor Tensor::norm(double order, IntList axes, bool keepdim) const {
  return pullback::norm(*this, order, axes, keepdim);
}
Tensor Tensor::max() const { return pullback::amax(*this); }
Tensor Tensor::min() const { return pullback::amin(*this); }
ValuesAndIndices Tensor::max(int64_t axis, bool keepdim) const { return pullback::max(*this, axis, keepdim); }
ValuesAndIndices Tensor::min(int64_t axis, bool keepdim) const { return pullback::min(*this, axis, keepdim); }
Tensor Tensor::argmax(std::optional<int64_t> axis, bool keepdim) const {
  return pullback::argmax(*this, axis, keepdim);
}
Tensor Tensor::argmin(std::optional<int64_t> axis, bool keepdim) const {
  return pullback::argmin(*this, axis, keepdim);
}

const Tensor& Tensor::normal_(double mean, double deviation) const { return pullback::normal_(*this, mean, deviation); }
const Tensor& Tensor::uniform_(double low, double high) const { return pullback::uniform_(*this, low, high); }
const Tensor& Tensor::relu_() const {
  static const Op& op = op_named("relu");
  return op.in_place(*this);
}
const Tensor& Tensor::pow_(const Operand& exponent) const {
  static const Op& op = op_named("pow");
  return op.in_place(*this, exponent);
}
const Tensor& Tensor::clamp_(const Operand& low, const Operand& high) const {
  static const Op& op = op_named("clamp");
  return op.in_place(*this, low, high);
}
const Tensor& Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  static const Op& op = op_named("masked_fill");
  return op.in_place(*this, mask, value);
}

}  // namespace pullback
