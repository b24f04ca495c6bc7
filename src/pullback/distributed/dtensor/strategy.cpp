#include "pullback/distributed/dtensor/strategy.h"

#include <cmath>

#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/kernels/reduce/reduce.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/sum.h"

namespace pullback::distributed::detail {
namespace {

using pullback::detail::Pullback, pullback::detail::Forward, pullback::detail::KernelForm;

/// A strategy on one dim of the mesh.
struct Choice {
  SmallVector<Placement, 4> operands;
  SmallVector<Placement, 2> results;
};

class Chooser {
 public:
  Chooser(const Call& call, ListRef<Shape> result_shapes, const AxisLabels& labels, const Mesh& mesh)
      : call_(call), result_shapes_(result_shapes), labels_(labels), mesh_(mesh) {
    for_each_tensor(call.args, [&](size_t, const Tensor& tensor) {
      tensors_.push_back(&tensor);
      states_.push_back(state_of(tensor));
    });
  }

  Choice choose(int dim) const {
    Choice best{{tensors_.size(), Replicate()}, {result_shapes_.size(), Replicate()}};
    double least = cost(best, dim);
    const auto consider = [&](const std::optional<Choice>& choice) {
      if (!choice || cost(*choice, dim) >= least) return;
      least = cost(*choice, dim);
      best = *choice;
    };
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const Placement own = placement(i, dim);
      if (own.kind == Placement::shard) consider(cutting(labels_.operands[i].labels[own.axis], dim));
      if (own.kind != Placement::partial) continue;
      for (const uint32_t positions : linear_sets(own.op)) {
        if (!includes(positions, i)) continue;
        const std::optional<Choice> choice = passing_terms(positions, own, dim);
        if (choice && cost(*choice, dim) < least && factors_distribute(positions)) consider(choice);
      }
    }
    return best;
  }

 private:
  Placement placement(size_t operand, int dim) const {
    return states_[operand] != nullptr ? states_[operand]->placements[dim] : Replicate();
  }

  bool includes(uint32_t positions, size_t operand) const {
    return (positions >> labels_.operands[operand].position & 1U) != 0;
  }

  double cost(const Choice& choice, int dim) const {
    // Moving an operand costs more than leaving a result to be reduced, which may never be needed.
    constexpr double kLatency = 1000;
    double total = has_partial(choice.results) ? 1 : 0;
    // An in-place result must be moved back to the target's placement.
    if (call_.in_place && choice.results[0] != placement(0, dim))
      total += move_cost(choice.results[0], placement(0, dim), 0, dim, kLatency) + 2;
    for (size_t i = call_.op.first_is_prototype ? 1 : 0; i < tensors_.size(); ++i)
      total += move_cost(placement(i, dim), choice.operands[i], i, dim, kLatency);
    return total;
  }

  double move_cost(Placement from, Placement to, size_t operand, int dim, double latency) const {
    if (from == to || from.kind == Placement::replicate) return 0;
    const auto bytes = static_cast<double>(tensors_[operand]->numel() * item_size(tensors_[operand]->dtype()));
    if (from.kind == Placement::partial) return latency + (to.kind == Placement::shard ? bytes : 2 * bytes);
    return latency + (to.kind == Placement::shard ? bytes / mesh_.size(dim) : bytes);
  }

  /// The reduction that combines the ranks' terms when a result lacks the sharded label. Nothing if it is not
  /// supported.
  std::optional<ReduceOp> reduction_over(int64_t extent) const {
    if (call_.op.form.kind != KernelForm::reduce) return ReduceOp::sum;
    switch (static_cast<kernels::Reduction>(call_.op.form.variant)) {
      case kernels::Reduction::product: return std::nullopt;
      // An empty shard has no maximum or minimum, so the axis must divide evenly.
      case kernels::Reduction::max: return extent % mesh_.size() == 0 ? std::optional(ReduceOp::max) : std::nullopt;
      case kernels::Reduction::min: return extent % mesh_.size() == 0 ? std::optional(ReduceOp::min) : std::nullopt;
      default: return ReduceOp::sum;
    }
  }

  /// Whether two axes with one label get matching shards. If a reshape gives them different sizes, both must divide
  /// evenly.
  bool cuts_alike(int64_t extent, int64_t other, int dim) const {
    if (extent == other) return true;
    int shards = 1;
    for (int each = 0; each < mesh_.dims(); ++each)
      shards *= placement(0, each) == placement(0, dim) ? mesh_.size(each) : 1;
    return call_.op.form.kind == KernelForm::reshape && extent % shards == 0 && other % shards == 0;
  }

