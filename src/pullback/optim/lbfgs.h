// Limited-memory BFGS: a quasi-Newton method over all parameters as one vector.
#pragma once

#include <optional>
#include <vector>

#include "pullback/base/function_ref.h"
#include "pullback/core/tensor.h"

namespace pullback::optim {

struct LbfgsOptions {
  double lr = 1;
  int64_t max_iterations = 20;             ///< In one `step`.
  std::optional<int64_t> max_evaluations;  ///< In one `step`. By default, a quarter more than the iterations.
  double gradient_tolerance = 1e-7;
  double change_tolerance = 1e-9;
  int64_t history_size = 100;
  bool line_search = false;  ///< Whether to search for a step that meets the strong Wolfe conditions.
};

/// What one step leaves for the next. Its vectors span all the parameters.
struct LbfgsState {
  int64_t evaluations = 0;
  int64_t iterations = 0;
  Tensor direction;  ///< Undefined before the first iteration.
  double step_length = 0;
  Tensor last_gradient;
  double last_loss = 0;
  double hessian_scale = 1;
  // The history, from the oldest iteration on.
  std::vector<Tensor> gradient_changes;
  std::vector<Tensor> steps;
  std::vector<double> inverse_curvatures;
};

/// Iterates from the point where the loss is `loss` and the parameters hold its gradients. `evaluate` must replace
/// those gradients with the ones at the parameters' present values, and return the loss there.
void lbfgs_update(TensorList parameters, double loss, FunctionRef<double()> evaluate, LbfgsState& state,
                  const LbfgsOptions& options);

/// Unlike the other optimizers, it computes the loss itself, many times in a step.
class Lbfgs {
 public:
  explicit Lbfgs(TensorList parameters, const LbfgsOptions& options = {});

  /// `closure` drops the gradients, computes the loss, calls `backward` and returns the loss. The result is the loss
  /// from before the step.
  Tensor step(FunctionRef<Tensor()> closure);
  void zero_grad() const;

  LbfgsOptions options;
  LbfgsState state;

 private:
  std::vector<Tensor> parameters_;
};

}  // namespace pullback::optim
