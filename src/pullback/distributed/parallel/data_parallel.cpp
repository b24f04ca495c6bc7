#include "pullback/distributed/parallel/data_parallel.h"

#include <unordered_set>

#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/hooks.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/distributed/parallel/gradient_buckets.h"
#include "pullback/distributed/parallel/parameter_list.h"
#include "pullback/distributed/parallel/pass_end.h"

namespace pullback::distributed {

/// Decides which backward passes average the gradients. Each outermost pass that does so is one round of
/// `GradientBuckets`.
class DataParallel::Reducer : public std::enable_shared_from_this<Reducer> {
 public:
  /// Which passes start a round merely by reaching a parameter, without a node from a `run` that syncs.
  enum class Trigger : uint8_t { every_pass, next_pass, no_pass };

  Reducer(TensorList parameters, Group group, int64_t bucket_bytes) : buckets_(parameters, group, bucket_bytes) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i].requires_grad()) continue;
      hooks_.push_back(autograd::register_hook(parameters[i], [this, i](const Tensor&) {
        if (!round_.expired()) buckets_.before_gradient(i);
        return Tensor();
      }));
      hooks_.push_back(
          autograd::register_post_accumulate_hook(parameters[i], [this, i](const Tensor&) { after_gradient(i); }));
    }
  }

  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  ~Reducer() {
    for (const autograd::HookHandle& hook : hooks_) hook.remove();
  }

  void join(const autograd::BackwardPass& pass, bool syncs) {
    const auto is_wanted = [&](const Tensor& parameter) { return pass.accumulates_into(parameter); };
    if (std::ranges::none_of(buckets_.parameters(), is_wanted)) return;
    if (trigger == Trigger::next_pass) trigger = Trigger::no_pass;
    if (syncs) begin_round();
  }

  void finish_round() {
    if (trigger == Trigger::next_pass) trigger = Trigger::no_pass;
    round_.reset();
    own_reduction ? own_reduction() : buckets_.finish();
    if (scale == 1) return;
    const NoGrad no_grad;
    for (const Tensor& parameter : buckets_.parameters()) {
      if (parameter.grad().defined()) parameter.grad().mul_(scale);
    }
  }

  Trigger trigger = Trigger::every_pass;
  bool syncing = true;
  double scale = 1;
  std::function<void()> own_reduction;

 private:
  void begin_round() {
    if (!syncing || !round_.expired()) return;
    // If reducers share a parameter, their rounds must not reduce its gradient at the same time. So the later one
    // starts its buckets only at the end of the pass, after the earlier one has finished.
    thread_local std::vector<std::weak_ptr<Reducer>> running;
    std::erase_if(running, [](const auto& each) { return each.expired() || each.lock()->round_.expired(); });
    starts_early_ = std::ranges::none_of(running, [&](const auto& each) { return shares_parameter(*each.lock()); });
    running.push_back(weak_from_this());

    const auto self = shared_from_this();
    round_ = detail::at_end_of_pass([self] { self->finish_round(); }, [self] { self->buckets_.abandon(); });
  }

  bool shares_parameter(const Reducer& other) const {
    std::unordered_set<const void*> own;
    for (const Tensor& each : buckets_.parameters()) own.insert(each.impl());
    return std::ranges::any_of(
        other.buckets_.parameters(), [&](const Tensor& each) { return own.contains(each.impl()); });
  }

  void after_gradient(size_t parameter) {
    if (trigger != Trigger::no_pass) begin_round();
    if (round_.expired() || !starts_early_ || own_reduction || !buckets_.after_gradient(parameter)) return;
    // The buckets start at a milestone and not here, so that the parameter's other hooks first see its local `grad`.
    autograd::BackwardPass::current()->queue_milestone(
        UINT64_MAX, [self = shared_from_this()] { self->buckets_.start_complete(); });
  }

  detail::GradientBuckets buckets_;
  std::vector<autograd::HookHandle> hooks_;
  std::weak_ptr<void> round_;  ///< Lives as long as the pass that will finish the buckets.
  bool starts_early_ = true;
};

class DataParallel::Call final : public autograd::ForwardCall {
 public:
  Call(std::shared_ptr<Reducer> reducer, bool syncs) : reducer_(std::move(reducer)), syncs_(syncs) {}

  void join(autograd::BackwardPass& pass) override { reducer_->join(pass, syncs_); }

 private:
  std::shared_ptr<Reducer> reducer_;
  bool syncs_;
};

// The writes do not bump version counters, so a tensor that an earlier forward pass has saved, such as a buffer, stays
// usable.
void broadcast_values(TensorList tensors, Group group, int root) {
  Tensors parts;
  for (const Tensor& tensor : tensors) parts.push_back(autograd::untracked_data(detail::part_of(tensor)));
  if (!parts.empty()) run({.kind = Collective::broadcast, .group = group, .outputs = parts, .root = root});
}

DataParallel::DataParallel(TensorList parameters, Group group, const Options& options) {
  detail::check_parameter_list(parameters, "DataParallel");
  std::string shapes;
  for (const Tensor& each : parameters)
    shapes += fmt::format("{}{}{}", each.dtype(), each.shape(), each.requires_grad());
  const std::vector<std::string> everyones = all_gather_bytes(shapes, group);
  check(std::ranges::count(everyones, shapes) == group.size(),
        "data parallelism needs parameters of the same shapes, dtypes and requires_grad on every rank");
  if (options.broadcast) broadcast_values(parameters, group);
  reducer_ = std::make_shared<Reducer>(parameters, group, options.bucket_bytes);
}

// The graphs of earlier forward passes keep the reducer alive, so it must stop reacting to other passes.
DataParallel::~DataParallel() { sync_only_after_run(); }

bool DataParallel::set_syncing(bool syncing) { return std::exchange(reducer_->syncing, syncing); }

void DataParallel::synchronize() { reducer_->finish_round(); }

void DataParallel::sync_only_after_run() { reducer_->trigger = Reducer::Trigger::no_pass; }

void DataParallel::reduce_with(std::function<void()> reduce) { reducer_->own_reduction = std::move(reduce); }

void DataParallel::scale_averages(double factor) { reducer_->scale = factor; }

void DataParallel::run(bool syncs, FunctionRef<void()> forward) {
  const auto call = make_ref<Call>(reducer_, syncs);
  call->run(forward);
  // The model may return a parameter itself. A backward pass from that meets no node of this call and so does not join
  // it; the trigger covers that case. If the call has made no nodes at all, a pass over its results cannot be told from
  // any other, so every pass averages.
  const bool has_nodes = autograd::Node::next_sequence() != call->first_sequence();
  reducer_->trigger =
      !syncs      ? Reducer::Trigger::no_pass
      : has_nodes ? Reducer::Trigger::next_pass
                  : Reducer::Trigger::every_pass;
}

}  // namespace pullback::distributed
