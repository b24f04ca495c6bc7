#include "pullback/ops/ctc_loss.h"

#include "pullback/core/op_builder.h"
#include "pullback/ops/layer_support.h"
#include "pullback/ops/ops.h"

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
  return in_full_precision(
      "ctc_loss", batched ? log_probabilities : log_probabilities.unsqueeze(1), [&](const Tensor& x) {
        const int64_t batch = x.size(1);
        check(blank >= 0 && blank < x.shape(2), "ctc_loss: the blank {} is not one of {} classes", blank, x.shape(2));
        check(std::ssize(input_lengths) == batch && std::ssize(target_lengths) == batch,
              "ctc_loss: expected {} input_lengths and target_lengths, got {} and {}", batch, input_lengths.size(),
              target_lengths.size());
        check(std::ranges::min(input_lengths) >= 0 && std::ranges::max(input_lengths) <= x.size(0) &&
                  std::ranges::min(target_lengths) >= 0 && std::ranges::max(target_lengths) <= targets.numel(),
              "ctc_loss: the lengths {} and {} do not fit {} steps and targets of shape {}", ShapeRef(input_lengths),
              ShapeRef(target_lengths), x.shape(0), targets.shape());
        const auto column = [&](IntList lengths) {
          return copy_of_memory(lengths.data(), DType::int64, batch).to(x.device()).unsqueeze(1);
        };
        const auto shifted = [](const Tensor& rows, int64_t by, Scalar fill) {
          return constant_pad(rows, {by, 0}, fill).narrow(1, 0, rows.shape(1));
        };
        const Tensor labels = labels_among_blanks(targets, target_lengths, blank),
                     states = positions_for(x, labels.shape(1));
        const Tensor may_skip = ne(labels, shifted(labels, 2, blank));
        const Tensor running = lt(positions_for(x, x.shape(0)).view({-1, 1, 1}), column(input_lengths));
        const Tensors emitted = unbind(clamp_min(gather(x, 2, labels.expand({x.shape(0), -1, -1})), kImpossible));

        Tensor alpha = where(eq(states, 0), 0, full(labels.shape(), kImpossible, x.options()));
        for (int64_t t = 0; t < x.size(0); ++t) {
          const Tensor ways = stack(
              {alpha, shifted(alpha, 1, kImpossible), where(may_skip, shifted(alpha, 2, kImpossible), kImpossible)});
          alpha = where(running[t], logsumexp(ways, 0) + emitted[t], alpha);
        }
        const Tensor last = 2 * column(target_lengths);
        Tensor losses = -logsumexp(where(logical_or(eq(states, last), eq(states, last - 1)), alpha, kImpossible), 1);
        // This adds nothing, and its gradient is one that a log-softmax cancels.
        const Tensor mass = where(running, exp(x), 0).sum({0, 2});
        losses = where(gt(losses, -kImpossible / 2), zero_infinity ? 0 : std::numeric_limits<double>::infinity(),
                       losses + (mass - mass.detach()));
        if (reduction == "mean") losses = losses / clamp_min(column(target_lengths), 1).squeeze(1);
        return reduced_loss(batched ? losses : losses.squeeze(0), reduction);
      });
}

}  // namespace pullback
