// Adam, with and without decoupled weight decay.
#pragma once

#include "pullback/ops/optim/adam.h"
#include "pullback/optim/optimizer.h"

namespace pullback::optim {

class AdamW : public GroupedOptimizer<AdamOptions> {
 public:
  explicit AdamW(TensorList parameters, const AdamOptions& options = {});
  void step() override;
};

/// `AdamOptions` with Adam's defaults: there is no weight decay, and one that is asked for is added to the gradient.
struct PlainAdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool maximize = false;

  operator AdamOptions() const { return {lr, beta1, beta2, eps, weight_decay, false, maximize}; }
};

class Adam : public AdamW {
 public:
  explicit Adam(TensorList parameters, const PlainAdamOptions& options = {}) : AdamW(parameters, options) {}
  void add_group(TensorList parameters, const PlainAdamOptions& options) { AdamW::add_group(parameters, options); }
};

}  // namespace pullback::optim
