#include "pullback/autograd/checkpoint/checkpoint.h"

#include <map>
#include <mutex>

#include "pullback/autograd/checkpoint/journal.h"
#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/history.h"
#include "pullback/core/generator.h"
#include "pullback/ops/random/twister.h"
#include "pullback/ops/support/autocast.h"

namespace pullback::autograd {
namespace {

/// Keeps each tensor that a second run saves.
class Collector final : public SavedTensorHooks {
 public:
  Ref<Packed> pack(const Tensor& tensor) override { return adopt(tensor, make_ref<Kept>(tensor)); }

  detail::OperandLog::Comparison* comparison = nullptr;
  std::vector<Ref<Packed>> kept;
  std::vector<detail::ValueMeta> metas;

 private:
  struct Kept final : Packed {
    explicit Kept(const Tensor& saved)
        : tensor(detail::without_history(saved)), version(saved.impl()->storage->version()) {}
    Tensor unpack() override {
      check(tensor.impl()->storage->version() == version,
            "checkpoint: a tensor needed for gradient computation has been modified by an inplace operation");
      return tensor;
    }

    Tensor tensor;
    uint32_t version;
  };

  bool is_checkpoint() const override { return true; }
  Ref<Packed> adopt(const Tensor& tensor, Ref<Packed> packed) override {
    if (comparison != nullptr) comparison->rely_on(tensor);
    metas.emplace_back(tensor);
    return kept.emplace_back(std::move(packed));
  }
};

/// One checkpointed call. In the first run it drops each tensor that autograd saves, and leaves a number by which the
/// tensor is found among those of the second run.
class Region final : public RefCounted, public SavedTensorHooks {
 public:
  Region(std::function<Tensors(TensorList)> function, TensorList inputs, CheckpointOptions options)
      : function_(std::move(function)), compare_metadata_(options.compare_metadata), journal_(options.replay_random) {
    for (const Tensor& input : inputs) inputs_.emplace_back(input, detail::SavedTensor::Reader::user);
    if (options.replay_random) random_state_ = default_generator().state();
  }

  Tensors first_run(TensorList inputs) {
    const SavedTensorHooksScope scope(*this);
    Tensors outputs;
    journal_.record(inputs, [&] { outputs = function_(inputs); });
    complete_ = true;
    return outputs;
  }

  Ref<Packed> pack(const Tensor& tensor) override {
    expected_.emplace_back(tensor);
    return make_ref<DroppedTensor>(*this, expected_.size() - 1);
  }

 private:
  using KeptTensors = std::vector<Ref<Packed>>;
  static constexpr uint64_t kOutsidePasses = UINT64_MAX;

  struct DroppedTensor final : Packed {
    DroppedTensor(Region& region, size_t number) : region(&region), number(number) {}
    Tensor unpack() override { return region->take(number); }

    Ref<Region> region;
    size_t number;
  };

  bool is_checkpoint() const override { return true; }
  Ref<Packed> adopt(const Tensor& tensor, Ref<Packed> /*packed*/) override { return pack(tensor); }

  /// Each tensor is handed out once, so it is freed as soon as its node has run.
  Tensor take(size_t number) {
    KeptTensors& kept = kept_for(BackwardPass::current());
    if (number >= kept.size() || !kept[number]) kept = recompute();
    return std::exchange(kept[number], nullptr)->unpack();
  }

  /// The recomputed tensors of one backward pass. Passes may run at the same time, so each has its own list, which is
  /// dropped when the pass ends.
  KeptTensors& kept_for(BackwardPass* pass) {
    const std::scoped_lock lock(mutex_);
    const auto [place, is_new] = recomputed_.try_emplace(pass != nullptr ? pass->id() : kOutsidePasses);
    if (is_new && pass != nullptr) pass->queue_callback([region = Ref(this), id = pass->id()] { region->forget(id); });
    return place->second;
  }

  void forget(uint64_t pass) {
    decltype(recomputed_)::node_type dropped;  // Freeing a tensor can run the host's code, so not under the lock.
    const std::scoped_lock lock(mutex_);
    dropped = recomputed_.extract(pass);
  }

  // Runs the function a second time and returns the tensors that it saves, after checking them against the first run.
  KeptTensors recompute() {
    Tensors inputs;
    for (const detail::SavedTensor& input : inputs_) inputs.push_back(input.unpack(nullptr, true));
    // A batched backward pass recomputes plain tensors, and draws their random numbers as the first run did.
    const Scoped no_transform(pullback::detail::thread_state.level, nullptr);
    Collector collector;
    const auto run = [&](detail::OperandLog::Comparison* comparison) {
      collector = {};
      collector.comparison = comparison;
      std::optional<pullback::detail::ScopedRandomState> replay;
      if (random_state_) replay.emplace(default_generator(), *random_state_);
      const GradMode recording(true);
      const Autocast precision(autocast_);
      const SavedTensorHooksScope scope(collector);
      function_(inputs);
    };
    if (complete_) {
      journal_.replay([&](detail::OperandLog::Comparison& comparison) { run(&comparison); });
    } else {
      run(nullptr);
    }
    // A backward pass inside the function needs its tensors before the first run has saved them all.
    check<CheckpointError>(
        complete_ ? collector.kept.size() == expected_.size() : collector.kept.size() >= expected_.size(),
        "checkpoint: the recomputation saved {} tensors, but the first run {}", collector.kept.size(),
        expected_.size());
    for (size_t i = 0; compare_metadata_ && i < expected_.size(); ++i) {
      const detail::ValueMeta& meta = collector.metas[i];
      check<CheckpointError>(
          meta.shape == expected_[i].shape && meta.dtype == expected_[i].dtype,
          "checkpoint: saved tensor {} was {} of shape {} in the first run, but was recomputed as {} of shape {}", i,
          expected_[i].dtype, expected_[i].shape, meta.dtype, meta.shape);
    }
    return std::move(collector.kept);
  }

  std::function<Tensors(TensorList)> function_;
  bool compare_metadata_;
  bool complete_ = false;
  std::optional<DType> autocast_ = pullback::detail::thread_state.autocast;
  std::vector<detail::SavedTensor> inputs_;
  detail::Journal journal_;
  std::optional<Generator::State> random_state_;
  std::vector<detail::ValueMeta> expected_;
  std::mutex mutex_;
  std::map<uint64_t, KeptTensors> recomputed_;  ///< By the pass's id.
};

}  // namespace

Tensors checkpoint(std::function<Tensors(TensorList)> function, TensorList inputs, CheckpointOptions options) {
  if (!is_grad_enabled() || pullback::detail::thread_state.level != nullptr) return function(inputs);
  return make_ref<Region>(std::move(function), inputs, options)->first_run(inputs);
}

}  // namespace pullback::autograd
