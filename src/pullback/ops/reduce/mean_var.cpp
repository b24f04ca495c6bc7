#include "pullback/ops/reduce/mean_var.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

SymInt reduced_count(const Tensor& input, IntList axes, std::string_view op) {
  SymInt count = 1;
  for (const int64_t axis : detail::reduced_axes(input, axes, op)) count *= input.shape(axis);
  return count;
}

Tensor wide_variance(const Tensor& input, IntList axes, double correction, bool keepdim, std::string_view op) {
  const Tensor wide = in_compute_dtype(input, op);
  const Tensor squares = sum_of_squares(wide - mean(wide, axes, true), axes, keepdim);
  const SymInt count = reduced_count(input, axes, op);
  if (count.is_symbolic()) return squares / clamp_min(Operand(count)->to(DType::float64) - correction, 0);
  return squares / std::max(static_cast<double>(count.value()) - correction, 0.0);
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

constexpr std::string_view kCorrected = "Tensor input, int[]? dim=None, *, float? correction=None, bool keepdim=False";
constexpr std::string_view kUnbiased = "Tensor input, int[]? dim, bool unbiased, bool keepdim=False";

const Op mean_var_composites[] = {
    composite<mean>("mean", kAccumulating),
    composite<nanmean>("nanmean", kAccumulating),
    composite<with_correction<var>>("var", kCorrected),
    composite<with_unbiased<var>>("var", kUnbiased),
    composite<of_everything<var>>("var", "Tensor input, bool unbiased"),
    composite<with_correction<stddev>>("std", kCorrected),
    composite<with_unbiased<stddev>>("std", kUnbiased),
    composite<of_everything<stddev>>("std", "Tensor input, bool unbiased"),
    composite<with_correction<var_mean>>("var_mean", kCorrected),
    composite<with_unbiased<var_mean>>("var_mean", kUnbiased),
    composite<of_everything<var_mean>>("var_mean", "Tensor input, bool unbiased"),
    composite<with_correction<std_mean>>("std_mean", kCorrected),
    composite<with_unbiased<std_mean>>("std_mean", kUnbiased),
    composite<of_everything<std_mean>>("std_mean", "Tensor input, bool unbiased"),
};

}  // namespace

Tensor mean(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(input.dtype());
  check(is_inexact(result), "mean: the input must have a floating point or complex dtype, got {}", result);
  return (sum(input, axes, keepdim, compute_dtype(result)) / reduced_count(input, axes, "mean")).to(result);
}

Tensor var(const Tensor& input, IntList axes, double correction, bool keepdim) {
  return wide_variance(input, axes, correction, keepdim, "var").to(real_dtype(input.dtype()));
}

Tensor stddev(const Tensor& input, IntList axes, double correction, bool keepdim) {
  return flat_at_zero_pow(wide_variance(input, axes, correction, keepdim, "std"), 0.5).to(real_dtype(input.dtype()));
}

Tensor Tensor::mean(IntList axes, bool keepdim) const { return pullback::mean(*this, axes, keepdim); }

Tensor nanmean(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const Tensor total = nansum(in_compute_dtype(input.to(dtype.value_or(input.dtype())), "nanmean"), axes, keepdim, {});
  return (total / sum(eq(input, input), axes, keepdim)).to(dtype.value_or(input.dtype()));
}

std::pair<Tensor, Tensor> var_mean(const Tensor& input, IntList axes, double correction, bool keepdim) {
  return {var(input, axes, correction, keepdim), mean(input, axes, keepdim)};
}

std::pair<Tensor, Tensor> std_mean(const Tensor& input, IntList axes, double correction, bool keepdim) {
  return {stddev(input, axes, correction, keepdim), mean(input, axes, keepdim)};
}

}  // namespace pullback
