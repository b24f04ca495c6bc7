#include "pullback/ops/linalg/covariance.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/diagonal.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"

namespace pullback {
namespace {

using namespace detail;

void check_observation_weights(const Tensor& weights, DTypeKind kind, SymInt count) {
  if (!weights.defined()) return;
  check(weights.dim() <= 1 && weights.sym_numel() == count && kind_of(weights.dtype()) == kind,
        "cov: expected {} integer fweights or floating aweights, got {} of shape {}", count, weights.dtype(),
        weights.shape());
  require_all(ge(weights, 0), "cov: weights cannot be negative");
}

const Op covariance_composites[] = {
    composite<cov>("cov", "Tensor input, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None"),
    composite<corrcoef>("corrcoef", "Tensor input"),
};

}  // namespace

Tensor cov(const Tensor& input, int64_t correction, const Tensor& frequencies, const Tensor& importances) {
  check(input.dim() <= 2, "cov: expected at most 2 dimensions, got shape {}", input.shape());
  const Tensor x = as_floating(input.dim() < 2 ? input.reshape({1, input.sym_numel()}) : input);
  check_observation_weights(frequencies, DTypeKind::integer, x.shape(1));
  check_observation_weights(importances, DTypeKind::floating, x.shape(1));
  const Tensor importance =
      importances.defined() ? importances.flatten() : ones(x.shape(1), {real_dtype(x.dtype()), x.device()});
  const Tensor weights = frequencies.defined() ? frequencies * importance : importance;
  const Tensor total = sum(weights, {}, false, DType::float64).to(weights.dtype());
  const Tensor centred = x - (x * weights).sum(1, true) / total;
  const Tensor freedom = total - correction * ((weights * importance).sum() / where(eq(total, 0), 1, total));
  const Tensor products = mm(centred * weights, adjoint(centred));
  return squeeze(products / where(gt(freedom, 0), freedom, 0));
}

Tensor corrcoef(const Tensor& input) {
  const Tensor covariances = cov(input, 1, {}, {});
  if (covariances.dim() == 0) return covariances / covariances;
  const Tensor deviations = sqrt(real(diagonal(covariances)));
  const Tensor correlations = covariances / deviations.unsqueeze(1) / deviations;
  return input.is_complex() ? as_complex(clamp(view_as_real(correlations), -1, 1)) : clamp(correlations, -1, 1);
}

}  // namespace pullback
