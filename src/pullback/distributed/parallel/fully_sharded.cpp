#include "pullback/distributed/parallel/fully_sharded.h"

#include <map>

#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/history.h"
#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/distributed/parallel/parameter_list.h"
#include "pullback/distributed/parallel/pass_end.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"

namespace pullback::distributed {
namespace {

using autograd::BackwardPass;
using detail::part_of;

Tensor unsharded_for(const Tensor& shard, const Mesh& mesh, MixedPrecision precision) {
  TensorOptions options = shard.options();
  if (shard.is_floating_point() && precision.parameters) options.dtype = precision.parameters;
  const Mesh& all = mesh_of(shard);
  const int own_dims = all.dims() - mesh.dims();
  if (own_dims == 0) return empty(shard.shape(), options);
  Ints dims;
  for (int dim = 0; dim < own_dims; ++dim) dims.push_back(dim);
  return make_dtensor(shard.shape(), all.sub_mesh(dims), PlacementList(placements_of(shard)).first(own_dims),
                      [&](ShapeRef shape) { return empty(shape, options); });
}

void check_precision(MixedPrecision precision) {
  for (const std::optional<DType> dtype : {precision.parameters, precision.gradients}) {
    if (dtype) check<ValueError>(is_floating(*dtype), "mixed precision needs floating dtypes, got {}", *dtype);
  }
}

/// The node at which a leaf's gradient ends, also while the leaf is frozen. Null if it can have no gradient.
Ref<autograd::Node> accumulator_of(const Tensor& leaf) {
  if (!leaf.is_inexact()) return nullptr;
  const bool is_trained = leaf.requires_grad();
  Ref<autograd::Node> node = autograd::gradient_edge(autograd::detail::make_leaf(leaf)).node;
  leaf.impl()->requires_grad = is_trained;
  return node;
}

}  // namespace

Tensor shard_parameter(const Tensor& parameter, const Mesh& mesh, int axis) {
  check<ValueError>(parameter.dim() > 0, "a parameter without axes cannot be sharded; give it the shape [1]");
  Placements placements = is_dtensor(parameter) ? placements_of(parameter) : Placements();
  Placements added(mesh.dims());
  added.back() = Shard(axis);
  added = detail::checked_placements(added, mesh, parameter.dim());
  placements.append(added.begin(), added.end());

  const NoGrad no_grad;
  const Tensor local = clone(part_of(part_of(parameter), mesh, added), MemoryFormat::contiguous);
  const Mesh all = is_dtensor(parameter) ? Mesh::concatenate(mesh_of(parameter), mesh) : mesh;
  return detail::wrap_local(local, parameter.shape(), all, placements).requires_grad_(parameter.requires_grad());
}

/// The units that the outermost backward pass of this thread has touched, and those that earlier passes have left with
/// gradients. When the pass ends, they are released and reduced in an order that all ranks share.
class ShardedUnit::TouchedUnits {
 public:
  static TouchedUnits& of_thread() {
    thread_local TouchedUnits units;
    return units;
  }

  /// A backward pass must be running.
  void add(ShardedUnit& unit) {
    if (pass_.expired()) pass_ = detail::at_end_of_pass([this] { end(); }, [this] { abandon(); });
    units_.insert_or_assign(unit.order_, unit.weak_from_this());
  }

  /// Finishes the reduction that is in flight, so that `next` can start one. Only one runs at a time, because each
  /// holds its unit's unsharded gradients until it ends.
  void make_way_for(std::weak_ptr<ShardedUnit> next) {
    if (const auto unit = std::exchange(reducing_, std::move(next)).lock()) unit->reducer_.finish(unit->reduction);
  }

 private:
  void end() {
    pass_.reset();
    try {
      for (const auto& [order, entry] : std::map(units_)) {
        if (const auto unit = entry.lock()) unit->end_pass();
      }
      make_way_for({});
    } catch (...) {
      abandon();
      throw;
    }
    std::erase_if(units_, [](const auto& entry) {
      const auto unit = entry.second.lock();
      return !unit || !(unit->backward_.has_unreduced || unit->reducer_.has_deferred());
    });
  }

  void abandon() {
    for (const auto& [order, entry] : std::exchange(units_, {})) {
      if (const auto unit = entry.lock()) unit->abandon_pass();
    }
  }

