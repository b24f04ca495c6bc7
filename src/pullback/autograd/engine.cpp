#include "pullback/autograd/engine.h"

#include <queue>

#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/anomaly.h"
#include "pullback/autograd/gradient_check.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/hooks.h"
#include "pullback/autograd/plan.h"
#include "pullback/autograd/split_backward.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/arithmetic.h"
#include "pullback/ops/autocast.h"
#include "pullback/ops/creation.h"

namespace pullback::autograd {
namespace {

using detail::Deferred;
using detail::Plan;

constinit std::atomic<uint64_t> passes_started = 0;
constinit thread_local BackwardPass* innermost_pass = nullptr;

bool can_add_into(const Tensor& sum, const Tensor& term) {
  return pullback::detail::is_exclusive(sum) && sum.is_contiguous() && !term.impl()->wrapper &&
         !(is_grad_enabled() && (sum.requires_grad() || term.requires_grad() || sum.impl()->base)) &&
         sum.is_inference() == is_inference_mode_enabled();
}

void add_gradient(Tensor& sum, Tensor&& term) {
  if (!sum.defined()) {
    sum = std::move(term);
  } else if (can_add_into(sum, term)) {
    sum += term;
  } else if (can_add_into(term, sum)) {
    sum = (term += sum);
  } else {
    sum = sum + term;
  }
}

ListRef<Edge> checked_edges(ListRef<Edge> edges, std::string_view role) {
  for (const Edge& edge : edges) {
    check(edge.node && edge.index < edge.node->outputs.size(),
          "edge {} of the {} leads to no output of a node, as that of a tensor that requires no gradient",
          &edge - edges.data(), role);
  }
  return edges;
}

Tensors conform_seeds(ListRef<Edge> roots, TensorList seeds) {
  check(seeds.empty() || seeds.size() == roots.size(), "got {} tensors and {} gradients", roots.size(), seeds.size());
  Tensors starts;
  for (size_t i = 0; i < roots.size(); ++i)
    starts.push_back(detail::conform_seed(detail::meta_of(roots[i]), i, seeds.empty() ? Tensor() : seeds[i]));
  return starts;
}

class Engine final : public BackwardPass {
 public:
  /// If `accumulate`, gradients go to `grad` fields. Otherwise those of the targets are captured.
  Engine(ListRef<Edge> roots, ListRef<Edge> targets, bool accumulate, const BackwardOptions& options)
      : plan_(checked_edges(roots, "outputs"), checked_edges(targets, "inputs"), accumulate),
        accumulate_(accumulate),
        retain_graph_(options.retain_graph.value_or(options.create_graph)),
        grad_mode_(options.create_graph),
        innermost_(innermost_pass, this) {}

  /// If there is a place for the `deferred`, the edges that lead to no target are left there instead of being dropped.
  void run(ListRef<Edge> roots, TensorList seeds, Deferred* deferred = nullptr) {
    deferred_ = deferred;
    with_capture(nullptr, [&] {
      start(roots, seeds);
      finish();
    });
  }

  /// Goes on where another pass has stopped. This one's roots must be all the edges that that has left.
  void resume(Deferred& work) {
    const auto compiled =
        std::ranges::find_if(work.branches, [](const auto& each) { return each.node->site() != nullptr; });
    with_capture(compiled != work.branches.end() ? compiled->node->site() : nullptr, [&] {
      start(work.roots, std::exchange(work.seeds, {}));
      for (Deferred::Branch& branch : work.branches) {
        run_branch(branch);
        drain();
      }
      finish();
    });
  }

  Tensor captured(const Edge& target) const {
    const auto& grads = plan_.steps[plan_.destination_of(target)].grads;
    return grads.empty() ? Tensor() : grads[target.index];
  }

  uint64_t id() const override { return id_; }
  bool has_targets() const override { return plan_.has_targets(); }
  void queue_callback(std::function<void()> callback) override { callbacks_.push_back(std::move(callback)); }
  bool reaches(uint64_t sequence) const override {
    const uint32_t step = plan_.step_of(sequence);
    return step != Plan::kNone && (plan_.steps[step].waiting > 0 || plan_.steps[step].started);
  }

 private:
  /// A pass that meets compiled code is captured as a whole.
  void with_capture(pullback::detail::CaptureSite* site, FunctionRef<void()> pass) const {
    for (auto step = plan_.steps.begin(); site == nullptr && step != plan_.steps.end(); ++step)
      site = step->node->site();
    if (site != nullptr) {
      site->capture_backward(pass);
    } else {
      pass();
    }
  }

