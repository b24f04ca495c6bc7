// The mathematics of a run: updating a model, and measuring it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/gpt2/model.h"
#include "apps/report/step_log.h"
#include "apps/train/corpus.h"
#include "apps/train/settings.h"

namespace pullback::apps {

/// A loss, a gradient or a weight is no longer finite.
struct Diverged : Error {
  using Error::Error;
};

/// Points the default generator at the draws of one step, where step 0 makes the initial weights. Nothing else about
/// random numbers then needs saving for a run to resume.
void seed_step(int64_t seed, int64_t step);

/// Its arguments must outlive it.
class Trainer {
 public:
  Trainer(Gpt2& model, const Corpus& corpus, const TrainSettings& settings, bool compile);

  const Gpt2& model() const { return model_; }
  optim::Optimizer& optimizer() { return optimizer_; }

  /// Takes the given step, counted from 1.
  UpdateRecord update(int64_t step);

  /// The mean loss of at most `batches` held-out batches. Nothing if `cancelled` says so between two of them.
  std::optional<double> validate(int64_t batches, FunctionRef<bool()> cancelled);

  /// Throws unless the weights are finite and give a finite loss, which weights that are merely huge do not.
  void check_sound();

 private:
  /// Runs work compiled, if that was asked for.
  void run(FunctionRef<void()> work) const;
  Gpt2& model_;
  const Corpus& corpus_;
  const TrainSettings& settings_;
  std::vector<Tensor> parameters_;
  optim::AdamW optimizer_;
  std::optional<Compiler> compiler_;
};

}  // namespace pullback::apps
