// The primitives return each row's loss, its log-sum-exp and, if asked, its *slope*: the gradient of that loss with
// respect to the row's features. The backward pass then only scales the slopes.
#include "pullback/ops/nn/loss/linear_cross_entropy.h"

#include <cmath>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/head_loss.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/linalg/packed_argument.h"
#include "pullback/ops/nn/activation/softmax.h"
#include "pullback/ops/nn/loss/cross_entropy.h"
#include "pullback/ops/nn/loss/loss_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

constexpr std::string_view kName = "linear_cross_entropy";

Tensor capped(const Tensor& logits, double cap) { return cap > 0 ? tanh(logits / cap) * cap : logits; }

/// The gradient of each row's loss with respect to its logits before the cap.
Tensor logit_slopes(const Tensor& logits, const Tensor& targets, int64_t ignored, double cap) {
  const Tensor scores = capped(logits, cap), classes = targets.unsqueeze(-1);
  const Tensor errors = softmax(scores, -1) - eq(classes, positions_for(scores, scores.shape(-1))).to(scores.dtype());
  return where(eq(classes, ignored), 0, cap > 0 ? errors * (1 - square(scores / cap)) : errors);
}

/// The three results of a primitive, from ops that hold all the logits.
Tensors unfused_results(const Tensor& features, const Tensor& head, const Tensor& targets, int64_t ignored, double cap,
                        bool with_slopes) {
  const Autocast off(std::nullopt);
  const Tensor wide = head.to(features.dtype()), logits = linear(features, wide), scores = capped(logits, cap);
  return {cross_entropy(scores, targets, {.ignore_index = ignored, .reduction = "none"}),
          logsumexp(scores.detach().to(DType::float64), -1),
          with_slopes ? matmul(logit_slopes(logits, targets, ignored, cap), wide) : Tensor()};
}

void check_targets(const Tensor& features, const Tensor& targets) {
  check(targets.dtype() == DType::int64, "{}: the targets must be int64, got {}", kName, targets.dtype());
  check<ValueError>(
      features.dim() > 0 && targets.shape() == features.shape().first(features.dim() - 1),
      "{}: features of shape {} need one target for each row, got shape {}", kName, features.shape(), targets.shape());
}

TensorMetas result_metas(const Tensor& features, const Tensor& targets, const SymInt& width, bool with_slopes) {
  check_float_rows(kName, features, width);
  check_targets(features, targets);
  TensorMetas metas{{targets.shape().copy(), DType::float32}, {targets.shape().copy(), DType::float64}};
  metas.push_back({.shape = features.shape().copy(), .dtype = DType::float32, .omitted = !with_slopes});
  return metas;
}

bool are_classes(const Tensor& targets, int64_t ignored, int64_t classes) {
  return all_elements<int64_t>(
      targets, [=](int64_t target) { return target == ignored || (target >= 0 && target < classes); });
}

/// Calls `kernel(problem)` with contiguous features and checked targets.
template <class Kernel>
void run_on_head(const Tensor& features, const decltype(kernels::HeadLoss::head)& head, int64_t classes,
                 const Tensor& targets, int64_t ignored, double cap, const Kernel& kernel) {
  const Tensor rows = packed(features), labels = packed(targets);
  for (const int64_t target : std::span(labels.data<int64_t>(), labels.numel())) {
    check<IndexError>(target == ignored || (target >= 0 && target < classes),
                      "{}: target {} is out of bounds for {} classes", kName, target, classes);
  }
  kernel(kernels::HeadLoss{labels.numel(), rows.size(-1), classes, rows.data<float>(), head, labels.data<int64_t>(),
                           ignored, static_cast<float>(cap)});
}

auto writing_results(TensorList out) {
  return [out](const kernels::HeadLoss& problem) {
    kernels::head_loss(problem, out[0].data<float>(), out[1].data<double>(), data_or_null<float>(out[2]));
  };
}

