#include "pullback/ops/statistics.h"

#include <cmath>

#include "pullback/core/op_builder.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"

namespace pullback {
namespace {

using detail::composite;

SymInt reduced_count(const Tensor& input, IntList axes, std::string_view op) {
  SymInt count = 1;
  for (const int64_t axis : detail::reduced_axes(input, axes, op)) count *= input.shape(axis);
  return count;
}

/// The input in float32 or float64, in which these statistics are computed.
Tensor widened(const Tensor& input, std::string_view op) {
  check(input.is_floating_point(), "{}: the input must have a floating point dtype, got {}", op, input.dtype());
  return input.to(compute_dtype(input.dtype()));
}

/// base^power with a gradient of 0, not infinity, where the base is 0.
Tensor flat_at_zero_pow(const Tensor& base, double power) {
  const Tensor zero = eq(base, 0);
  return where(zero, std::pow(0.0, power), pow(where(zero, 1, base), power));
}

Tensor wide_variance(const Tensor& input, IntList axes, double correction, bool keepdim, std::string_view op) {
  const Tensor wide = widened(input, op);
  const Tensor squares = sum_of_squares(wide - mean(wide, axes, true), axes, keepdim);
  const SymInt count = reduced_count(input, axes, op);
  if (count.is_symbolic()) return squares / clamp_min(Operand(count)->to(DType::float64) - correction, 0);
  return squares / std::max(static_cast<double>(count.value()) - correction, 0.0);
}

template <auto deviation>
detail::TensorPair with_mean(const Tensor& input, IntList axes, double correction, bool keepdim) {
  return {deviation(input, axes, correction, keepdim), mean(input, axes, keepdim)};
}

template <auto statistic>
auto with_correction(const Tensor& input, IntList axes, std::optional<double> correction, bool keepdim) {
  return statistic(input, axes, correction.value_or(1), keepdim);
}

template <auto statistic>
auto with_unbiased(const Tensor& input, IntList axes, bool unbiased, bool keepdim) {
  return statistic(input, axes, unbiased ? 1 : 0, keepdim);
}

template <auto statistic>
auto of_everything(const Tensor& input, bool unbiased) {
  return with_unbiased<statistic>(input, {}, unbiased, false);
}

Tensor norm(const Tensor& input, std::optional<double> order, IntList axes, bool keepdim, std::optional<DType> dtype) {
  return vector_norm(input, order.value_or(2), axes, keepdim, dtype);
}

Tensor named_norm(const Tensor& input, std::string_view name, IntList axes, bool keepdim, std::optional<DType> dtype) {
  check<NotImplementedError>(name == "fro", "norm: p must be a number or 'fro', got '{}'", name);
  return vector_norm(input, 2, axes, keepdim, dtype);
}

Tensor nansum(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  return sum(where(isnan(input), false, input), axes, keepdim, dtype);
}

Tensor nanmean(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const Tensor total = nansum(widened(input.to(dtype.value_or(input.dtype())), "nanmean"), axes, keepdim, {});
  return (total / sum(eq(input, input), axes, keepdim)).to(dtype.value_or(input.dtype()));
}

constexpr std::string_view kAveraging = "Tensor input, int[]? dim=None, bool keepdim=False, *, DType? dtype=None";
constexpr std::string_view kCorrected = "Tensor input, int[]? dim=None, *, float? correction=None, bool keepdim=False";
constexpr std::string_view kUnbiased = "Tensor input, int[]? dim, bool unbiased, bool keepdim=False";

const Op statistics_composites[] = {
    composite<mean>("mean", kAveraging),
    composite<nanmean>("nanmean", kAveraging),
    composite<nansum>("nansum", kAveraging),
    composite<with_correction<var>>("var", kCorrected),
    composite<with_unbiased<var>>("var", kUnbiased),
    composite<of_everything<var>>("var", "Tensor input, bool unbiased"),
    composite<with_correction<stddev>>("std", kCorrected),
    composite<with_unbiased<stddev>>("std", kUnbiased),
    composite<of_everything<stddev>>("std", "Tensor input, bool unbiased"),
    composite<with_correction<with_mean<var>>>("var_mean", kCorrected),
    composite<with_unbiased<with_mean<var>>>("var_mean", kUnbiased),
    composite<of_everything<with_mean<var>>>("var_mean", "Tensor input, bool unbiased"),
    composite<with_correction<with_mean<stddev>>>("std_mean", kCorrected),
    composite<with_unbiased<with_mean<stddev>>>("std_mean", kUnbiased),
    composite<of_everything<with_mean<stddev>>>("std_mean", "Tensor input, bool unbiased"),
    composite<vector_norm>(
        "_vector_norm", "Tensor x, float ord=2, int[]? dim=None, bool keepdim=False, *, DType? dtype=None"),
    composite<norm>("norm", "Tensor input, float? p=None, int[]? dim=None, bool keepdim=False, *, DType? dtype=None"),
    composite<named_norm>("norm", "Tensor input, str p, int[]? dim=None, bool keepdim=False, *, DType? dtype=None"),
    composite<logsumexp>("logsumexp", "Tensor input, int[] dim, bool keepdim=False"),
};

}  // namespace

Tensor mean(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(input.dtype());
  check(is_floating(result), "mean: the input must have a floating point dtype, got {}", result);
  return (sum(input, axes, keepdim, compute_dtype(result)) / reduced_count(input, axes, "mean")).to(result);
}

Tensor var(const Tensor& input, IntList axes, double correction, bool keepdim) {
  return wide_variance(input, axes, correction, keepdim, "var").to(input.dtype());
}

Tensor stddev(const Tensor& input, IntList axes, double correction, bool keepdim) {
  return flat_at_zero_pow(wide_variance(input, axes, correction, keepdim, "std"), 0.5).to(input.dtype());
}

Tensor vector_norm(const Tensor& input, double order, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(input.dtype());
  const Tensor wide = widened(input.to(result), "vector_norm");
  // The squares of float32 can overflow or vanish where their root would not.
  if (order == 2) return flat_at_zero_pow(sum_of_squares(wide, axes, keepdim, DType::float64), 0.5).to(result);
  if (order == 1) return sum(abs(wide), axes, keepdim, result);
  if (order == 0) return sum(abs(sign(where(isnan(wide), 1, wide))), axes, keepdim, result);
  if (std::isinf(order)) return (order > 0 ? amax : amin)(abs(wide), axes, keepdim).to(result);
  return flat_at_zero_pow(sum(flat_at_zero_pow(abs(wide), order), axes, keepdim), 1 / order).to(result);
}

Tensor logsumexp(const Tensor& input, IntList axes, bool keepdim) {
  const DType result = input.is_floating_point() ? input.dtype() : default_dtype();
  const Tensor wide = input.to(compute_dtype(result));
  if (wide.sym_numel() == 0) return log(sum(wide, axes, keepdim)).to(result);
  const Tensor largest = amax(wide.detach(), axes, true);
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor logs = log(sum(exp(wide - shift), axes, keepdim));
  return (logs + shift.reshape(logs.shape())).to(result);
}

Tensor Tensor::mean(IntList axes, bool keepdim) const { return pullback::mean(*this, axes, keepdim); }

}  // namespace pullback
