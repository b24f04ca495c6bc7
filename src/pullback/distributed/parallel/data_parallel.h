// Data parallelism: every rank has the whole model and a batch of its own.
#pragma once

#include <functional>

#include "pullback/base/function_ref.h"
#include "pullback/distributed/collectives/collectives.h"
#include "pullback/distributed/parallel/gradient_sync.h"

namespace pullback::distributed {

/// While this lives, each backward pass that reaches the parameters leaves their `grad` averaged over the group.
/// Buckets of gradients are reduced in place while the pass goes on, and the rest when the outermost pass ends. A
/// parameter that only some ranks have used counts as zero on the others, and one that no rank has used gets no
/// gradient. Parameters may be DTensors on another mesh. A gradient stays sparse unless some rank has a dense one.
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

  bool set_syncing(bool syncing) override;
  void synchronize() override;

  /// Runs the model's forward pass. If `syncs` is set, every backward pass over anything that it has computed averages
  /// the gradients, even on a rank where that pass reaches no parameter.
  void run(bool syncs, FunctionRef<void()> forward);
  /// From now on, gradients are averaged only by backward passes that follow a `run` with `syncs` set.
  void sync_only_after_run();
  /// From now on, `reduce` combines the ranks' gradients in place of the buckets. It runs when the outermost pass ends,
  /// so its collectives have the same place among the others on every rank.
  void reduce_with(std::function<void()> reduce);
  /// From now on, multiplies the averages by `factor`. This can leave out ranks that have no inputs.
  void scale_averages(double factor);

 private:
  class Reducer;
  class Call;

  std::shared_ptr<Reducer> reducer_;
};

/// Gives every rank the values of the member `root`.
void broadcast_values(TensorList tensors, Group group = Group::world(), int root = 0);

}  // namespace pullback::distributed
