#include "pullback/nn/norms.h"

#include "pullback/ops/creation/full.h"
#include "pullback/ops/nn/norm/batch_norm.h"
#include "pullback/ops/nn/norm/group_norm.h"
#include "pullback/ops/nn/norm/rms_norm.h"

namespace pullback::nn {

RmsNorm::RmsNorm(ShapeRef shape, const RmsNormOptions& options)
    : weight(ones(shape, options.tensors).requires_grad_()), eps(options.eps) {}

Tensor RmsNorm::operator()(const Tensor& input) const { return rms_norm(input, weight.shape(), weight, eps); }

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const NormOptions& options)
    : weight(ones({channels}, options.tensors).requires_grad_()),
      bias(zeros_like(weight).requires_grad_()),
      groups(groups),
      eps(options.eps) {
  check<ValueError>(
      groups > 0 && channels % groups == 0, "GroupNorm: cannot cut {} channels into {} groups", channels, groups);
}

Tensor GroupNorm::operator()(const Tensor& input) const { return group_norm(input, groups, weight, bias, eps); }

BatchNorm::BatchNorm(int64_t channels, const NormOptions& options)
    : weight(ones({channels}, options.tensors).requires_grad_()),
      bias(zeros_like(weight).requires_grad_()),
      running_mean(zeros_like(weight)),
      running_var(ones_like(weight)),
      batches(zeros({}, {DType::int64, weight.device()})),
      eps(options.eps) {}

Tensor BatchNorm::operator()(const Tensor& input) const {
  if (is_training()) batches.add_(1);
  return batch_norm(input, running_mean, running_var, weight, bias, is_training(), momentum, eps);
}

}  // namespace pullback::nn
