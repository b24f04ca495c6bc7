// The mathematics of a run: updating a model, and measuring it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/data/corpus.h"
#include "apps/report/step_log.h"
#include "apps/train/model_partition.h"

namespace pullback::apps {

/// Thrown on all ranks together when a loss, a gradient or a weight is no longer finite.
struct Diverged : Error {
  using Error::Error;
};

/// Sets the default generator to a state that depends only on the seed and the step, so that a checkpoint need not
/// save the generator. Step 0 draws the initial weights. Ranks that need different dropout masks each pass another
/// `stream`.
void seed_step(int64_t seed, int64_t step, int stream = 0);

/// The constructor's arguments must outlive the trainer. All ranks must make the same calls. A run on one rank is a
/// pipeline of one stage.
class Trainer {
 public:
  Trainer(Gpt2& model, const Corpus& corpus, const TrainSettings& settings, const Parallelism& parallelism,
          PassMode mode);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  const pipelining::Executor& pipeline() const { return pipeline_; }

  /// Takes the given step, counted from 1.
  UpdateRecord update(int64_t step);

  /// Returns the mean loss of at most `batches` held-out batches, or nothing if `cancelled` returns true before one of
  /// them.
  std::optional<double> validate(int64_t batches, FunctionRef<bool()> cancelled);

  /// Gathers the weights on the main rank, for a checkpoint. Throws `Diverged` unless they are finite and also give a
  /// finite loss; that second test catches weights that are finite but huge.
  StateDict verified_weights();
  StateDict optimizer_state() const { return partition_.gather_state(optimizer_); }
  void restore_optimizer(const StateDict& state) { partition_.scatter_state(state, optimizer_); }

 private:
  std::vector<pipelining::Stage> local_stages();
  Tensors forward(int stage, TensorList inputs, int microbatch) const;
  /// The sum over all ranks of the losses that `forward` has returned.
  double total_of(const std::vector<Tensors>& losses, std::string_view what) const;

  Gpt2& model_;
  const Corpus& corpus_;
  const TrainSettings& settings_;
  const Parallelism& parallelism_;
  pipelining::Schedule first_schedule_;
  ModelPartition partition_;
  optim::AdamW optimizer_;
  pipelining::Executor pipeline_;
  std::optional<DType> autocast_;
  std::optional<Compiler> compiler_;
  Batch batch_;  ///< The whole current batch, of which each microbatch takes some rows.
  int64_t updates_ = 0;
};

}  // namespace pullback::apps
