#include "pullback/ops/nn/dropout/dropout.h"

#include <cmath>

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/creation/input_format.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/random/rand.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

/// 0 for what is dropped, and 1 / (1 - probability) for what is kept.
Tensor dropout_factors(const Tensor& input, double probability, bool by_channel) {
  check(!by_channel || input.dim() >= 2, "feature dropout needs at least 2 dimensions, got shape {}", input.shape());
  if (!by_channel) return bernoulli_mask(input, 1 - probability, nullptr).to(input.dtype()) * (1 / (1 - probability));
  Shape shape = input.shape().copy();
  std::fill(shape.begin() + 2, shape.end(), 1);
  return dropout(ones(shape, input.options()), probability);
}

bool drops_nothing(double probability, bool training) {
  check<ValueError>(
      probability >= 0 && probability <= 1, "dropout probability has to be between 0 and 1, but got {}", probability);
  return !training || probability == 0;
}

Tensor saturating_dropout(const Tensor& input, double p, bool training, bool by_channel) {
  if (drops_nothing(p, training)) return input;
  if (p == 1) return input * false;
  constexpr double kLimit = -1.7580993408473766;
  const Tensor dropped = in_full_precision("alpha_dropout", input, [&](const Tensor& x) {
    return (where(eq(dropout_factors(x, p, by_channel), 0), kLimit, x) - kLimit * p) /
           std::sqrt((1 - p) * (1 + p * kLimit * kLimit));
  });
  return in_format_of(input, dropped);
}

constexpr std::string_view kDropoutSignature = "Tensor input, float p, bool train";

const Op dropout_composites[] = {
    composite<dropout>("dropout", "Tensor input, float p=0.5, bool training=True").layer().in_place(),
    composite<feature_dropout>("feature_dropout", kDropoutSignature).layer().in_place(),
    composite<alpha_dropout>("alpha_dropout", kDropoutSignature).layer().in_place(),
    composite<feature_alpha_dropout>("feature_alpha_dropout", kDropoutSignature).layer().in_place(),
};

}  // namespace

Tensor dropout(const Tensor& input, double probability, bool training) {
  check<ValueError>(
      probability >= 0 && probability <= 1, "dropout probability has to be between 0 and 1, but got {}", probability);
  if (!training || probability == 0) return input;
  if (probability == 1) return input * false;
  check(input.is_inexact(), "dropout: the kept elements are scaled, which {} cannot hold; convert to a floating dtype",
        input.dtype());
  return input * bernoulli_mask(input, 1 - probability, nullptr) * (1 / (1 - probability));
}

Tensor feature_dropout(const Tensor& input, double probability, bool training) {
  return drops_nothing(probability, training) ? input : input * dropout_factors(input, probability, true);
}

Tensor alpha_dropout(const Tensor& input, double probability, bool training) {
  return saturating_dropout(input, probability, training, false);
}

Tensor feature_alpha_dropout(const Tensor& input, double probability, bool training) {
  return saturating_dropout(input, probability, training, true);
}

}  // namespace pullback
