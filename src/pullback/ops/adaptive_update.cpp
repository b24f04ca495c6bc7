#include "pullback/ops/adaptive_update.h"

#include <cmath>

#include "pullback/core/op_builder.h"
#include "pullback/ops/ops.h"
#include "pullback/ops/wide_update.h"

namespace pullback {
namespace {

using namespace detail;

/// The gradient to descend along. A decay that is `decoupled` shrinks the weight instead of joining it.
Tensor descent_gradient(std::string_view name, const Tensor& weight, const Tensor& grad, TensorList state, size_t slots,
                        const AdamOptions& options) {
  check(grad.layout() == Layout::strided, "{} does not support sparse gradients; use SparseAdam, Adagrad or SGD", name);
  check(state.size() >= slots, "{} needs {} tensors of state for a weight, got {}", name, slots, state.size());
  Tensor signed_grad = options.maximize ? -grad : grad;
  if (options.weight_decay == 0) return signed_grad;
  if (!options.decoupled) return add(signed_grad, weight, options.weight_decay);
  weight *= 1 - options.lr * options.weight_decay;
  return signed_grad;
}

/// Updates a running average in place.
const Tensor& moved_towards(const Tensor& average, const Tensor& value, double keep) {
  return average.mul_(keep).add_(value, 1 - keep);
}

/// It stays a tensor, so that a compiled step does not depend on it.
Tensor next_step(const Tensor& count) { return count.add_(1).to(DType::float64); }

/// In bfloat16, as the method's authors and PyTorch have it: the iteration only brings the singular values near 1.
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

#define PULLBACK_ONE_WEIGHT "Tensor weight, Tensor grad, Tensor[] state, float lr, "
#define PULLBACK_LIKE_ADAM \
  PULLBACK_ONE_WEIGHT "float beta1, float beta2, float eps, float weight_decay, bool decoupled, bool maximize"

/// Offers a rule as a function of the fields of its options.
template <auto rule, class... Fields>
Tensors with_flat_options(const Tensor& weight, const Tensor& grad, TensorList state, Fields... fields) {
  rule(weight, grad, state, {fields...});
  return {};
}

const Op adaptive_update_composites[] = {
    composite<with_flat_options<rmsprop_update, double, double, double, double, double, bool, bool>>(
        "_rmsprop_update",
        PULLBACK_ONE_WEIGHT "float alpha, float eps, float weight_decay, float momentum, bool centered, bool maximize"),
    composite<with_flat_options<adadelta_update, double, double, double, double, bool>>(
        "_adadelta_update", PULLBACK_ONE_WEIGHT "float rho, float eps, float weight_decay, bool maximize"),
    composite<with_flat_options<adamax_update, double, double, double, double, double, bool, bool>>(
        "_adamax_update", PULLBACK_LIKE_ADAM),
    composite<with_flat_options<radam_update, double, double, double, double, double, bool, bool>>(
        "_radam_update", PULLBACK_LIKE_ADAM),
    composite("_nadam_update", PULLBACK_LIKE_ADAM ", float momentum_decay",
              [](const Tensor& weight, const Tensor& grad, TensorList state, double lr, double beta1, double beta2,
                 double eps, double decay, bool decoupled, bool maximize, double momentum_decay) {
                nadam_update(weight, grad, state, {lr, beta1, beta2, eps, decay, decoupled, maximize}, momentum_decay);
                return Tensors();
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

void rmsprop_update(const Tensor& weight, const Tensor& grad, TensorList state, const RmspropOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const size_t slots = 2 + (options.momentum > 0 ? 1 : 0) + (options.centered ? 1 : 0);
    const Tensor g = descent_gradient(
        "RMSprop", w, given, wide, slots,
        {.weight_decay = options.weight_decay, .decoupled = false, .maximize = options.maximize});
    wide[0] += 1;
    Tensor spread = moved_towards(wide[1], square(g), options.alpha);
    if (options.centered) spread = spread - square(moved_towards(wide.back(), g, options.alpha));
    const Tensor step = g / (sqrt(spread) + options.eps);
    w.add_(options.momentum > 0 ? wide[2].mul_(options.momentum).add_(step) : step, -options.lr);
  });
}

void adadelta_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdadeltaOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient(
        "Adadelta", w, given, wide, 3,
        {.weight_decay = options.weight_decay, .decoupled = false, .maximize = options.maximize});
    wide[0] += 1;
    const Tensor step =
        g * sqrt((wide[2] + options.eps) / (moved_towards(wide[1], square(g), options.rho) + options.eps));
    moved_towards(wide[2], square(step), options.rho);
    w.add_(step, -options.lr);
  });
}

void adamax_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient("Adamax", w, given, wide, 3, options);
    wide[2].copy_(maximum(wide[2] * options.beta2, abs(g) + options.eps));
    w -= moved_towards(wide[1], g, options.beta1) / wide[2] *
         (options.lr / (1 - pow(options.beta1, next_step(wide[0]))));
  });
}

void radam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient("RAdam", w, given, wide, 3, options), t = next_step(wide[0]);
    const Tensor decayed = pow(options.beta2, t);
    // `length` is that of the plain average which the mean square resembles. Below 5, its variance is not tractable.
    const double limit = 2 / (1 - options.beta2) - 1;
    const Tensor length = limit - 2 * t * decayed / (1 - decayed);
    const Tensor rectifier =
        sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length) * (1 - decayed));
    const Tensor scale =
        where(gt(length, 5), rectifier / (sqrt(moved_towards(wide[2], square(g), options.beta2)) + options.eps), 1);
    w -= moved_towards(wide[1], g, options.beta1) * scale * (options.lr / (1 - pow(options.beta1, t)));
  });
}

void nadam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options,
                  double momentum_decay) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient("NAdam", w, given, wide, 4, options), t = next_step(wide[0]);
    const auto momentum_at = [&](const Tensor& step) {
      return options.beta1 * (1 - 0.5 * pow(0.96, step * momentum_decay));
    };
    const Tensor now = momentum_at(t), ahead = momentum_at(t + 1), product = wide[1].mul_(now).to(DType::float64);
    const Tensor mean =
        moved_towards(wide[2], g, options.beta1) * (ahead / (1 - product * ahead)) + g * ((1 - now) / (1 - product));
    const Tensor spread = moved_towards(wide[3], square(g), options.beta2) / (1 - pow(options.beta2, t));
    w.add_(mean / (sqrt(spread) + options.eps), -options.lr);
  });
}

void muon_update(const Tensor& weight, const Tensor& grad, TensorList state, const MuonOptions& options) {
  const NoGrad no_grad;
  check<ValueError>(weight.dim() == 2, "Muon only supports 2D parameters, got shape {}", weight.shape());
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
