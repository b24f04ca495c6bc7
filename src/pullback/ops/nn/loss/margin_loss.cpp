#include "pullback/ops/nn/loss/margin_loss.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/linalg/distance.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/nn/loss/loss_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

void check_class_scores(const Tensor& scores, const Tensor& target, std::string_view op) {
  check(scores.dim() <= 2 && (scores.dim() == 0 || scores.shape(-1) > 0),
        "{}: expected scores of [classes] or [batch, classes] with at least one class, got {}", op, scores.shape());
  check(target.dtype() == DType::int64, "{}: the targets must be int64, got {}", op, target.dtype());
}

const Op margin_loss_composites[] = {
    composite<soft_margin_loss>("soft_margin_loss", "Tensor input, Tensor target, str reduction='mean'").layer(),
    composite<margin_ranking_loss>(
        "margin_ranking_loss", "Tensor input1, Tensor input2, Tensor target, float margin=0, str reduction='mean'")
        .layer(),
    composite<hinge_embedding_loss>(
        "hinge_embedding_loss", "Tensor input, Tensor target, float margin=1.0, str reduction='mean'")
        .layer(),
    composite<cosine_embedding_loss>(
        "cosine_embedding_loss", "Tensor input1, Tensor input2, Tensor target, float margin=0, str reduction='mean'")
        .layer(),
    composite<triplet_loss_of_distances>(
        "triplet_margin_with_distance_loss",
        "Tensor positive, Tensor negative, Tensor? between, float margin, str reduction")
        .layer(),
    composite<triplet_margin_loss>(
        "triplet_margin_loss",
        "Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2, "
        "float eps=1e-06, bool swap=False, str reduction='mean'")
        .layer(),
    composite<multi_margin_loss>(
        "multi_margin_loss",
        "Tensor input, Tensor target, float p=1, float margin=1.0, Tensor? weight=None, str reduction='mean'")
        .layer(),
    composite<multilabel_margin_loss>("multilabel_margin_loss", "Tensor input, Tensor target, str reduction='mean'")
        .layer(),
    composite<multilabel_soft_margin_loss>(
        "multilabel_soft_margin_loss", "Tensor input, Tensor target, Tensor? weight=None, str reduction='mean'")
        .layer(),
};

}  // namespace

Tensor soft_margin_loss(const Tensor& input, const Tensor& target, std::string_view reduction) {
  if (is_autocasting()) return in_float32(soft_margin_loss, input, target, reduction);
  return in_full_precision("soft_margin_loss", input, [&](const Tensor& x) {
    return reduced_loss(-logsigmoid(x * target.expand(x.shape())), reduction);
  });
}

Tensor margin_ranking_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin,
                           std::string_view reduction) {
  if (is_autocasting()) return in_float32(margin_ranking_loss, a, b, target, margin, reduction);
  check(a.dim() == b.dim() && a.dim() == target.dim(),
        "margin_ranking_loss: the shapes {}, {} and {} must have as many dimensions", a.shape(), b.shape(),
        target.shape());
  return reduced_loss(clamp_min(-target * (a - b) + margin, 0), reduction);
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, double margin, std::string_view reduction) {
  if (is_autocasting()) return in_float32(hinge_embedding_loss, input, target, margin, reduction);
  return reduced_loss(
      where(ne(target, 1), clamp_min(margin - input, 0), 0) + where(ne(target, -1), input, 0), reduction);
}

Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin,
                             std::string_view reduction) {
  if (is_autocasting()) return in_float32(cosine_embedding_loss, a, b, target, margin, reduction);
  check(target.dim() <= 1 && a.dim() == target.dim() + 1 && b.dim() == a.dim(),
        "cosine_embedding_loss: expected vectors or matrices with a target for each row, got {}, {} and {}", a.shape(),
        b.shape(), target.shape());
  constexpr double kEps = 1e-12;
  const Tensor cosine = (a * b).sum(-1) / sqrt(((a * a).sum(-1) + kEps) * ((b * b).sum(-1) + kEps));
  return reduced_loss(
      where(eq(target, 1), 1 - cosine, where(eq(target, -1), clamp_min(cosine - margin, 0), 0)), reduction);
}

