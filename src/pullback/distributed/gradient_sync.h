// What a pipeline, or anything else that accumulates over several backward passes, needs of data parallelism.
#pragma once

namespace pullback::distributed {

class GradientSync {
 public:
  virtual ~GradientSync() = default;

  /// While it is off, gradients accumulate on each rank alone. Returns the previous setting.
  virtual bool set_syncing(bool syncing) = 0;
  /// Brackets a step in which any part of a forward or backward pass may run at any time, and no weight changes.
  virtual void set_in_step(bool /*in_step*/) {}
  /// Averages what has accumulated, now.
  virtual void synchronize() = 0;
};

}  // namespace pullback::distributed