  void start(ListRef<Edge> roots, TensorList seeds) {
    Tensors starts = conform_seeds(roots, seeds);
    for (size_t i = 0; i < roots.size(); ++i) {
      const uint32_t destination = plan_.destination_of(roots[i]);
      if (destination == Plan::kNone && deferred_ != nullptr) {
        deferred_->roots.push_back(roots[i]);
        deferred_->seeds.push_back(starts[i]);
      }
      deliver(destination, roots[i].index, std::move(starts[i]));
    }
  }

  void drain() {
    while (!ready_.empty()) {
      const uint32_t step = ready_.top().second;
      ready_.pop();
      visit(plan_.steps[step]);
    }
  }

  void finish() {
    drain();
    // A callback may queue more.
    for (size_t done = 0; done < callbacks_.size();) std::exchange(callbacks_[done++], nullptr)();
  }

  void deliver(uint32_t destination, uint32_t output, Tensor&& grad) {
    if (destination == Plan::kNone) return;
    Plan::Step& step = plan_.steps[destination];
    if (!std::exchange(step.started, true)) step.grads.resize(step.node->outputs.size());
    if (grad.defined()) add_gradient(step.grads[output], std::move(grad));
    // Later ops go first, which frees activations in the reverse of their order. Leaves free a gradient, so go at once.
    if (--step.waiting == 0)
      ready_.emplace(step.node->edges().empty() ? UINT64_MAX : step.node->sequence(), destination);
  }

  void visit(Plan::Step& step) {
    Node& node = *step.node;
    Tensors grads;
    for (Tensor& grad : step.grads) grads.push_back(std::move(grad));
    if (node.extras() != nullptr) {
      detail::run_gradient_hooks(node, grads);
      fill_retained(node, grads);
    }
    if (step.is_target && !accumulate_) std::ranges::copy(grads, step.grads.begin());
    if (!step.runs) {
      if (accumulate_ && node.extras() != nullptr) detail::run_node_hooks(node, Hook::Moment::before_node, grads);
      return;
    }

    const uint32_t* destinations = plan_.destinations.data() + step.first_edge;
    Tensors made = run_node(node, destinations, grads);
    const bool is_needed_later = deferred_ != nullptr && defer(node, destinations, grads);
    grads.clear();
    if (!retain_graph_ && !is_needed_later) node.release_saved();
    for (size_t i = 0; i < made.size(); ++i) deliver(destinations[i], node.edges()[i].index, std::move(made[i]));
  }

  bool defer(Node& node, const uint32_t* destinations, const Tensors& grads) {
    SmallVector<bool, 4> left;
    for (size_t i = 0; i < node.edges().size(); ++i)
      left.push_back(node.edges()[i].node && destinations[i] == Plan::kNone);
    if (std::ranges::count(left, true) == 0) return false;
    deferred_->branches.push_back({Ref(&node), grads, std::move(left)});
    return true;
  }

  void run_branch(Deferred::Branch& branch) {
    Node& node = *branch.node;
    SmallVector<uint32_t, 4> destinations;
    SmallVector<bool, 8> wanted;
    for (size_t i = 0; i < node.edges().size(); ++i) {
      destinations.push_back(branch.edges[i] ? plan_.destination_of(node.edges()[i]) : Plan::kNone);
      wanted.push_back(destinations[i] != Plan::kNone);
    }
    Tensors made;
    if (std::ranges::count(wanted, true) > 0) made = checked_gradients(node, branch.grads, wanted);
    branch.grads.clear();
    node.release_saved();
    for (size_t i = 0; i < made.size(); ++i) deliver(destinations[i], node.edges()[i].index, std::move(made[i]));
  }

  static Tensors checked_gradients(Node& node, Tensors& grads, EdgeMask wanted) {
    Tensors made = anomaly_detection().enabled ? detail::run_watched(node, grads, wanted) : node.run(grads, wanted);
    for (size_t i = 0; i < made.size(); ++i) {
      if (!wanted[i]) {
        made[i] = {};
      } else if (made[i].defined()) {
        detail::conform_gradient(node, i, made[i]);
      }
    }
    return made;
  }

  static Tensors run_node(Node& node, const uint32_t* destinations, Tensors& grads) {
    SmallVector<bool, 8> wanted;
    for (size_t i = 0; i < node.edges().size(); ++i) wanted.push_back(destinations[i] != Plan::kNone);
    if (node.extras() != nullptr) detail::run_node_hooks(node, Hook::Moment::before_node, grads);
    // A leaf may take over a gradient that nothing else holds, but later hooks have yet to see this one.
    const Tensors received = node.extras() != nullptr && has_hook(node, Hook::Moment::after_node) ? grads : Tensors();
    Tensors made = checked_gradients(node, grads, wanted);
    if (!received.empty()) detail::run_node_hooks(node, Hook::Moment::after_node, made, received);
    return made;
  }

  static bool has_hook(const Node& node, Hook::Moment moment) {
    return std::ranges::any_of(node.extras()->hooks, [&](const auto& hook) { return hook->moment == moment; });
  }

