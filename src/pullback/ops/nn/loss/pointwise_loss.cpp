#include "pullback/ops/nn/loss/pointwise_loss.h"

#include <cmath>
#include <numbers>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/nn/loss/loss_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

Tensor weighted_losses(const Tensor& losses, const Tensor& weight) {
  return weight.defined() ? (losses * weight.expand(losses.shape())).to(losses.dtype()) : losses;
}

void check_same_shape(const Tensor& input, const Tensor& target, std::string_view op) {
  check<ValueError>(input.shape() == target.shape(), "{}: the target's size {} must be the same as the input's, {}", op,
                    target.shape(), input.shape());
}

/// log(p), but at least -100 and with a slope of at most 1e12, so that a certain and wrong prediction has a finite
/// gradient. `complement`, if defined, is 1 - p without its rounding error.
Tensor bounded_log(const Tensor& p, const Tensor& complement) {
  constexpr double kLeast = 1e-12;
  const Tensor tiny = lt(p, kLeast), fixed = p.detach();
  const Tensor usual = complement.defined() ? log1p(-where(tiny, 0, complement)) : log(where(tiny, 1, p));
  return where(tiny, clamp_min(log(fixed), -100) + (p - fixed) / kLeast, usual);
}

/// PyTorch divides a weighted mean by the sum of the weights.
Tensor weighted_distance(const Tensor& losses, std::string_view reduction, const Tensor& weight) {
  check<ValueError>(weight.shape() == losses.shape(), "the weight's size {} must be the same as the input's, {}",
                    weight.shape(), losses.shape());
  return reduction == "mean" ? (losses * weight).sum() / weight.sum() : reduced_loss(losses * weight, reduction);
}

template <auto loss>
Tensor optionally_weighted(const Tensor& input, const Tensor& target, std::string_view reduction,
                           const Tensor& weight) {
  return weight.defined() ? weighted_distance(loss(input, target, "none"), reduction, weight)
                          : loss(input, target, reduction);
}

constexpr std::string_view kDistanceLoss = "Tensor input, Tensor target, *, str reduction='mean', Tensor? weight=None";