Tensor triplet_loss_of_distances(const Tensor& positive, const Tensor& negative, const Tensor& between, double margin,
                                 std::string_view reduction) {
  check<ValueError>(margin > 0, "triplet_margin_loss: the margin must be greater than 0, got {}", margin);
  return reduced_loss(
      clamp_min(margin + positive - (between.defined() ? minimum(negative, between) : negative), 0), reduction);
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative, double margin,
                           double order, double eps, bool swap, std::string_view reduction) {
  if (is_autocasting())
    return in_float32(triplet_margin_loss, anchor, positive, negative, margin, order, eps, swap, reduction);
  check(anchor.dim() == positive.dim() && anchor.dim() == negative.dim(),
        "triplet_margin_loss: the shapes {}, {} and {} must have as many dimensions", anchor.shape(), positive.shape(),
        negative.shape());
  const auto distance = [&](const Tensor& a, const Tensor& b) { return pairwise_distance(a, b, order, eps); };
  return triplet_loss_of_distances(distance(anchor, positive), distance(anchor, negative),
                                   swap ? distance(positive, negative) : Tensor(), margin, reduction);
}

Tensor multi_margin_loss(const Tensor& scores, const Tensor& target, double power, double margin, const Tensor& weight,
                         std::string_view reduction) {
  if (is_autocasting()) return in_float32(multi_margin_loss, scores, target, power, margin, weight, reduction);
  check_class_scores(scores, target, "multi_margin_loss");
  check<ValueError>(power == 1 || power == 2, "multi_margin_loss: p must be 1 or 2, got {}", power);
  const SymInt rows = scores.dim() == 2 ? scores.shape(0) : 1, classes = scores.dim() > 0 ? scores.shape(-1) : 1;
  check(target.dim() <= 1 && target.sym_numel() == rows, "multi_margin_loss: expected {} targets, got shape {}", rows,
        target.shape());
  if (weight.defined()) {
    check(weight.dim() <= 1 && weight.sym_numel() == classes,
          "multi_margin_loss: expected a weight for each of {} classes, got shape {}", classes, weight.shape());
  }
  return in_full_precision("multi_margin_loss", scores.reshape({rows, classes}), [&](const Tensor& x) {
    const Tensor right = target.reshape({rows, 1});
    const Tensor gaps = where(eq(positions_for(x, classes), right), 0, relu(margin - gather(x, 1, right) + x));
    Tensor losses = (power == 2 ? square(gaps) : gaps).mean(1);
    if (weight.defined()) losses = losses * gather(weight.flatten(), 0, right.flatten());
    return reduced_loss(losses.reshape(target.shape()), reduction);
  });
}

Tensor multilabel_margin_loss(const Tensor& scores, const Tensor& target, std::string_view reduction) {
  if (is_autocasting()) return in_float32(multilabel_margin_loss, scores, target, reduction);
  check_class_scores(scores, target, "multilabel_margin_loss");
  check(target.shape() == scores.shape() ||
            (scores.dim() + target.dim() == 1 && scores.sym_numel() == target.sym_numel()),
        "multilabel_margin_loss: the target {} must be shaped like the input {}", target.shape(), scores.shape());
  return in_full_precision(
      "multilabel_margin_loss", scores.dim() > 0 ? scores : scores.unsqueeze(0), [&](const Tensor& x) {
        const Tensor labels = target.reshape(x.shape()), listed = eq(cumsum(eq(labels, -1), -1), 0);
        const Tensor right = gather(x, -1, where(eq(labels, -1), 0, labels));
        const Tensor is_label =
            any(eq(where(listed, labels, -1).unsqueeze(-1), positions_for(x, x.shape(-1))), -2, true);
        const Tensor counted = logical_and(listed.unsqueeze(-1), logical_not(is_label));
        const Tensor gaps = where(counted, relu(1 - right.unsqueeze(-1) + x.unsqueeze(-2)), 0);
        return reduced_loss(gaps.sum({-2, -1}) / x.shape(-1), reduction);
      });
}

Tensor multilabel_soft_margin_loss(const Tensor& scores, const Tensor& target, const Tensor& weight,
                                   std::string_view reduction) {
  const Tensor losses = (1 - target) * scores - logsigmoid(scores);
  return reduced_loss((weight.defined() ? losses * weight : losses).mean(-1), reduction);
}

}  // namespace pullback