  static void fill_retained(const Node& node, TensorList grads) {
    for (const auto& [output, slot] : std::vector(node.extras()->retained)) {
      const Tensor owner(slot->find_owner());
      // This reference also keeps `grad` from taking over a gradient that the node has yet to use.
      const Tensor grad = grads[output];  // NOLINT(performance-unnecessary-copy-initialization)
      const bool from_transform = pullback::detail::thread_state.level != nullptr;
      if (owner.defined() && grad.defined() && !from_transform) detail::accumulate(*slot, owner, grad);
    }
  }

  Plan plan_;
  bool accumulate_;
  bool retain_graph_;
  Deferred* deferred_ = nullptr;
  GradMode grad_mode_;
  Autocast no_autocast_{std::nullopt};
  Scoped<BackwardPass*> innermost_;
  uint64_t id_ = passes_started++;
  std::priority_queue<std::pair<uint64_t, uint32_t>> ready_;
  std::vector<std::function<void()>> callbacks_;
};

std::vector<Edge> edges_for(TensorList tensors, std::string_view role) {
  std::vector<Edge> edges;
  for (const Tensor& tensor : tensors) {
    check(tensor.defined() && tensor.requires_grad(),
          "element {} of {} does not require grad and does not have a grad_fn", edges.size(), role);
    edges.push_back(gradient_edge(tensor));
  }
  return edges;
}

Tensors seeds_for(TensorList outputs, TensorList given) {
  Tensors seeds = given.empty() ? Tensors(outputs.size()) : Tensors(given.begin(), given.end());
  for (size_t i = 0; i < std::min(outputs.size(), seeds.size()); ++i) seeds[i] = detail::seed_for(outputs[i], seeds[i]);
  return seeds;
}

}  // namespace

Tensor detail::seed_for(const Tensor& output, const Tensor& seed) {
  const bool own_kind =
      !seed.defined() && output.defined() && output.sym_numel() == 1 && detail::is_dispatching_subclass(output);
  return own_kind ? ones_like(output) : seed;
}

BackwardPass* BackwardPass::current() { return innermost_pass; }

void backward_from(ListRef<Edge> outputs, TensorList seeds, ListRef<Edge> inputs, BackwardOptions options) {
  Engine(outputs, inputs, true, options).run(outputs, seeds);
}

Tensors grad_between(ListRef<Edge> outputs, ListRef<Edge> inputs, TensorList seeds, BackwardOptions options) {
  check<ValueError>(!inputs.empty(), "grad requires non-empty inputs");
  Engine engine(outputs, inputs, false, options);
  engine.run(outputs, seeds);
  Tensors grads;
  for (const Edge& input : inputs) grads.push_back(engine.captured(input));
  return grads;
}

InputHalf backward_input_half(ListRef<Edge> outputs, TensorList seeds, ListRef<Edge> inputs) {
  std::vector<Edge> targets;
  std::ranges::copy_if(
      inputs, std::back_inserter(targets), [](const Edge& input) { return static_cast<bool>(input.node); });
  Deferred work;
  Tensors grads(inputs.size());
  if (targets.empty()) {
    work = {
        .roots = {outputs.begin(), outputs.end()}, .seeds = conform_seeds(checked_edges(outputs, "outputs"), seeds)};
  } else {
    Engine engine(outputs, targets, false, {});
    engine.run(outputs, seeds, &work);
    for (size_t i = 0; i < inputs.size(); ++i) grads[i] = inputs[i].node ? engine.captured(inputs[i]) : Tensor();
  }
  return {std::move(grads), WeightHalf(std::move(work))};
}

void WeightHalf::run(TensorList weights) {
  check(work_.has_value(), "the weight half of this backward pass has already run");
  const std::vector<Edge> targets = edges_for(weights, "weights");
  Deferred work = *std::exchange(work_, std::nullopt);
  std::vector<Edge> roots = work.roots;
  for (const Deferred::Branch& branch : work.branches) {
    for (size_t i = 0; i < branch.edges.size(); ++i) {
      if (branch.edges[i]) roots.push_back(branch.node->edges()[i]);
    }
  }
  Engine(roots, targets, true, {}).resume(work);
}

void backward(TensorList outputs, TensorList seeds, TensorList inputs, BackwardOptions options) {
  const std::vector<Edge> targets = edges_for(inputs, "inputs");
  for (const Tensor& input : inputs) input.retain_grad();
  backward_from(edges_for(outputs, "tensors"), seeds_for(outputs, seeds), targets, options);
}

Tensors grad(TensorList outputs, TensorList inputs, TensorList seeds, BackwardOptions options) {
  return grad_between(edges_for(outputs, "tensors"), edges_for(inputs, "inputs"), seeds_for(outputs, seeds), options);
}

}  // namespace pullback::autograd