const Op pointwise_loss_composites[] = {
    composite<optionally_weighted<mse_loss>>("mse_loss", kDistanceLoss).layer(),
    composite<optionally_weighted<l1_loss>>("l1_loss", kDistanceLoss).layer(),
    composite<huber_loss>(
        "huber_loss", "Tensor input, Tensor target, str reduction='mean', float delta=1.0, Tensor? weight=None")
        .layer(),
    composite<smooth_l1_loss>("smooth_l1_loss", "Tensor input, Tensor target, str reduction='mean', float beta=1.0")
        .layer(),
    composite<binary_cross_entropy>(
        "binary_cross_entropy", "Tensor input, Tensor target, Tensor? weight=None, str reduction='mean'")
        .layer(),
    composite<binary_cross_entropy_with_logits>(
        "binary_cross_entropy_with_logits",
        "Tensor input, Tensor target, Tensor? weight=None, str reduction='mean', Tensor? pos_weight=None")
        .layer(),
    composite<kl_div>("kl_div", "Tensor input, Tensor target, str reduction='mean', bool log_target=False").layer(),
    composite<poisson_nll_loss>(
        "poisson_nll_loss",
        "Tensor input, Tensor target, bool log_input=True, bool full=False, float eps=1e-08, str reduction='mean'")
        .layer(),
    composite<gaussian_nll_loss>(
        "gaussian_nll_loss",
        "Tensor input, Tensor target, Operand var, bool full=False, float eps=1e-06, str reduction='mean'")
        .layer(),
};

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  if (is_autocasting()) return in_float32(mse_loss, input, target, reduction);
  const Tensor errors = prediction_errors(input, target);
  check<NotImplementedError>(
      !errors.is_complex(), "mse_loss: not implemented for {}; use view_as_real", errors.dtype());
  if (!errors.is_floating_point() || (reduction != "mean" && reduction != "sum"))
    return reduced_loss(square(errors), reduction);
  const Tensor total = sum_of_squares(errors, {}, false, compute_dtype(errors.dtype()));
  return (reduction == "mean" ? total / errors.sym_numel() : total).to(errors.dtype());
}

Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  if (is_autocasting()) return in_float32(l1_loss, input, target, reduction);
  return reduced_loss(abs(prediction_errors(input, target)), reduction);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction, double delta,
                  const Tensor& weight) {
  if (is_autocasting()) return in_float32(huber_loss, input, target, reduction, delta, weight);
  check(delta > 0, "huber_loss: delta must be positive, got {}", delta);
  return in_full_precision("huber_loss", prediction_errors(input, target), [&](const Tensor& error) {
    const Tensor near = clamp(error, -delta, delta);
    return reduced_loss(weighted_losses(near * (error - 0.5 * near), weight), reduction);
  });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction, double beta) {
  check(beta >= 0, "smooth_l1_loss: beta must not be negative, got {}", beta);
  if (beta == 0) return l1_loss(input, target, reduction);
  const Tensor loss = huber_loss(input, target, reduction, beta);
  return beta == 1 ? loss : loss / beta;
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target, const Tensor& weight,
                            std::string_view reduction) {
  if (is_autocasting()) return in_float32(binary_cross_entropy, probabilities, target, weight, reduction);
  check_same_shape(probabilities, target, "binary_cross_entropy");
  check(target.dtype() == probabilities.dtype(), "binary_cross_entropy: found dtype {} but expected {}", target.dtype(),
        probabilities.dtype());
  return in_full_precision("binary_cross_entropy", probabilities, [&](const Tensor& p) {
    const Tensor y = target.to(p.dtype());
    require_all(logical_and(ge(minimum(p.detach(), y.detach()), 0), le(maximum(p.detach(), y.detach()), 1)),
                Requirement::probabilities);
    return reduced_loss(weighted_losses((y - 1) * bounded_log(1 - p, p) - y * bounded_log(p, {}), weight), reduction);
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const Tensor& weight,
                                        std::string_view reduction, const Tensor& positive_weight) {
  if (is_autocasting())
    return in_float32(binary_cross_entropy_with_logits, logits, target, weight, reduction, positive_weight);
  check_same_shape(logits, target, "binary_cross_entropy_with_logits");
  check(target.is_floating_point(), "binary_cross_entropy_with_logits: the target must be floating, got {}",
        target.dtype());
  const Tensor promoted = logits.to(promote_types(logits.dtype(), target.dtype()));
  const Tensor loss = in_full_precision("binary_cross_entropy_with_logits", promoted, [&](const Tensor& x) {
    const Tensor y = target.to(x.dtype());
    Tensor log_p = logsigmoid(x);
    if (positive_weight.defined()) log_p = weighted_losses(log_p, 1 + (positive_weight - 1) * y);
    return reduced_loss(weighted_losses((1 - y) * x - log_p, weight), reduction);
  });
  return loss.to(target.dtype());
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, std::string_view reduction, bool log_target) {
  if (is_autocasting()) return in_float32(kl_div, log_probabilities, target, reduction, log_target);
  check(log_probabilities.is_floating_point() && target.is_floating_point(),
        "kl_div: the inputs must be floating, got {} and {}", log_probabilities.dtype(), target.dtype());
  const Tensor losses = log_target ? exp(target) * (target - log_probabilities)
                                   : target * (log(where(eq(target, 0), 1, target)) - log_probabilities);
  if (reduction != "batchmean") return reduced_loss(losses, reduction);
  return log_probabilities.dim() > 0 ? losses.sum() / log_probabilities.shape(0) : losses.sum();
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full, double eps,
                        std::string_view reduction) {
  if (is_autocasting()) return in_float32(poisson_nll_loss, input, target, log_input, full, eps, reduction);
  Tensor losses = log_input ? exp(input) - target * input : input - target * log(input + eps);
  if (full) {
    const Tensor small = le(target, 1), n = where(small, 1, target);
    losses = losses + where(small, 0, n * log(n) - n + 0.5 * log(2 * std::numbers::pi * n));
  }
  return reduced_loss(losses, reduction);
}

Tensor gaussian_nll_loss(const Tensor& mean, const Tensor& target, const Operand& variance, bool full, double eps,
                         std::string_view reduction) {
  Tensor spread = number_in(*variance) ? ones_like(mean) * variance : *variance;
  if (mean.dim() > 0 && spread.shape() == mean.shape().first(mean.dim() - 1)) spread = spread.unsqueeze(-1);
  check<ValueError>(spread.dim() == mean.dim() && broadcasts_to(spread.shape(), mean.shape()),
                    "gaussian_nll_loss: var of shape {} does not fit the input {}", variance->shape(), mean.shape());
  require_all(logical_not(lt(spread, 0)), Requirement::variances);
  spread = where(lt(spread, eps), spread - spread.detach() + eps, spread);
  const Tensor losses = 0.5 * (log(spread) + square(prediction_errors(mean, target)) / spread);
  return reduced_loss(full ? losses + 0.5 * std::log(2 * std::numbers::pi) : losses, reduction);
}

}  // namespace pullback
