// Stochastic gradient descent, with momentum if wanted.
#pragma once

#include "pullback/ops/optim/sgd.h"
#include "pullback/optim/optimizer.h"

namespace pullback::optim {

class Sgd : public GroupedOptimizer<SgdOptions> {
 public:
  explicit Sgd(TensorList parameters, const SgdOptions& options = {});
  void step() override;
  /// Empty without momentum.
  StateDict blank_state_dict() const override;
};

}  // namespace pullback::optim
