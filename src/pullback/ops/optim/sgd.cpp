#include "pullback/ops/optim/sgd.h"

#include <cmath>

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/optim/update_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/reduce/norm.h"

namespace pullback {
namespace {

using namespace detail;

/// The Newton-Schulz iteration. It runs in bfloat16, as in the authors' code and in PyTorch, because it only has to
/// bring the singular values near 1.
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& options) {
  const bool tall = matrix.shape(0) > matrix.shape(1);
  const auto [a, b, c] = options.coefficients;
  Tensor x = (tall ? matrix.t() : matrix).to(DType::bfloat16);
  x = x / clamp_min(vector_norm(x), options.eps);
  const auto scaled_sum = [](double beta, const Tensor& base, double alpha, const Tensor& left) {
    const Tensor wide = base.to(DType::float32);
    return addmm(wide, left.to(DType::float32), wide, beta, alpha).to(DType::bfloat16);
  };
  for (int64_t i = 0; i < options.iterations; ++i) {
    const Tensor gram = matmul(x, x.t());
    x = scaled_sum(a, x, 1, scaled_sum(b, gram, c, gram));
  }
  return tall ? x.t() : x;
}

const Op sgd_composites[] = {
    composite("_sgd_update",
              "Tensor weight, Tensor grad, Tensor? velocity, float lr, float momentum, float dampening, float "
              "weight_decay, bool nesterov, bool maximize",
              [](const Tensor& weight, const Tensor& grad, const Tensor& velocity, double lr, double momentum,
                 double dampening, double decay, bool nesterov, bool maximize) {
                return sgd_update(weight, grad, velocity, {lr, momentum, dampening, decay, nesterov, maximize});
              }),
    composite("_muon_update",
              PULLBACK_ONE_WEIGHT "float weight_decay, float momentum, bool nesterov, float a, float b, float c, float "
                                  "eps, int steps, bool match_adamw",
              [](const Tensor& weight, const Tensor& grad, TensorList state, double lr, double decay, double momentum,
                 bool nesterov, double a, double b, double c, double eps, int64_t steps, bool match_adamw) {
                muon_update(weight, grad, state, {lr, decay, momentum, nesterov, {a, b, c}, eps, steps, match_adamw});
                return Tensors();
              }),
};

}  // namespace

Tensor sgd_update(const Tensor& weight, const Tensor& grad, const Tensor& velocity, const SgdOptions& options) {
  const NoGrad no_grad;
  Tensor direction = options.maximize ? -grad : grad;
  if (options.weight_decay != 0) direction = add(direction, weight, options.weight_decay);
  Tensor moved;
  if (options.momentum != 0) {
    moved =
        velocity.defined() ? velocity.mul_(options.momentum).add_(direction, 1 - options.dampening) : direction.clone();
    direction = options.nesterov ? add(direction, moved, options.momentum) : moved;
  }
  weight.add_(direction, -options.lr);
  return moved;
}

void muon_update(const Tensor& weight, const Tensor& grad, TensorList state, const MuonOptions& options) {
  const NoGrad no_grad;
  check<ValueError>(weight.dim() == 2, "Muon only supports 2D parameters, got shape {}", weight.shape());
  check(!weight.is_complex(), "Muon does not support complex parameters");
  const Tensor g =
      descent_gradient("Muon", weight, grad, state, 1, {.lr = options.lr, .weight_decay = options.weight_decay});
  const Tensor& velocity = moved_towards(state[0], g, options.momentum);
  const auto rows = static_cast<double>(weight.size(0)), columns = static_cast<double>(weight.size(1));
  const double scale =
      options.match_adamw ? 0.2 * std::sqrt(std::max(rows, columns)) : std::sqrt(std::max(1.0, rows / columns));
  weight.add_(
      orthogonalized(options.nesterov ? lerp(g.to(velocity.dtype()), velocity, options.momentum) : velocity, options)
          .to(weight.dtype()),
      -options.lr * scale);
}

}  // namespace pullback
