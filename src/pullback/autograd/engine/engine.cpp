#include "pullback/autograd/engine/engine.h"

#include <map>
#include <queue>

#include "pullback/autograd/accumulator.h"
#include "pullback/autograd/anomaly.h"
#include "pullback/autograd/engine/gradient_check.h"
#include "pullback/autograd/engine/gradient_sum.h"
#include "pullback/autograd/engine/plain_pass.h"
#include "pullback/autograd/engine/split_backward.h"
#include "pullback/autograd/engine/traversal.h"
#include "pullback/autograd/function/function.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/hooks.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/support/autocast.h"

namespace pullback::autograd {
namespace {

using detail::Deferred;
using detail::Traversal;

constinit std::atomic<uint64_t> passes_started = 0;
class Engine;
constinit thread_local Engine* innermost_pass = nullptr;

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

/// The edges of the unsharded leaves that stand in for the targets. See `NodeExtras::unsharded_accumulators`.
std::vector<Edge> stand_ins_of(ListRef<Edge> targets) {
  std::vector<Edge> edges;
  for (const Edge& target : checked_edges(targets, "inputs")) {
    if (target.node->extras() == nullptr) continue;
    for (const Ref<Node>& node : target.node->extras()->unsharded_accumulators) edges.push_back({node, 0});
  }
  return edges;
}

std::vector<Edge> with_stand_ins(ListRef<Edge> targets) {
  std::vector<Edge> edges = stand_ins_of(targets);
  edges.insert(edges.end(), targets.begin(), targets.end());
  return edges;
}

Traversal traverse(ListRef<Edge> roots, ListRef<Edge> targets, bool accumulate) {
  if (pullback::detail::Recorder* recorder = pullback::detail::thread_state.recorder) recorder->before_backward();
  return {checked_edges(roots, "outputs"), with_stand_ins(targets), accumulate};
}

class Engine final : public BackwardPass {
 public:
  /// If `accumulate`, gradients go to `grad` fields. Otherwise those of the targets are captured.
  Engine(ListRef<Edge> roots, ListRef<Edge> targets, bool accumulate, const BackwardOptions& options)
      : traversal_(traverse(roots, targets, accumulate)),
        accumulate_(accumulate),
        retain_graph_(options.retain_graph.value_or(options.create_graph)),
        create_graph_(options.create_graph),
        grad_mode_(options.create_graph),
        innermost_(innermost_pass, this) {}

  /// If `deferred` is given, the work for edges that lead to no target is stored there for a later pass, and not
  /// dropped.
  void run(ListRef<Edge> roots, TensorList seeds, Deferred* deferred = nullptr) {
    deferred_ = deferred;
    with_capture(nullptr, [&] {
      Tensors starts = conform_seeds(roots, seeds);
      if (defer_whole(roots, starts)) return;
      start(roots, std::move(starts));
      join_calls({});
      finish();
    });
  }

  /// Does the work that an earlier pass deferred. This engine's roots must be all the edges that the earlier pass left.
  void resume(Deferred& work) {
    const auto compiled =
        std::ranges::find_if(work.branches, [](const auto& each) { return each.node->site() != nullptr; });
    with_capture(compiled != work.branches.end() ? compiled->node->site() : nullptr, [&] {
      start(work.roots, conform_seeds(work.roots, std::exchange(work.seeds, {})));
      join_calls(work.branches);
      for (Deferred::Branch& branch : work.branches) {
        drain(branch.node->sequence());
        run_branch(branch);
      }
      finish();
    });
  }

  Tensor captured(const Edge& target) const {
    const auto& grads = traversal_.steps[traversal_.destination_of(target)].grads;
    return grads.empty() ? Tensor() : grads[target.index];
  }

  BackwardPass* outer() const override { return outer_; }
  uint64_t id() const override { return id_; }
  bool has_targets() const override { return traversal_.has_targets(); }
  bool creates_graph() const override { return create_graph_; }
  bool accumulates_into(const Tensor& leaf) const override {
    if (!accumulate_ || !leaf.requires_grad()) return false;
    if (!traversal_.has_targets()) return true;
    const uint32_t step = traversal_.step_of(gradient_edge(leaf).node->sequence());
    return step != Traversal::kNone && traversal_.steps[step].is_target;
  }
  void queue_callback(std::function<void()> callback) override { callbacks_.push_back(std::move(callback)); }
  void queue_milestone(uint64_t sequence, std::function<void()> callback) override {
    milestones_.emplace(sequence, std::move(callback));
  }
  bool reaches(uint64_t sequence) const override {
    const uint32_t step = traversal_.step_of(sequence);
    return step != Traversal::kNone && (traversal_.steps[step].waiting > 0 || traversal_.steps[step].started);
  }

