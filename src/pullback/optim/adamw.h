// Adam with decoupled weight decay.
#pragma once

#include "pullback/ops/update.h"
#include "pullback/optim/optimizer.h"

namespace pullback::optim {

/// With `{.decoupled = false}` it is plain Adam.
class AdamW : public GroupedOptimizer<AdamOptions> {
 public:
  explicit AdamW(TensorList parameters, const AdamOptions& options = {});
  void step() override;
};

}  // namespace pullback::optim
