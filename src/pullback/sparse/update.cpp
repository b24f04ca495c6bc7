#include "pullback/sparse/update.h"

#include <cmath>

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/optim/adagrad.h"
#include "pullback/ops/optim/adam.h"
#include "pullback/ops/optim/update_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/sparse/rows.h"

namespace pullback::sparse {
namespace {

using pullback::detail::composite;

/// Serves the dtypes and layouts that `update_rows` does not. Gathers the entries of `tables` that `grad` holds, lets
/// `rule` change them in place, and writes them back.
void update_entries(const Tensor& grad, TensorList tables, FunctionRef<void(const Tensor&, TensorList)> rule) {
  const NoGrad no_grad;
  // The rules are not linear, so repeated coordinates must be summed first.
  const Entries merged = detail::coalesced(detail::picked_entries(grad), grad.shape());
  const auto coordinates = unbind(merged.indices);
  Tensors parts;
  for (const Tensor& table : tables) parts.push_back(index(table, coordinates));
  rule(merged.values, parts);
  for (size_t i = 0; i < tables.size(); ++i) index_put_(tables[i], coordinates, parts[i]);
}

const Op sparse_update_composites[] = {
    composite("_adagrad_update",
              "Tensor weight, Tensor grad, Tensor step, Tensor sum, float lr, float lr_decay, float eps, "
              "float weight_decay, bool maximize",
              [](const Tensor& weight, const Tensor& grad, const Tensor& step, const Tensor& sum, double lr,
                 double lr_decay, double eps, double decay, bool maximize) {
                sparse::adagrad_update(weight, grad, step, sum, {lr, lr_decay, eps, decay, maximize});
                return Tensors();
              }),
    composite("_sparse_adam_update",
              "Tensor weight, Tensor grad, int step, Tensor mean, Tensor square_mean, float lr, float beta1, "
              "float beta2, float eps, bool maximize",
              [](const Tensor& weight, const Tensor& grad, int64_t step, const Tensor& mean, const Tensor& square_mean,
                 double lr, double beta1, double beta2, double eps, bool maximize) {
                adam_update(weight, grad, step, mean, square_mean, {lr, beta1, beta2, eps, maximize});
                return Tensors();
              }),
};

}  // namespace

void adagrad_update(const Tensor& weight, const Tensor& grad, const Tensor& step, const Tensor& sum,
                    const AdagradOptions& options) {
  if (grad.layout() == Layout::strided) return pullback::adagrad_update(weight, grad, step, sum, options);
  check(
      options.weight_decay == 0, "Adagrad: weight_decay must be 0 with sparse gradients, got {}", options.weight_decay);
  if (detail::can_update_rows(grad, {weight, sum})) {
    const NoGrad no_grad;
    detail::update_rows(
        grad, {weight, sum}, 1 / (1 + step.to(DType::float64) * options.lr_decay),
        {.rule = kernels::RowRule::adagrad, .rate = options.lr, .eps = options.eps, .maximize = options.maximize});
    step += 1;
    return;
  }
  update_entries(grad, {weight, sum}, [&](const Tensor& values, TensorList parts) {
    pullback::adagrad_update(parts[0], values, step, parts[1], options);
  });
}

void adam_update(const Tensor& weight, const Tensor& grad, int64_t step, const Tensor& mean, const Tensor& square_mean,
                 const SparseAdamOptions& options) {
  check(grad.layout() == Layout::sparse_coo, "SparseAdam does not support dense gradients; use Adam for them");
  const double rate = options.lr * std::sqrt(1 - std::pow(options.beta2, step)) / (1 - std::pow(options.beta1, step));
  if (const Tensors tables{weight, square_mean, mean}; detail::can_update_rows(grad, tables)) {
    return detail::update_rows(
        grad, tables, *Operand(rate),
        {kernels::RowRule::adam, 1, options.beta1, options.beta2, options.eps, options.maximize});
  }
  update_entries(grad, {weight, mean, square_mean}, [&](const Tensor& values, TensorList parts) {
    pullback::detail::update_widely(
        parts[0], values, parts.from(1), [&](const Tensor& weights, const Tensor& g, TensorList moments) {
          const Tensor &means = moments[0], &square_means = moments[1];
          means.copy_(lerp(means, options.maximize ? -g : g, 1 - options.beta1));
          square_means.copy_(lerp(square_means, square(g), 1 - options.beta2));
          weights.add_(means / (sqrt(square_means) + options.eps), -rate);
        });
  });
}

}  // namespace pullback::sparse
