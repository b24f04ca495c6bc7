#include "pullback/ops/nn/loss/ctc_loss.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/loss/loss_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

/// Stands for the logarithm of 0, which would make gradients NaN.
constexpr double kImpossible = -1e30;

/// [batch, 2 * longest + 1]: each target's labels with blanks around them, padded with blanks.
Tensor labels_among_blanks(const Tensor& targets, IntList lengths, int64_t blank) {
  const int64_t longest = std::ranges::max(lengths), width = 2 * longest + 1, batch = std::ssize(lengths);
  check(targets.dim() == 1 || (targets.dim() == 2 && targets.shape(0) == batch && targets.shape(1) >= longest),
        "ctc_loss: targets of shape {} do not fit the target_lengths {}", targets.shape(), ShapeRef(lengths));
  std::vector<int64_t> sources(batch * width, targets.numel());
  int64_t start = 0;
  for (int64_t row = 0; row < batch; ++row) {
    for (int64_t i = 0; i < lengths[row]; ++i) sources[row * width + 2 * i + 1] = start + i;
    start += targets.dim() == 1 ? lengths[row] : targets.size(1);
  }
  check(start == targets.numel(), "ctc_loss: the target_lengths add up to {}, but there are {} labels", start,
        targets.numel());
  const Tensor labels = constant_pad(targets.flatten().to(DType::int64), {0, 1}, blank);
  return index_select(labels, 0, tensor(sources).to(targets.device())).view({batch, width});
}

/// For each of `labels`, the logarithm of the total probability of the alignments that end there. `running` is
/// [time, batch, 1], and false beyond the end of a sequence.
Tensor alignments_ending_at(const Tensor& labels, int64_t blank, const Tensor& log_probabilities,
                            const Tensor& running) {
  const auto shifted = [](const Tensor& rows, int64_t by, Scalar fill) {
    return constant_pad(rows, {by, 0}, fill).narrow(1, 0, rows.shape(1));
  };
  const Tensor may_skip = ne(labels, shifted(labels, 2, blank));
  const Tensors emitted =
      unbind(clamp_min(gather(log_probabilities, 2, labels.expand({running.shape(0), -1, -1})), kImpossible));
  const Tensor is_start = eq(positions_for(log_probabilities, labels.shape(1)), 0);
  Tensor alpha = where(is_start, 0, full(labels.shape(), kImpossible, log_probabilities.options()));
  for (int64_t t = 0; t < running.size(0); ++t) {
    const Tensor ways =
        stack({alpha, shifted(alpha, 1, kImpossible), where(may_skip, shifted(alpha, 2, kImpossible), kImpossible)});
    alpha = where(running[t], logsumexp(ways, 0) + emitted[t], alpha);
  }
  return alpha;
}

const Op ctc_composite =
    composite<ctc_loss>("ctc_loss",
                        "Tensor log_probs, Tensor targets, int[] input_lengths, int[] target_lengths, int blank, str "
                        "reduction, bool zero_infinity")
        .layer();

}  // namespace

Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, IntList input_lengths, IntList target_lengths,
                int64_t blank, std::string_view reduction, bool zero_infinity) {
  if (is_autocasting())
    return in_float32(
        ctc_loss, log_probabilities, targets, input_lengths, target_lengths, blank, reduction, zero_infinity);
  const bool batched = log_probabilities.dim() == 3;
  check((batched || log_probabilities.dim() == 2) && log_probabilities.sym_numel() > 0,
        "ctc_loss: expected a non-empty [time, batch, classes] or [time, classes], got {}", log_probabilities.shape());
  const Tensor scores = batched ? log_probabilities : log_probabilities.unsqueeze(1);
  const int64_t steps = scores.size(0), batch = scores.size(1), classes = scores.size(2);
  check(blank >= 0 && blank < classes, "ctc_loss: the blank {} is not one of {} classes", blank, classes);
  check(std::ssize(input_lengths) == batch && std::ssize(target_lengths) == batch,
        "ctc_loss: expected {} input_lengths and target_lengths, got {} and {}", batch, input_lengths.size(),
        target_lengths.size());
  check(std::ranges::min(input_lengths) >= 0 && std::ranges::max(input_lengths) <= steps &&
            std::ranges::min(target_lengths) >= 0 && std::ranges::max(target_lengths) <= targets.numel(),
        "ctc_loss: the lengths {} and {} do not fit {} steps and targets of shape {}", ShapeRef(input_lengths),
        ShapeRef(target_lengths), steps, targets.shape());

  return in_full_precision("ctc_loss", scores, [&](const Tensor& x) {
    const auto column = [&](IntList lengths) {
      return copy_of_memory(lengths.data(), DType::int64, batch).to(x.device()).unsqueeze(1);
    };
    const Tensor labels = labels_among_blanks(targets, target_lengths, blank);
    const Tensor running = lt(positions_for(x, steps).view({-1, 1, 1}), column(input_lengths));
    const Tensor alpha = alignments_ending_at(labels, blank, x, running);

    // An alignment is complete at the last label, or at the blank after it.
    const Tensor states = positions_for(x, labels.shape(1)), last = 2 * column(target_lengths);
    Tensor losses = -logsumexp(where(logical_or(eq(states, last), eq(states, last - 1)), alpha, kImpossible), 1);
    // `mass - mass.detach()` is zero. It adds the term to the gradient that PyTorch's has, which a preceding
    // log-softmax cancels.
    const Tensor mass = where(running, exp(x), 0).sum({0, 2});
    losses = where(gt(losses, -kImpossible / 2), zero_infinity ? 0 : kInf, losses + (mass - mass.detach()));
    if (reduction == "mean") losses = losses / clamp_min(column(target_lengths), 1).squeeze(1);
    return reduced_loss(batched ? losses : losses.squeeze(0), reduction);
  });
}

}  // namespace pullback