 private:
  /// Runs `pass`. If any of its nodes was made by compiled code, the whole pass runs under that code's capture.
  void with_capture(pullback::detail::CaptureSite* site, FunctionRef<void()> pass) const {
    if (site == nullptr) site = traversal_.site;
    if (site != nullptr) {
      site->capture_backward(pass);
    } else {
      pass();
    }
  }

  /// Lets the recorder do a plain pass at one stroke, which it can if it has seen the like before. Returns whether it
  /// has.
  bool defer_whole(ListRef<Edge> roots, Tensors& starts) {
    pullback::detail::Recorder* recorder = pullback::detail::thread_state.recorder;
    if (recorder == nullptr || create_graph_ || deferred_ != nullptr || observer_ != nullptr) return false;
    const std::optional<detail::PlainPass> pass = detail::PlainPass::of(traversal_, roots, accumulate_);
    std::optional<Tensors> grads = pass ? recorder->defer_pass(*pass, starts) : std::nullopt;
    if (!grads) return false;
    starts.clear();
    for (const Traversal::Step& step : traversal_.steps) {
      if (step.runs && !retain_graph_) step.node->release_saved();
    }
    Tensor* next = grads->begin();
    for (const uint32_t end : pass->ends()) {
      Traversal::Step& step = traversal_.steps[end];
      for (size_t i = 0; i < step.node->outputs.size(); ++i) step.grads.push_back(std::move(*next++));
      if (accumulate_) step.node->run(std::exchange(step.grads, {}), {});
    }
    return true;
  }

  void start(ListRef<Edge> roots, Tensors starts) {
    for (size_t i = 0; i < roots.size(); ++i) {
      const uint32_t destination = traversal_.destination_of(roots[i]);
      if (destination == Traversal::kNone && deferred_ != nullptr) {
        deferred_->roots.push_back(roots[i]);
        deferred_->seeds.push_back(starts[i]);
      }
      deliver(destination, roots[i].index, std::move(starts[i]));
    }
  }

  bool has_joined(ForwardCall* call) const {
    return joined_.contains(call) || (outer_ != nullptr && outer_->has_joined(call));
  }

  /// Calls `ForwardCall::join`, newest call first, on each call that made a node which this pass will run.
  void join_calls(const std::vector<Deferred::Branch>& branches) {
    if (!traversal_.has_calls && branches.empty()) return;
    std::vector<Ref<ForwardCall>> calls;
    const ForwardCall* latest = nullptr;
    const auto add_calls_of = [&](const Node& node) {
      if (node.call() == nullptr || std::exchange(latest, node.call()) == node.call()) return;
      for (ForwardCall* call = node.call(); call != nullptr && !has_joined(call); call = call->outer())
        calls.push_back(joined_.emplace(call, Ref(call)).first->second);
    };
    for (const Traversal::Step& step : traversal_.steps) {
      if (step.runs) add_calls_of(*step.node);
    }
    for (const Deferred::Branch& branch : branches) add_calls_of(*branch.node);
    std::ranges::stable_sort(calls, std::greater(), [](const auto& call) { return call->first_sequence(); });
    for (const Ref<ForwardCall>& call : calls) call->join(*this);
  }

  /// Runs the ready nodes and the milestones, newest first, as long as their sequence numbers are above `limit`.
  void drain(std::optional<uint64_t> limit = {}) {
    while (!ready_.empty() && ready_.top().first > limit) {
      if (is_milestone_above(ready_.top().first)) [[unlikely]] {
        milestones_.extract(milestones_.begin()).mapped()();
        continue;
      }
      const uint32_t step = ready_.top().second;
      ready_.pop();
      visit(traversal_.steps[step]);
    }
    while (is_milestone_above(limit)) milestones_.extract(milestones_.begin()).mapped()();
  }