decltype(kernels::HeadLoss::head) as_matrix(const Tensor& head) {
  const auto of = [&]<class T>(T) { return kernels::Matrix<const T>{head.data<T>(), head.stride(0), head.stride(1)}; };
  if (head.dtype() == DType::bfloat16) return of(BFloat16{});
  if (head.dtype() == DType::float16) return of(Float16{});
  return of(float{});
}

/// The gradient of each row's loss, as a column. That of an ignored row may be infinite, in a mean over no rows.
Tensor labelled_grad(const Tensor& grad, const Tensor& targets, int64_t ignored) {
  return where(eq(targets, ignored), 0, grad).unsqueeze(-1);
}

/// `head()` gives the head as a matrix. The kernel's slopes have no history, so a backward pass that is itself recorded
/// computes them again.
template <class Head>
Tensor features_grad(const Derivation& c, const Head& head) {
  const Tensor& targets = c.input(1);
  const auto ignored = c.arg<int64_t>(2);
  const Tensor slopes =
      c.arg<bool>(4) && !is_grad_enabled()
          ? c.result(2)
          : unfused_results(c.input(0), head(), targets, ignored, c.arg<double>(3), true)[2];
  return labelled_grad(c.grad(), targets, ignored) * slopes;
}

const Op packed_head_loss_op =
    primitive("_packed_head_loss",
              "Tensor features, Tensor target, int ignore_index, float soft_cap, bool with_slopes, Tensor bytes, "
              "int format, int outputs, int inputs")
        .shape([](const Tensor& features, const Tensor& targets, int64_t, double, bool with_slopes, const Tensor& bytes,
                  int64_t format, int64_t outputs, int64_t inputs) {
          checked_weight(kName, bytes, format, outputs, inputs);
          return result_metas(features, targets, inputs, with_slopes);
        })
        .kernel([](TensorList out, const Tensor& features, const Tensor& targets, int64_t ignored, double cap, bool,
                   const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs) {
          run_on_head(features, PackedArgument(bytes, format, outputs, inputs).matrix(), outputs, targets, ignored, cap,
                      writing_results(out));
        })
        .decomposition([](const Tensor& features, const Tensor& targets, int64_t ignored, double cap, bool with_slopes,
                          const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs) {
          const Tensor head = unpack_weight(checked_weight(kName, bytes, format, outputs, inputs));
          return unfused_results(features, head, targets, ignored, cap, with_slopes);
        })
        .checks_values(1, [](const Tensor&, const Tensor& targets, int64_t ignored, double, bool, const Tensor&,
                             int64_t, int64_t outputs) { return are_classes(targets, ignored, outputs); })
        .differentiable_results(1)
        .pullback(0, reads(0, 1, 5, result(2)), [](const Derivation& c) {
          return features_grad(c, [&] {
            return unpack_weight(
                checked_weight(kName, c.input(5), c.arg<int64_t>(6), c.arg<int64_t>(7), c.arg<int64_t>(8)));
          });
        });

const Op head_gradient_op =
    primitive(
        "_head_gradient",
        "Tensor features, Tensor target, int ignore_index, float soft_cap, Tensor head, Tensor grad, Tensor log_sums")
        .shape([](const Tensor&, const Tensor&, int64_t, double, const Tensor& head) {
          return TensorMeta{head.shape().copy(), DType::float32};
        })
        .kernel([](const Tensor& out, const Tensor& features, const Tensor& targets, int64_t ignored, double cap,
                   const Tensor& head, const Tensor& grad, const Tensor& log_sums) {
          run_on_head(
              features, as_matrix(head), head.size(0), targets, ignored, cap, [&](const kernels::HeadLoss& problem) {
                kernels::head_gradient(
                    problem, packed(grad).data<float>(), packed(log_sums).data<double>(), out.data<float>());
              });
        })
        .decomposition([](const Tensor& features, const Tensor& targets, int64_t ignored, double cap,
                          const Tensor& head, const Tensor& grad) {
          const Tensor slopes = logit_slopes(linear(features, head), targets, ignored, cap);
          return matmul((labelled_grad(grad, targets, ignored) * slopes).t(), features);
        });