  std::map<std::pair<uint64_t, int64_t>, std::weak_ptr<ShardedUnit>> units_;
  std::weak_ptr<ShardedUnit> reducing_;
  std::weak_ptr<void> pass_;
};

/// A run that is not nested in another. It records the sequence numbers at which each run within it began and ended,
/// and a backward pass replays that list in reverse. The collectives of the backward pass thus follow from those of the
/// forward pass, which all ranks share, and not from what this rank's graph happens to reach.
class ShardedUnit::OutermostRun final : public autograd::ForwardCall {
 public:
  static void begin_run(ShardedUnit& unit) {
    Ref<OutermostRun>& outermost = of_thread();
    if (!outermost) {
      outermost = make_ref<OutermostRun>();
      outermost->begin();
    }
    outermost->open_.push_back(outermost->events_.size());
    outermost->events_.push_back({unit.shared_from_this(), autograd::Node::next_sequence()});
    outermost->runs_.push_back(unit.weak_from_this());
  }

  /// Prefetches for the run that has followed the latest one before, if this run has gone the same way so far.
  static void prefetch_next() {
    OutermostRun& outermost = *of_thread();
    const auto &last = outermost.events_[0].unit->last_runs_, &runs = outermost.runs_;
    if (runs.size() >= last.size() || last[runs.size() - 1].lock() != runs.back().lock()) return;
    const std::shared_ptr<ShardedUnit> next = last[runs.size()].lock();
    if (!next || !next->gathered_.gains_from_prefetch()) return;
    next->prefetch();
    outermost.prefetched_.push_back(next);
  }

  /// Ends the innermost open run, and returns whether a backward pass may later go through it.
  static bool end_run(TensorList inputs) {
    const Ref<OutermostRun> outermost = of_thread();
    check(static_cast<bool>(outermost), "after_forward needs a before_forward on the same thread");
    const size_t first = outermost->open_.back();
    const std::shared_ptr<ShardedUnit> unit = outermost->events_[first].unit;
    const uint64_t sequence = autograd::Node::next_sequence();
    // Whether the run has made nodes can differ between the ranks, so it matters only if no parameter or input requires
    // grad.
    const bool has_backward =
        is_grad_enabled() &&
        (std::ranges::any_of(unit->unsharded_, &Tensor::requires_grad) ||
         std::ranges::any_of(inputs, &Tensor::requires_grad) || sequence != outermost->events_[first].sequence);
    outermost->events_[first].has_backward = has_backward;
    outermost->events_.push_back({unit, sequence, true, has_backward});
    outermost->open_.pop_back();
    if (!outermost->open_.empty()) return has_backward;
    std::exchange(of_thread(), nullptr)->end();
    unit->last_runs_ = std::move(outermost->runs_);
    for (const auto& guessed : std::exchange(outermost->prefetched_, {})) {
      if (!guessed->gathered_.is_resident()) guessed->gathered_.release();
    }
    return has_backward;
  }

  // The forward pass may itself start a backward pass, for example to get forces from an energy. Runs that are still
  // open then are skipped.
  void join(BackwardPass& pass) override {
    const auto is_entered = [](const Event& event) { return event.has_backward && event.is_end; };
    for (auto at = events_.rbegin(); at != events_.rend(); ++at) {
      const Event& event = *at;
      if (!event.has_backward) continue;
      const std::shared_ptr<ShardedUnit>& unit = event.unit;
      if (event.is_end) {
        unit->expect_backward();
        const auto later = std::find_if(at + 1, events_.rend(), is_entered);
        pass.queue_milestone(event.sequence, [unit, next = later != events_.rend() ? later->unit : nullptr] {
          unit->enter_backward(next.get());
        });
        continue;
      }
      const bool accumulates = std::ranges::any_of(
          unit->unsharded_, [&](const Tensor& parameter) { return pass.accumulates_into(parameter); });
      pass.queue_milestone(event.sequence, [unit, accumulates, creates_graph = pass.creates_graph()] {
        unit->leave_backward(accumulates, creates_graph);
      });
    }
  }

 private:
  struct Event {
    std::shared_ptr<ShardedUnit> unit;
    uint64_t sequence;
    bool is_end = false;
    bool has_backward = false;
  };

  static Ref<OutermostRun>& of_thread() {
    thread_local Ref<OutermostRun> outermost;
    return outermost;
  }