  bool is_milestone_above(std::optional<uint64_t> sequence) const {
    return !milestones_.empty() && milestones_.begin()->first > sequence;
  }

  void finish() {
    drain();
    // A callback may queue more.
    for (size_t done = 0; done < callbacks_.size();) std::exchange(callbacks_[done++], nullptr)();
  }

  void deliver(uint32_t destination, uint32_t output, Tensor&& grad) {
    if (destination == Traversal::kNone) return;
    Traversal::Step& step = traversal_.steps[destination];
    if (!std::exchange(step.started, true)) step.grads.resize(step.node->outputs.size());
    if (grad.defined()) detail::add_gradient(step.grads[output], std::move(grad));
    // Newer nodes run first, which frees activations in the reverse of the order in which they were made. An
    // accumulator runs at once, because that frees a gradient.
    if (--step.waiting == 0)
      ready_.emplace(step.node->edges().empty() ? UINT64_MAX : step.node->sequence(), destination);
  }

  /// Handles a node whose gradients have all arrived: calls its hooks, runs it if it leads to a target, and delivers
  /// the gradients that it returns.
  void visit(Traversal::Step& step) {
    Node& node = *step.node;
    const Scoped within_call(current_call_, node.call());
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

    if (observer_ != nullptr && node.is_accumulator() && grads[0].defined()) [[unlikely]] {
      const Tensor leaf = static_cast<Accumulator&>(node).leaf();
      if (leaf.defined()) observer_->before_accumulation(leaf, node, *this);
    }

    const uint32_t* destinations = traversal_.destinations.data() + step.first_edge;
    Tensors unwanted;
    Tensors made = run_node(node, destinations, grads, deferred_ != nullptr ? &unwanted : nullptr);
    const bool is_needed_later = deferred_ != nullptr && defer(node, destinations, grads, std::move(unwanted));
    grads.clear();
    if (!retain_graph_ && !is_needed_later) node.release_saved();
    for (size_t i = 0; i < made.size(); ++i) deliver(destinations[i], node.edges()[i].index, std::move(made[i]));
  }

  /// Stores the edges that this pass does not follow in `deferred_`, and returns whether the later pass must run the
  /// node again. If a custom function has already returned a gradient that was not asked for, that gradient is kept for
  /// the later pass: a second call could find the function's state consumed, or repeat its side effects.
  bool defer(Node& node, const uint32_t* destinations, const Tensors& grads, Tensors unwanted) {
    const FunctionContext* function = node.context();
    const bool is_final = function != nullptr && !function->has_read_mask;
    SmallVector<bool, 4> left(node.edges().size(), false);
    for (size_t i = 0; i < left.size(); ++i) {
      const Edge& edge = node.edges()[i];
      if (!edge.node || destinations[i] != Traversal::kNone) continue;
      left[i] = !is_final && (function == nullptr || may_be_dummy(unwanted[i], detail::meta_of(edge)));
      if (left[i] || !unwanted[i].defined()) continue;
      detail::conform_gradient(node, i, unwanted[i]);
      deferred_->roots.push_back(edge);
      deferred_->seeds.push_back(pullback::detail::is_exclusive(unwanted[i]) ? unwanted[i] : unwanted[i].clone());
    }
    if (std::ranges::count(left, true) == 0) return false;
    deferred_->branches.push_back({Ref(&node), grads, std::move(left)});
    return true;
  }

  /// Whether `grad` may be a dummy. A custom function that was told that a gradient is not wanted may return anything
  /// cheap in its place, such as None or zeros.
  static bool may_be_dummy(const Tensor& grad, const detail::ValueMeta& value) {
    return !grad.defined() || grad.shape() != value.shape ||
           (grad.layout() == Layout::strided && !any(grad).item<bool>());
  }

  void run_branch(Deferred::Branch& branch) {
    Node& node = *branch.node;
    const Scoped within_call(current_call_, node.call());
    SmallVector<uint32_t, 4> destinations;
    SmallVector<bool, 8> wanted;
    for (size_t i = 0; i < node.edges().size(); ++i) {
      destinations.push_back(branch.edges[i] ? traversal_.destination_of(node.edges()[i]) : Traversal::kNone);
      wanted.push_back(destinations[i] != Traversal::kNone);
    }
    Tensors made;
    if (std::ranges::count(wanted, true) > 0) made = checked_gradients(node, branch.grads, wanted);
    branch.grads.clear();
    if (!retain_graph_) node.release_saved();
    for (size_t i = 0; i < made.size(); ++i) deliver(destinations[i], node.edges()[i].index, std::move(made[i]));
  }

