#include "pullback/ops/nn/norm/normalize.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/reduce/norm.h"

namespace pullback {
namespace {

using namespace detail;

const Op normalize_composites[] = {
    composite<normalize>("normalize", "Tensor input, float p, int[]? dim, float eps").layer(),
    composite<weight_norm>("_weight_norm", "Tensor v, Tensor g, int dim=0"),
    composite<norm_except_dim>("norm_except_dim", "Tensor v, float pow=2, int dim=0"),
};

}  // namespace

Tensor normalize(const Tensor& input, double order, IntList axes, double eps) {
  return input / clamp_min(vector_norm(input, order, axes, true), eps);
}

Tensor norm_except_dim(const Tensor& input, double order, int64_t axis) {
  if (axis == -1) return vector_norm(input, order);
  Ints others;
  for (int64_t other = 0; other < input.dim(); ++other) {
    if (other != wrap_axis(axis, input.dim())) others.push_back(other);
  }
  return others.empty() ? abs(input) : vector_norm(input, order, others, true);
}

Tensor weight_norm(const Tensor& direction, const Tensor& magnitude, int64_t axis) {
  return direction * (magnitude / norm_except_dim(direction, 2, axis));
}

}  // namespace pullback