  std::vector<Event> events_;
  std::vector<size_t> open_;  ///< For each open run, the index in `events_` of its beginning.
  std::vector<std::weak_ptr<ShardedUnit>> runs_;
  std::vector<std::shared_ptr<ShardedUnit>> prefetched_;
};

ShardedUnit::ShardedUnit(TensorList shards, Tensors unsharded, const Mesh& mesh, int64_t number,
                         MixedPrecision precision)
    : shards_(shards.begin(), shards.end()),
      unsharded_(std::move(unsharded)),
      order_(mesh.group(-1).state().context, number),
      gathered_(shards_, unsharded_, mesh.group(-1), number, *this),
      reducer_(shards_, unsharded_, mesh, gathered_, precision.gradients) {
  const auto on_gradient = [this](TensorList, TensorList) {
    backward_.has_unreduced = true;
    TouchedUnits::of_thread().add(*this);
    return Tensors();
  };
  for (size_t i = 0; i < unsharded_.size(); ++i) {
    const Ref<autograd::Node> accumulator = accumulator_of(unsharded_[i]);
    if (!accumulator) continue;
    hooks_.push_back(
        autograd::register_hook(*accumulator, {.moment = autograd::Hook::Moment::accumulated, .call = on_gradient}));
    accumulator_of(shards_[i])->ensure_extras().unsharded_accumulators.push_back(accumulator);
  }
}

ShardedUnit::~ShardedUnit() {
  for (const autograd::HookHandle& hook : hooks_) hook.remove();
  for (size_t i = 0; i < unsharded_.size(); ++i) {
    if (const Ref<autograd::Node>& node = shards_[i].impl()->history.node)
      std::erase(node->ensure_extras().unsharded_accumulators, unsharded_[i].impl()->history.node);
  }
}

int64_t ShardedUnit::reserve_number(const Mesh& mesh) { return mesh.group(-1).state().sharded_units++; }

std::shared_ptr<ShardedUnit> ShardedUnit::over(TensorList parameters, const Mesh& mesh, MixedPrecision precision,
                                               IntList axes) {
  check_precision(precision);
  detail::check_parameter_list(parameters, "ShardedUnit");
  check<ValueError>(axes.empty() || axes.size() == parameters.size(), "ShardedUnit: got {} axes for {} parameters",
                    axes.size(), parameters.size());
  Tensors shards;
  for (size_t i = 0; i < parameters.size(); ++i)
    shards.push_back(shard_parameter(parameters[i], mesh, axes.empty() ? 0 : static_cast<int>(axes[i])));
  // The parameters give up their values only now, when `shard_parameter` has accepted all of them.
  for (size_t i = 0; i < shards.size(); ++i)
    parameters[i].impl()->take_elements_of(*unsharded_for(shards[i], mesh, precision).impl());
  return std::shared_ptr<ShardedUnit>(
      new ShardedUnit(shards, {parameters.begin(), parameters.end()}, mesh, reserve_number(mesh), precision));
}

std::shared_ptr<ShardedUnit> ShardedUnit::of_shards(TensorList shards, const Mesh& mesh, std::optional<int64_t> number,
                                                    MixedPrecision precision) {
  check_precision(precision);
  detail::check_parameter_list(shards, "ShardedUnit");
  std::shared_ptr<ShardedUnit> unit;
  compiler::outside_capture("a sharded module runs for the first time", [&] {
    // The unsharded parameters outlive this call, so they must not belong to its transform or inference mode.
    const Scoped plain_state(pullback::detail::thread_state, {});
    Tensors unsharded;
    for (const Tensor& shard : shards) {
      check(shard.device() == Device::cpu,
            "sharded parameters are still on the meta device; call to_empty() and initialise them");
      unsharded.push_back(unsharded_for(shard, mesh, precision).requires_grad_(shard.requires_grad()));
    }
    unit.reset(new ShardedUnit(shards, std::move(unsharded), mesh, number ? *number : reserve_number(mesh), precision));
  });
  return unit;
}

StateDict ShardedUnit::with_shards(StateDict state) const {
  for (auto& [name, tensor] : state) {
    for (size_t i = 0; i < unsharded_.size(); ++i) {
      if (&tensor.impl()->storage->root() == &unsharded_[i].impl()->storage->root()) tensor = shards_[i].detach();
    }
  }
  return state;
}

void ShardedUnit::report_use() {
  gathered_.share_requires_grad();
  const bool in_use = users_.need_parameters();
  if (std::exchange(is_in_use_, in_use) != in_use && on_use) on_use(in_use);
}

void ShardedUnit::release_if_idle() {
  if (syncing_ && users_.allow_release()) gathered_.release();
}

// Outside a backward pass the shards may change at any time, so the unsharded parameters are gathered anew for each
// use.
void ShardedUnit::run_resident(FunctionRef<void()> op) {
  const auto self = shared_from_this();
  gathered_.gather();
  if (BackwardPass::current() != nullptr) {
    TouchedUnits::of_thread().add(*this);
    op();
    return;
  }
  try {
    compiler::outside_capture("a sharded parameter is used outside its module", op);
  } catch (...) {
    gathered_.release();
    throw;
  }
  gathered_.release();
}

void ShardedUnit::refresh_for_pointer() {
  gathered_.gather();
  if (BackwardPass::current() != nullptr) {
    TouchedUnits::of_thread().add(*this);
  } else {
    gathered_.release(true);
  }
}

void ShardedUnit::gather() {
  gathered_.gather();
  users_.is_held = true;
  report_use();
}

void ShardedUnit::release() {
  const bool was_held = std::exchange(users_.is_held, false);
  report_use();
  if (users_.is_running() || users_.step != Step::outside) return;
  gathered_.release();
  // The shards may be used next, so the ranks compare their writes now.
  if (was_held) gathered_.compare_writes();
}

void ShardedUnit::prefetch() {
  gathered_.prefetch();
  if (BackwardPass::current() != nullptr) TouchedUnits::of_thread().add(*this);
}

void ShardedUnit::set_in_step(bool in_step) {
  users_.step = in_step ? Step::before_gather : Step::outside;
  report_use();
  release_if_idle();
}

void ShardedUnit::before_forward() {
  const bool in_pass = BackwardPass::current() != nullptr;
  const bool is_current = gathered_.is_resident() && (users_.is_running() || users_.step == Step::gathered);
  if (!is_current) gathered_.gather();
  if (users_.step == Step::before_gather) users_.step = Step::gathered;
  if (in_pass) TouchedUnits::of_thread().add(*this);
  OutermostRun::begin_run(*this);
  OutermostRun::prefetch_next();
  ++users_.forward_runs;
  report_use();
}

void ShardedUnit::after_forward(TensorList inputs) {
  const bool has_backward = OutermostRun::end_run(inputs);
  --users_.forward_runs;
  users_.is_held = false;
  report_use();
  gathered_.keep_writes();
  // A checkpoint runs the forward pass again just before the backward pass needs the parameters.
  const bool is_needed_soon = !release_after_forward || BackwardPass::current() != nullptr;
  if (!(has_backward && is_needed_soon)) release_if_idle();
}

Tensors ShardedUnit::run(TensorList inputs, FunctionRef<Tensors()> forward) {
  before_forward();
  Tensors outputs;
  try {
    outputs = forward();
  } catch (...) {
    after_forward(inputs);
    throw;
  }
  after_forward(inputs);
  return outputs;
}

void ShardedUnit::expect_backward() {
  TouchedUnits::of_thread().add(*this);
  ++backward_.expected_runs;
  gathered_.share_requires_grad();
  gathered_.note_writes_to_shards();
}

void ShardedUnit::enter_backward(ShardedUnit* next) {
  if (!gathered_.is_resident()) gathered_.gather();
  if (backward_prefetches.empty() && next != nullptr && next->gathered_.gains_from_prefetch()) next->prefetch();
  for (const std::weak_ptr<ShardedUnit>& each : backward_prefetches) {
    if (const auto unit = each.lock()) unit->prefetch();
  }
  ++users_.backward_runs;
  report_use();
}

void ShardedUnit::leave_backward(bool accumulates, bool creates_graph) {
  --users_.backward_runs;
  --backward_.expected_runs;
  backward_.has_unreduced |= accumulates;
  if (accumulates) reducer_.note_trained();
  backward_.creates_graph |= creates_graph;
  report_use();
  if (!backward_.creates_graph) release_if_idle();
  if (backward_.expected_runs == 0 && backward_.has_unreduced && syncing_) start_reduction();
}

void ShardedUnit::end_pass() {
  if (!std::exchange(backward_.creates_graph, false)) release_if_idle();
  if (!syncing_) reducer_.hold_gradients();
  if (syncing_ && (backward_.has_unreduced || (reducer_.has_deferred() && reduction.between_replicas)))
    start_reduction();
}

void ShardedUnit::abandon_pass() {
  users_.backward_runs = 0;
  backward_ = {};
  report_use();
  reducer_.abandon();
}

void ShardedUnit::start_reduction() {
  TouchedUnits::of_thread().make_way_for(weak_from_this());
  backward_.has_unreduced = false;
  reducer_.start();
}

void ShardedUnit::synchronize() {
  if (!users_.is_running()) gathered_.release();
  start_reduction();
  TouchedUnits::of_thread().make_way_for({});
}

}  // namespace pullback::distributed