  /// Runs the node and checks the wanted gradients. If `unwanted` is given, it receives, unchecked, what the node
  /// returned for the other edges.
  static Tensors checked_gradients(Node& node, Tensors& grads, EdgeMask wanted, Tensors* unwanted = nullptr) {
    Tensors made =
        anomaly_detection().enabled ? detail::run_checking_anomalies(node, grads, wanted) : node.run(grads, wanted);
    if (unwanted != nullptr) unwanted->resize(made.size());
    for (size_t i = 0; i < made.size(); ++i) {
      if (!wanted[i]) {
        if (unwanted != nullptr) (*unwanted)[i] = std::move(made[i]);
        made[i] = {};
      } else if (made[i].defined()) {
        detail::conform_gradient(node, i, made[i]);
      }
    }
    return made;
  }

  static Tensors run_node(Node& node, const uint32_t* destinations, Tensors& grads, Tensors* unwanted) {
    SmallVector<bool, 8> wanted;
    for (size_t i = 0; i < node.edges().size(); ++i) wanted.push_back(destinations[i] != Traversal::kNone);
    if (node.extras() != nullptr) detail::run_node_hooks(node, Hook::Moment::before_node, grads);
    // An accumulator takes over a gradient that nothing else holds. This copy prevents that while `after_node` hooks
    // have yet to see the gradient.
    const Tensors received = node.extras() != nullptr && has_hook(node, Hook::Moment::after_node) ? grads : Tensors();
    Tensors made = checked_gradients(node, grads, wanted, unwanted);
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

  Traversal traversal_;
  bool accumulate_;
  bool retain_graph_;
  bool create_graph_;
  Deferred* deferred_ = nullptr;
  GradMode grad_mode_;
  Autocast no_autocast_{std::nullopt};
  // These thread-local variables are looked up once. In a shared library each look-up is a function call, which is too
  // slow to repeat for each node.
  ForwardCall*& current_call_ = detail::current_forward_call;
  detail::AccumulationObserver* observer_ = detail::accumulation_observer;
  Engine* outer_ = innermost_pass;
  Scoped<Engine*> innermost_;
  uint64_t id_ = passes_started++;
  std::priority_queue<std::pair<uint64_t, uint32_t>> ready_;
  std::multimap<uint64_t, std::function<void()>, std::greater<>> milestones_;
  std::vector<std::function<void()>> callbacks_;
  std::map<ForwardCall*, Ref<ForwardCall>> joined_;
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

constinit thread_local detail::AccumulationObserver* detail::accumulation_observer = nullptr;

BackwardPass* BackwardPass::current() { return innermost_pass; }

void backward_from(ListRef<Edge> outputs, TensorList seeds, ListRef<Edge> inputs, BackwardOptions options) {
  Engine(outputs, inputs, true, options).run(outputs, seeds);
}

Tensors grad_between(ListRef<Edge> outputs, ListRef<Edge> inputs, TensorList seeds, BackwardOptions options) {
  check<ValueError>(!inputs.empty(), "grad requires non-empty inputs");
  Engine engine(outputs, inputs, false, options);
  for (const Edge& stand_in : stand_ins_of(inputs)) {
    check<NotImplementedError>(
        !engine.reaches(stand_in.node->sequence()),
        "grad cannot return the gradient of a sharded parameter; call backward(), and read its grad");
  }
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

void WeightHalf::run(TensorList weights, bool retain_graph) {
  check(work_.has_value(), "the weight half of this backward pass has already run");
  const std::vector<Edge> targets = edges_for(weights, "weights");
  Deferred work = retain_graph ? *work_ : *std::exchange(work_, std::nullopt);
  std::vector<Edge> roots = work.roots;
  for (const Deferred::Branch& branch : work.branches) {
    for (size_t i = 0; i < branch.edges.size(); ++i) {
      if (branch.edges[i]) roots.push_back(branch.node->edges()[i]);
    }
  }
  Engine(roots, targets, true, {.retain_graph = retain_graph}).resume(work);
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