  // The choice that shards every axis with `label`, if the op allows it.
  std::optional<Choice> cutting(int64_t label, int dim) const {
    if (label == kUnshardable) return std::nullopt;
    Choice choice;
    int64_t extent = -1;
    bool fits = true;
    const auto place = [&](const Ints& labels, ShapeRef shape, Placement otherwise) {
      const auto axis = static_cast<int>(std::ranges::find(labels, label) - labels.begin());
      if (axis == std::ssize(labels)) return otherwise;
      if (extent < 0) extent = shape[axis].value();
      fits &= cuts_alike(extent, shape[axis].value(), dim);
      return Shard(axis);
    };
    for (size_t i = 0; i < tensors_.size(); ++i)
      choice.operands.push_back(place(labels_.operands[i].labels, tensors_[i]->shape(), Replicate()));
    const std::optional<ReduceOp> reduction = reduction_over(extent);
    for (size_t i = 0; i < result_shapes_.size(); ++i) {
      choice.results.push_back(
          place(labels_.results[i], result_shapes_[i], Partial(reduction.value_or(ReduceOp::sum))));
      if (choice.results[i].kind != Placement::partial) continue;
      fits &= reduction.has_value() && !call_.op.is_view();
      for (size_t k = 0; k < tensors_.size(); ++k) {
        if (labels_.operands[k].is_added) choice.operands[k] = Partial();
      }
    }
    return fits ? std::optional(choice) : std::nullopt;
  }

  /// The sets of arguments in which the op is linear together.
  SmallVector<uint32_t, 2> linear_sets(ReduceOp reduction) const {
    const Op& op = call_.op;
    if (op.is_view()) return {labels_.is_known ? 1U : 0U};
    SmallVector<uint32_t, 2> sets = reduction == ReduceOp::sum ? op.linear_sets : SmallVector<uint32_t, 2>();
    if (reduction != ReduceOp::sum || (op.forward != Forward::linear && op.forward != Forward::multilinear))
      return sets;
    for (const Pullback& pullback : op.pullbacks) {
      if (op.forward == Forward::multilinear || sets.empty()) sets.push_back(0);
      sets.back() |= pullback.arguments;
    }
    return sets;
  }

  /// The choice in which the arguments at `positions` and the results are partial, if the op allows it. A replicated
  /// DTensor is normally not made partial for this, as what is computed from it would then have to be reduced again and
  /// again.
  std::optional<Choice> passing_terms(uint32_t positions, Placement terms, int dim) const {
    Choice choice{{}, {result_shapes_.size(), terms}};
    const bool into_terms = call_.in_place && placement(0, dim) == terms;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const bool is_term = includes(positions, i);
      choice.operands.push_back(is_term ? terms : Replicate());
      if (!is_term || call_.op.is_view()) continue;
      const bool may_convert = states_[i] == nullptr || labels_.operands[i].is_added || into_terms ||
                               (i == 0 && call_.op.first_is_prototype);
      if (!tensors_[i]->is_inexact() || tensors_[i]->impl()->is_number || (placement(i, dim) != terms && !may_convert))
        return std::nullopt;
    }
    const auto rounds = [](const Arg& arg) { return arg.kind() == Arg::Kind::dtype && !is_inexact(arg.as<DType>()); };
    return std::ranges::any_of(call_.args, rounds) ? std::nullopt : std::optional(choice);
  }

  /// Whether the other operands can be applied to each term separately. An infinite factor or a zero divisor cannot,
  /// because it would turn a term of zero into NaN. All ranks must reach the same answer, so the answer is no if the
  /// values are not replicated, or if they could be lazy because code is being compiled.
  bool factors_distribute(uint32_t terms) const {
    const SmallVector<uint32_t, 2> sets = linear_sets(ReduceOp::sum);
    for (size_t i = call_.op.first_is_prototype ? 1 : 0; i < tensors_.size(); ++i) {
      if (includes(terms, i) || tensors_[i]->device() != Device::cpu) continue;
      const bool is_divisor =
          call_.op.is_pointwise && std::ranges::none_of(sets, [&](uint32_t set) { return includes(set, i); }) &&
          call_.op.has_pullback(labels_.operands[i].position) && call_.op.forward != Forward::linear;
      if (const std::optional<Scalar> number = pullback::detail::number_in(*tensors_[i])) {
        const double magnitude = std::abs(number->to<std::complex<double>>());
        if (std::isinf(is_divisor ? 1 / magnitude : magnitude)) return false;
      } else if (is_divisor || tensors_[i]->is_inexact()) {
        const bool is_shared = states_[i] == nullptr || states_[i]->placements == Placements(mesh_.dims());
        if (!is_shared || pullback::detail::thread_state.recorder != nullptr) return false;
        const Tensor values = part_of(*tensors_[i]);
        if (any(is_divisor ? eq(values, 0) : isinf(values)).item<bool>()) return false;
      }
    }
    return true;
  }

  const Call& call_;
  ListRef<Shape> result_shapes_;
  const AxisLabels& labels_;
  const Mesh& mesh_;
  SmallVector<const Tensor*, 4> tensors_;
  SmallVector<const DTensorState*, 4> states_;
};

}  // namespace

Strategy choose_strategy(const Call& call, ListRef<Shape> result_shapes, const AxisLabels& labels, const Mesh& mesh) {
  Strategy strategy{
      SmallVector<Placements, 3>(labels.operands.size()), SmallVector<Placements, 1>(result_shapes.size())};
  const Chooser chooser(call, result_shapes, labels, mesh);
  for (int dim = 0; dim < mesh.dims(); ++dim) {
    const Choice choice = chooser.choose(dim);
    for (size_t i = 0; i < choice.operands.size(); ++i) strategy.operands[i].push_back(choice.operands[i]);
    for (size_t i = 0; i < choice.results.size(); ++i) strategy.results[i].push_back(choice.results[i]);
  }
  return strategy;
}

}  // namespace pullback::distributed::detail
