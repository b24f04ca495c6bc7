#include "pullback/optim/lbfgs.h"

#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/optim/line_search.h"
#include "pullback/sparse/coo.h"

namespace pullback::optim {
namespace {

using detail::LinePoint;

Tensor real_parts(const Tensor& tensor) { return tensor.is_complex() ? view_as_real(tensor) : tensor; }

double inner_product(const Tensor& a, const Tensor& b) {
  const Autocast off(std::nullopt);
  return a.dot(b).item<double>();
}

double largest_magnitude(const Tensor& vector) { return vector.abs().max().item<double>(); }

Tensor flat_gradient(TensorList parameters) {
  Tensors pieces;
  for (const Tensor& parameter : parameters) {
    const Tensor grad = parameter.grad();
    pieces.push_back(real_parts(grad.defined() ? sparse::to_dense(grad) : zeros_like(parameter)).flatten());
  }
  return cat(pieces);
}

/// Adds the last iteration to the history, unless the loss did not curve upwards along it.
void remember_iteration(LbfgsState& state, const Tensor& gradient, int64_t history_size) {
  const Tensor change = gradient - state.last_gradient, step = state.direction * state.step_length;
  const double curvature = inner_product(change, step);
  if (!(curvature > 1e-10)) return;
  const auto append = [&](auto& entries, const auto& entry) {
    entries.push_back(entry);
    entries.erase(entries.begin(), entries.end() - std::clamp<int64_t>(history_size, 0, std::ssize(entries)));
  };
  append(state.gradient_changes, change);
  append(state.steps, step);
  append(state.inverse_curvatures, 1 / curvature);
  state.hessian_scale = curvature / inner_product(change, change);
}

/// Applies the inverse Hessian that the history implies to the negated gradient: the two-loop recursion.
Tensor descent_direction(const LbfgsState& state, const Tensor& gradient) {
  Tensor direction = -gradient;
  std::vector<double> shares(state.steps.size());
  for (size_t i = shares.size(); i-- > 0;) {
    shares[i] = inner_product(state.steps[i], direction) * state.inverse_curvatures[i];
    direction.add_(state.gradient_changes[i], -shares[i]);
  }
  direction.mul_(state.hessian_scale);
  for (size_t i = 0; i < shares.size(); ++i) {
    direction.add_(
        state.steps[i], shares[i] - inner_product(state.gradient_changes[i], direction) * state.inverse_curvatures[i]);
  }
  return direction;
}

/// Sets the parameters to their `origins` plus `step` times their parts of `direction`.
void move_along(TensorList parameters, TensorList origins, const Tensor& direction, double step) {
  int64_t offset = 0;
  for (size_t i = 0; i < parameters.size(); offset += origins[i++].numel()) {
    const Tensor part = direction.narrow(0, offset, origins[i].numel()).view(origins[i].shape());
    real_parts(parameters[i]).copy_(add(origins[i], part, step));
  }
}

}  // namespace

void lbfgs_update(TensorList parameters, double loss, FunctionRef<double()> evaluate, LbfgsState& state,
                  const LbfgsOptions& options) {
  check<ValueError>(
      state.steps.size() == state.gradient_changes.size() && state.steps.size() == state.inverse_curvatures.size(),
      "LBFGS: the lists of the history have different lengths");
  const NoGrad no_grad;
  const int64_t last_evaluation =
      state.evaluations++ + options.max_evaluations.value_or(options.max_iterations * 5 / 4);
  const double tolerance = options.change_tolerance;
  Tensors origins;
  const auto point_at = [&](double step) -> LinePoint {
    move_along(parameters, origins, state.direction, step);
    const double value = [&] {
      const GradMode recording(true);
      return evaluate();
    }();
    ++state.evaluations;
    const Tensor found = flat_gradient(parameters);
    return {step, value, inner_product(found, state.direction), found};
  };

  Tensor gradient = flat_gradient(parameters);
  for (int64_t remaining = options.max_iterations - 1; remaining >= 0; --remaining) {
    if (largest_magnitude(gradient) <= options.gradient_tolerance) return;
    if (state.direction.defined()) remember_iteration(state, gradient, options.history_size);
    state.direction = descent_direction(state, gradient);
    state.step_length =
        options.lr * (++state.iterations == 1 ? std::min(1.0, 1 / gradient.abs().sum().item<double>()) : 1);
    state.last_gradient = gradient;
    state.last_loss = loss;
    const LinePoint start{0, loss, inner_product(gradient, state.direction), gradient};
    const double reach = largest_magnitude(state.direction);
    if (start.slope > -tolerance || reach == 0) return;

    origins.clear();
    for (const Tensor& parameter : parameters) origins.push_back(real_parts(parameter).clone());
    if (!options.line_search && remaining == 0)
      return move_along(parameters, origins, state.direction, state.step_length);
    const LinePoint point =
        options.line_search ? detail::strong_wolfe(point_at, start, state.step_length, tolerance / reach)
                            : point_at(state.step_length);
    state.step_length = point.step;
    if (options.line_search) move_along(parameters, origins, state.direction, point.step);
    if (state.evaluations >= last_evaluation || std::min(reach * point.step, std::abs(point.loss - loss)) <= tolerance)
      return;
    loss = point.loss;
    gradient = point.gradient;
  }
}

Lbfgs::Lbfgs(TensorList parameters, const LbfgsOptions& options)
    : options(options), parameters_(parameters.begin(), parameters.end()) {
  check<ValueError>(!parameters.empty() && std::ranges::all_of(parameters, &Tensor::is_leaf),
                    "Lbfgs: expected at least one parameter, and only leaf tensors");
  check<ValueError>(options.lr >= 0, "Lbfgs: lr is {}, but must not be negative", options.lr);
}

Tensor Lbfgs::step(FunctionRef<Tensor()> closure) {
  const GradMode recording(true);
  Tensor first = closure();
  lbfgs_update(parameters_, first.item<double>(), [&] { return closure().item<double>(); }, state, options);
  return first;
}

void Lbfgs::zero_grad() const {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

}  // namespace pullback::optim
