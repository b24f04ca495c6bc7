// Adam with decoupled weight decay.
#pragma once

#include "pullback/ops/optim/adam.h"
#include "pullback/optim/optimizer.h"

namespace pullback::optim {

/// With `{.weight_decay = 0, .decoupled = false}` it is Adam with its usual defaults.
class AdamW : public GroupedOptimizer<AdamOptions> {
 public:
  explicit AdamW(TensorList parameters, const AdamOptions& options = {});
  void step() override;
};

}  // namespace pullback::optim
