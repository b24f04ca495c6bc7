// What a pipeline, or anything else that accumulates over several backward passes, needs of data parallelism.
//
// `parallel/` holds the wrappers that train one model on several ranks. `DataParallel` replicates the parameters and
// averages their gradients. A `ShardedUnit` keeps a shard of each parameter, and gathers the unsharded parameter only
// while it is used. `tensor_parallel.h` cuts single layers. Reduction belongs to the parameters and to the outermost
// backward pass, never to a module's inputs or outputs. No collective depends on what one rank has done alone, so the
// ranks cannot fall out of step.
#pragma once

namespace pullback::distributed {

class GradientSync {
 public:
  virtual ~GradientSync() = default;

  /// While it is off, gradients accumulate on each rank alone. Returns the previous setting.
  virtual bool set_syncing(bool syncing) = 0;
  /// Marks the start and end of a pipeline's step. Within a step, forward and backward passes may run in any order, and
  /// no weight changes.
  virtual void set_in_step(bool /*in_step*/) {}
  /// Averages what has accumulated, now.
  virtual void synchronize() = 0;
};

}  // namespace pullback::distributed
