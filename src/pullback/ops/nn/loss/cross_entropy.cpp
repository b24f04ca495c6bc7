#include "pullback/ops/nn/loss/cross_entropy.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/softmax.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/activation/softmax.h"
#include "pullback/ops/nn/loss/loss_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

// In this file's helpers and primitives the classes lie along the last axis, and the targets have the other axes.

/// The targets, with 0 for those that are ignored. A bad one is an IndexError, as it is in the fused kernel.
Tensor valid_classes(const Tensor& scores, const Tensor& targets, int64_t ignored) {
  const Tensor classes = positions_for(scores, scores.shape(-1));
  return index_select(classes, 0, where(eq(targets, ignored), 0, targets).flatten()).view(targets.shape());
}

/// Each target's entry, or 0 where it is ignored.
Tensor entry_of_target(const Tensor& scores, const Tensor& targets, int64_t ignored) {
  return where(
      eq(targets, ignored), 0, gather(scores, -1, valid_classes(scores, targets, ignored).unsqueeze(-1)).squeeze(-1));
}

Tensor target_flags(const Tensor& scores, const Tensor& targets) {
  return eq(targets.unsqueeze(-1), positions_for(scores, scores.shape(-1)));
}

const Op cross_entropy_backward_op =
    primitive("_cross_entropy_backward", "Tensor grad, Tensor logits, Tensor target, int ignore_index, Tensor log_sums")
        .shape([](const Tensor&, const Tensor& logits) { return TensorMeta{logits.shape().copy(), logits.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& grad, const Tensor& logits, const Tensor& targets, int64_t ignored,
                   const Tensor& log_sums) {
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::cross_entropy_backward<T>(
                targets.numel(), out.size(-1), out.data<T>(), packed(grad).data<T>(), packed(logits).data<T>(),
                packed(log_sums).data<T>(), packed(targets).data<int64_t>(), ignored);
          });
        })
        .decomposition([](const Tensor& grad, const Tensor& logits, const Tensor& targets, int64_t ignored) {
          return (softmax(logits, -1) - target_flags(logits, targets).to(logits.dtype())) *
                 where(eq(targets, ignored), 0, grad).unsqueeze(-1);
        })
        .axes([] { return "...,..._,...->..._"; })
        .sharded_form([](const Tensor& grad, const Tensor& logits, const Tensor& targets, int64_t ignored,
                         const Tensor& log_sums) {
          // For huge logits the stored log-sum-exp is too coarse for these probabilities to add up to 1, so they are
          // normalised again.
          const Tensor shares = exp(logits - log_sums.unsqueeze(-1));
          return (shares / shares.sum(-1, true) - target_flags(logits, targets).to(logits.dtype())) *
                 where(eq(targets, ignored), 0, grad).unsqueeze(-1);
        })
        .batching(Batching::leading);

// The probabilities are never stored: backward rebuilds them from the logits and each row's log-sum-exp.
const Op cross_entropy_op =
    primitive("_cross_entropy", "Tensor logits, Tensor target, int ignore_index")
        .shape([](const Tensor& logits, const Tensor& targets) {
          return TensorMetas(2, {targets.shape().copy(), logits.dtype()});
        })
        .kernel([](TensorList out, const Tensor& logits, const Tensor& targets, int64_t ignored) {
          visit_float_or_double(logits.dtype(), [&]<class T>(T) {
            kernels::cross_entropy<T>(targets.numel(), logits.size(-1), out[0].data<T>(), out[1].data<T>(),
                                      packed(logits).data<T>(), packed(targets).data<int64_t>(), ignored);
          });
        })
        .decomposition([](const Tensor& logits, const Tensor& targets, int64_t ignored) {
          return Tensors{entry_of_target(-log_softmax(logits, -1), targets, ignored), logsumexp(logits.detach(), -1)};
        })
        .axes([] { return "..._,...->..."; })
        .sharded_form([](const Tensor& logits, const Tensor& targets, int64_t ignored) {
          const Tensor largest = amax(logits.detach(), -1), excess = log(exp(logits - largest.unsqueeze(-1)).sum(-1));
          const Tensor entries =
              where(target_flags(logits, valid_classes(logits, targets, ignored)), logits, 0).sum(-1);
          return Tensors{where(eq(targets, ignored), 0, largest - entries + excess), largest + excess};
        })
        .checks_values(1,
                       [](const Tensor& logits, const Tensor& targets, int64_t ignored) {
                         return all_elements<int64_t>(targets, [ignored, classes = logits.size(-1)](int64_t target) {
                           return target == ignored || (target >= 0 && target < classes);
                         });
                       })
        .differentiable_results(1)
        .preserves(0)
        .pullback(0, reads(0, 1, result(1)),
                  [](const Derivation& c) {
                    return cross_entropy_backward_op(c.grad(), c.input(0), c.input(1), c.arg<int64_t>(2), c.result(1));
                  })
        .batching(Batching::leading);