const Op head_loss_op =
    primitive(
        "_head_loss", "Tensor features, Tensor target, int ignore_index, float soft_cap, bool with_slopes, Tensor head")
        .when([](const Tensor& features) { return features.dtype() == DType::float32; })
        .shape([](const Tensor& features, const Tensor& targets, int64_t, double, bool with_slopes,
                  const Tensor& head) { return result_metas(features, targets, head.shape(1), with_slopes); })
        .kernel([](TensorList out, const Tensor& features, const Tensor& targets, int64_t ignored, double cap, bool,
                   const Tensor& head) {
          run_on_head(features, as_matrix(head), head.size(0), targets, ignored, cap, writing_results(out));
        })
        .decomposition(
            [](const Tensor& features, const Tensor& targets, int64_t ignored, double cap, bool with_slopes,
               const Tensor& head) { return unfused_results(features, head, targets, ignored, cap, with_slopes); })
        .checks_values(1, [](const Tensor&, const Tensor& targets, int64_t ignored, double, bool,
                             const Tensor& head) { return are_classes(targets, ignored, head.size(0)); })
        .differentiable_results(1)
        .pullback(0, reads(0, 1, 5, result(2)),
                  [](const Derivation& c) { return features_grad(c, [&] { return c.input(5); }); })
        .pullback(5, reads(0, 1, 5, result(1)), [](const Derivation& c) {
          return head_gradient_op(
              c.input(0), c.input(1), c.arg<int64_t>(2), c.arg<double>(3), c.input(5), c.grad(), c.result(1));
        });

/// Calls a primitive on the features as a matrix, and reduces the losses.
template <class... Head>
Tensor reduced_head_loss(const Op& op, const Tensor& features, const Tensor& targets, const HeadLossOptions& options,
                         const Head&... head) {
  check_targets(features, targets);
  check<ValueError>(options.soft_cap >= 0 && std::isfinite(options.soft_cap),
                    "{}: soft_cap must be positive, or 0 for none, got {}", kName, options.soft_cap);
  const Tensor rows = features.dim() == 1 ? features.unsqueeze(0) : features.flatten(0, -2);
  const bool with_slopes = is_grad_enabled() && features.requires_grad();
  const Tensor losses = op(rows, targets.flatten(), options.ignore_index, options.soft_cap, with_slopes, head...);
  if (options.reduction == "mean") return losses.sum() / ne(targets, options.ignore_index).sum();
  return reduced_loss(losses.view(targets.shape()), options.reduction);
}

}  // namespace

Tensor linear_cross_entropy(const Tensor& features, const PackedWeight& head, const Tensor& targets,
                            const HeadLossOptions& options) {
  check_weight(kName, head);
  check_floating(kName, features.dtype());
  return reduced_head_loss(packed_head_loss_op, features.to(compute_dtype(features.dtype())), targets, options,
                           head.bytes, weight_format(head), head.outputs, head.inputs);
}

Tensor linear_cross_entropy(const Tensor& features, const Tensor& head, const Tensor& targets,
                            const HeadLossOptions& options) {
  check(head.dim() == 2, "{}: the head must be a matrix, got shape {}", kName, head.shape());
  check_floating(kName, features.dtype());
  check_floating(kName, head.dtype());
  const DType dtype = compute_dtype(promote_types(features.dtype(), head.dtype()));
  const bool stays_half = dtype == DType::float32 && !head.requires_grad();
  return reduced_head_loss(head_loss_op, features.to(dtype), targets, options, stays_half ? head : head.to(dtype));
}

const Op& detail::head_loss_primitive() { return head_loss_op; }

}  // namespace pullback
