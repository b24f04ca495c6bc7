// Data parallelism: every rank has the whole model and a batch of its own.
#pragma once

#include "pullback/autograd/hooks.h"
#include "pullback/distributed/collectives.h"
#include "pullback/distributed/gradient_sync.h"

namespace pullback::distributed {

/// While it lives, each backward pass that reaches the parameters leaves their `grad` averaged over the group. Buckets
/// of gradients are reduced in place while the pass goes on. A parameter that only some ranks have used counts as zero
/// on the others, and one that none has used keeps no gradient. Parameters may be DTensors on another mesh.
class DataParallel final : public GradientSync {
 public:
  struct Options {
    int64_t bucket_bytes = 25 << 20;
    bool broadcast = true;  ///< Whether all ranks start from the first one's values.
  };

  explicit DataParallel(TensorList parameters, Group group = Group::world())
      : DataParallel(parameters, group, Options()) {}
  DataParallel(TensorList parameters, Group group, const Options& options);
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  ~DataParallel() override;

  bool set_syncing(bool syncing) override { return std::exchange(syncing_, syncing); }
  void synchronize() override;

  /// Once this has been called, a backward pass averages only if a forward pass has asked for it here. One that does
  /// not ask withdraws the earlier requests.
  void note_forward(bool wants_sync) { requests_ = wants_sync ? requests_.value_or(0) + 1 : 0; }

 private:
  struct Bucket {
    std::vector<size_t> parameters;
    size_t missing = 0;  ///< The gradients that have yet to come in this pass.
    comm::Work work = {};
    Tensors grads = {};
    Tensor uses = {};       ///< For each parameter, the share of the ranks that have a gradient for it.
    bool is_stale = false;  ///< A gradient has grown since the bucket was started.
  };

  void before_gradient(size_t bucket);
  void after_gradient(size_t parameter, size_t bucket);
  void begin_round();
  void start_bucket(Bucket& bucket);
  void finish_bucket(Bucket& bucket);

  Tensors parameters_;
  Group group_;
  std::vector<Bucket> buckets_;
  std::vector<autograd::HookHandle> hooks_;
  std::vector<bool> arrived_;
  size_t started_ = 0;         ///< Buckets start in order, which is the same on every rank.
  std::weak_ptr<void> round_;  ///< Lives as long as the pass that will finish the buckets.
  std::optional<int64_t> requests_;
  bool syncing_ = true;
};

/// Gives every rank the first one's values.
void broadcast_values(TensorList tensors, Group group = Group::world());

}  // namespace pullback::distributed