/// The mean is over the targets that count, each with its weight.
Tensor reduce_class_losses(const Tensor& losses, const Tensor& weights, const Tensor& targets,
                           const ClassLossOptions& options) {
  if (options.reduction != "mean") return reduced_loss(losses, options.reduction);
  return losses.sum() / (weights.defined() ? weights : ne(targets, options.ignore_index)).sum();
}

/// Moves the classes to the last axis, in float32 or float64.
Tensor classes_last(const Tensor& scores, const ClassLossOptions& options, std::string_view op) {
  check<ValueError>(scores.dim() > 0, "{}: the input must have at least one dimension", op);
  check_floating(op, scores.dtype());
  const Tensor moved = (scores.dim() > 2 ? movedim(scores, 1, -1) : scores).to(compute_dtype(scores.dtype()));
  if (options.weight.defined()) {
    check(options.weight.shape() == moved.shape(-1), "{}: expected a weight for each of {} classes, got shape {}", op,
          moved.shape(-1), options.weight.shape());
  }
  return moved;
}

Tensor checked_targets(const Tensor& scores, const Tensor& targets, std::string_view op) {
  const ShapeRef expected = scores.shape().first(scores.dim() - 1);
  check(targets.dtype() == DType::int64 || targets.dtype() == DType::uint8 || targets.dtype() == DType::uint32,
        "{}: class targets must be int64, got {}", op, targets.dtype());
  if (expected.empty() && targets.shape() == Shape{1}) return targets.squeeze(0).to(DType::int64);
  check<ValueError>(
      targets.shape() == expected, "{}: expected targets of shape {} to match the input's batch_size, got {}", op,
      expected, targets.shape());
  return targets.to(DType::int64);
}

/// Each target's class weight, or an undefined tensor if there are no weights.
Tensor target_weights(const Tensor& scores, const Tensor& targets, const ClassLossOptions& options) {
  if (!options.weight.defined()) return {};
  return entry_of_target(options.weight.expand(scores.shape()), targets, options.ignore_index);
}

/// The cross-entropy of each row with target probabilities, which may be one number for all classes. `weight` may be
/// undefined.
Tensor loss_against(const Tensor& logits, const Operand& probabilities, const Tensor& weight) {
  const Tensor terms = log_softmax(logits, -1) * probabilities;
  return -(weight.defined() ? terms * weight : terms).sum(-1);
}

Tensor cross_entropy_by_name(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignored,
                             std::string_view reduction, double smoothing) {
  return cross_entropy(input, target, {weight, ignored, reduction, smoothing});
}

Tensor nll_loss_by_name(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignored,
                        std::string_view reduction) {
  return nll_loss(input, target, {weight, ignored, reduction});
}

const Op cross_entropy_composites[] = {
    composite<cross_entropy_by_name>(
        "cross_entropy",
        "Tensor input, Tensor target, Tensor? weight=None, *, int ignore_index=-100, str "
        "reduction='mean', float label_smoothing=0.0")
        .layer(),
    composite<nll_loss_by_name>(
        "nll_loss", "Tensor input, Tensor target, Tensor? weight=None, *, int ignore_index=-100, str reduction='mean'")
        .layer(),
};

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options) {
  if (is_autocasting()) return in_float32(cross_entropy, logits, target, options);
  const double smoothing = options.label_smoothing;
  check(smoothing >= 0 && smoothing <= 1, "cross_entropy: label_smoothing must be between 0 and 1, got {}", smoothing);
  const Tensor scores = classes_last(logits, options, "cross_entropy");
  const auto uniform = [&] { return smoothing / static_cast<double>(scores.size(-1)); };
  if (target.is_floating_point() && target.shape() == logits.shape()) {
    check(options.ignore_index < 0, "cross_entropy: ignore_index does not apply to a target of probabilities");
    const Tensor probabilities = classes_last(target, options, "cross_entropy") * (1 - smoothing) + uniform();
    const Tensor losses = loss_against(scores, probabilities, options.weight);
    return reduced_loss(losses, options.reduction).to(promote_types(logits.dtype(), target.dtype()));
  }
  const Tensor targets = checked_targets(scores, target, "cross_entropy");
  const Tensor weights = target_weights(scores, targets, options);
  Tensor losses = cross_entropy_op(scores, targets, options.ignore_index);
  if (weights.defined()) losses = losses * weights;
  if (smoothing > 0) {
    losses = losses * (1 - smoothing) +
             where(eq(targets, options.ignore_index), 0, loss_against(scores, uniform(), options.weight));
  }
  return reduce_class_losses(losses, weights, targets, options).to(logits.dtype());
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const ClassLossOptions& options) {
  if (is_autocasting()) return in_float32(nll_loss, log_probabilities, target, options);
  const Tensor scores = classes_last(log_probabilities, options, "nll_loss");
  const Tensor targets = checked_targets(scores, target, "nll_loss");
  const Tensor weights = target_weights(scores, targets, options);
  const Tensor losses = 0 - entry_of_target(scores, targets, options.ignore_index);
  return reduce_class_losses(weights.defined() ? losses * weights : losses, weights, targets, options)
      .to(log_probabilities.dtype());
}

}  // namespace pullback
