#include "pullback/transforms/derivatives.h"

#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/forward_mode/tangent.h"
#include "pullback/autograd/history.h"
#include "pullback/ops/creation/full.h"
#include "pullback/transforms/derivative_level.h"

namespace pullback::func {
namespace {

using DerivativeScope = detail::LevelScope<detail::DerivativeLevel>;

Tensors wrap_primals(const DerivativeScope& level, TensorList primals) {
  Tensors wrapped;
  for (const Tensor& primal : primals) {
    check(primal.is_inexact(),
          "only tensors of floating point or complex dtype can be differentiated, but input {} is {}", wrapped.size(),
          primal.dtype());
    wrapped.push_back(level->wrap(pullback::detail::admit(primal)));
  }
  return wrapped;
}

/// Calls `visit` with each value that belongs to the level, or an undefined tensor for a constant, and unwraps them
/// all.
Outputs lower_outputs(const DerivativeScope& level, Outputs outputs, FunctionRef<void(const Tensor&)> visit) {
  for (Tensors* list : {&outputs.values, &outputs.aux}) {
    for (Tensor& tensor : *list) {
      tensor = pullback::detail::admit(tensor);
      if (list == &outputs.values) visit(detail::lifted_by(*level, tensor) != nullptr ? tensor : Tensor());
      tensor = level->lower(tensor);
    }
  }
  return outputs;
}

}  // namespace

Vjp::Vjp(Differentiated function, TensorList primals) : primals_(primals.begin(), primals.end()) {
  const DerivativeScope level;
  const GradMode recording(true);
  const Tensors inputs = wrap_primals(level, primals);
  for (const Tensor& input : inputs)
    input_edges_.push_back(autograd::gradient_edge(autograd::detail::make_leaf(input)));
  outputs = lower_outputs(level, function(inputs), [&](const Tensor& output) {
    output_edges_.push_back(output.defined() ? autograd::gradient_edge(output) : autograd::Edge());
  });
}

// The level has finished, so its saved tensors are unwrapped as they are used, and only outer levels record this pass.
Tensors Vjp::operator()(TensorList cotangents, bool retain_graph) const {
  check(cotangents.size() == output_edges_.size(), "vjp: got {} cotangents for {} outputs", cotangents.size(),
        output_edges_.size());
  std::vector<autograd::Edge> roots;
  Tensors seeds;
  for (size_t i = 0; i < cotangents.size(); ++i) {
    if (!output_edges_[i].node) continue;
    roots.push_back(output_edges_[i]);
    seeds.push_back(cotangents[i]);
  }
  Tensors grads = autograd::grad_between(roots, input_edges_, seeds, {retain_graph, is_grad_enabled()});
  for (size_t i = 0; i < grads.size(); ++i)
    grads[i] = grads[i].defined() ? detail::unwrap_if_dead(grads[i]) : zeros_like(primals_[i]);
  return grads;
}

Derivatives grad_and_value(Differentiated function, TensorList primals) {
  Vjp pullback(function, primals);
  const Tensors& values = pullback.outputs.values;
  check(values.size() == 1,
        "grad: the function must return one scalar tensor, not {} tensors; for more, use vjp or jacrev", values.size());
  check(values[0].dim() == 0,
        "grad: the function must return one scalar tensor, not one of shape {}; for more, use vjp or jacrev",
        values[0].shape());
  Tensors grads = pullback(Tensor(), false);
  return {std::move(pullback.outputs), std::move(grads)};
}

Derivatives jvp(Differentiated function, TensorList primals, TensorList tangents, bool strict) {
  check(primals.size() == tangents.size(), "jvp: got {} tangents for {} primals", tangents.size(), primals.size());
  Derivatives result;
  {
    const DerivativeScope level;
    const Tensors inputs = wrap_primals(level, primals);
    for (size_t i = 0; i < inputs.size(); ++i) {
      check(tangents[i].shape() == inputs[i].shape(), "jvp: primal {} has size {}, but its tangent {}", i,
            inputs[i].shape(), tangents[i].shape());
      autograd::detail::set_tangent(inputs[i], tangents[i], *level, false);
    }
    result.outputs = lower_outputs(level, function(inputs), [&](const Tensor& output) {
      result.derivatives.push_back(output.defined() ? autograd::detail::tangent_of(output, *level) : Tensor());
    });
  }
  for (size_t i = 0; i < result.derivatives.size(); ++i) {
    Tensor& derived = result.derivatives[i];
    check(!strict || derived.defined(), "jvp: output {} is independent of the inputs, which strict=True forbids", i);
    if (!derived.defined()) derived = zeros_like(result.outputs.values[i]);
    // The rules may pass a tangent through unchanged. Such a result is cloned, because the caller may write to it.
    const auto shares = [&](const Tensor& other) { return other.impl()->storage == derived.impl()->storage; };
    if (std::ranges::any_of(tangents, shares) || std::ranges::any_of(TensorList(result.derivatives).first(i), shares))
      derived = derived.clone();
  }
  return result;
}

}  // namespace pullback::func
