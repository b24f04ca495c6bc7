// The mathematics of a run: updating a model, and measuring it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/report/step_log.h"
#include "apps/train/corpus.h"
#include "apps/train/model_share.h"

namespace pullback::apps {

/// A loss, a gradient or a weight is no longer finite. All ranks learn that together.
struct Diverged : Error {
  using Error::Error;
};

/// Points the default generator at the draws of one step, where step 0 makes the initial weights. Nothing else about
/// random numbers then needs saving for a run to resume. Ranks that must draw differently each take a `stream`.
void seed_step(int64_t seed, int64_t step, int stream = 0);

/// Its arguments must outlive it. All ranks must make the same calls. A run on one rank is a pipeline of one stage.
class Trainer {
 public:
  Trainer(Gpt2& model, const Corpus& corpus, const TrainSettings& settings, const Parallelism& parallelism,
          PassMode mode);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  const pipelining::Executor& pipeline() const { return pipeline_; }

  /// Takes the given step, counted from 1.
  UpdateRecord update(int64_t step);

  /// The mean loss of at most `batches` held-out batches. Nothing if `cancelled` says so between two of them.
  std::optional<double> validate(int64_t batches, FunctionRef<bool()> cancelled);

  /// The whole model, on the lead. Throws unless the weights are finite and give a finite loss, which weights that are
  /// merely huge do not.
  StateDict sound_weights();
  StateDict optimizer_state() const { return share_.gather_state(optimizer_); }
  void restore_optimizer(const StateDict& state) { share_.scatter_state(state, optimizer_); }

 private:
  std::vector<pipelining::Stage> own_stages();
  Tensors forward(int stage, TensorList inputs, int microbatch) const;
  /// The sum over all ranks of the losses that `forward` has returned.
  double total_of(const std::vector<Tensors>& losses, std::string_view what) const;

  Gpt2& model_;
  const Corpus& corpus_;
  const TrainSettings& settings_;
  const Parallelism& parallelism_;
  pipelining::Schedule first_schedule_;
  ModelShare share_;
  optim::AdamW optimizer_;
  pipelining::Executor pipeline_;
  std::optional<DType> autocast_;
  std::optional<Compiler> compiler_;
  Batch batch_;  ///< What all ranks together are working on.
  int64_t updates_ = 0;
};

}  // namespace pullback::apps
