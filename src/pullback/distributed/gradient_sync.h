// What a pipeline, or anything else that accumulates over several backward passes, needs of data parallelism.
#pragma once

namespace pullback::distributed {

class GradientSync {
 public:
  virtual ~GradientSync() = default;

  /// While it is off, gradients accumulate on each rank alone. Returns the previous setting.
  virtual bool set_syncing(bool syncing) = 0;
  /// Averages what has accumulated, now.
  virtual void synchronize() = 0;
};

}  // namespace pullback::distributed
