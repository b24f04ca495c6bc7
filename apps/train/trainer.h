// The mathematics of a run: updating a model, and measuring it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/report/step_log.h"
#include "apps/train/model_partition.h"
#include "apps/train/prepared_run.h"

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
  /// Loads this rank's part of the model, or draws it.
  Trainer(LanguageModel& model, const PreparedRun& run, const Parallelism& parallelism);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  const pipelining::Executor& pipeline() const { return pipeline_; }
  const ModelPartition& partition() const { return partition_; }

  /// Takes the given step, counted from 1.
  UpdateRecord update(int64_t step);

  bool has_held_out() const { return batches_.held_out_batches(1) > 0; }
  /// Returns the mean loss of at most `batches` held-out batches, or nothing if `cancelled` returns true before one of
  /// them.
  std::optional<double> validate(int64_t batches, FunctionRef<bool()> cancelled);

  /// Replaces the folder's checkpoint, which the main rank writes. Throws `Diverged` unless the weights are finite and
  /// also give a finite loss on held-out data; that second test catches weights that are finite but huge.
  void save(RunFolder& folder, int64_t step);
  /// Loads the optimizer's state from the folder's checkpoint of that step.
  void restore_optimizer(const RunFolder& folder, int64_t step);

 private:
  std::vector<pipelining::Stage> local_stages();
  Tensors forward(int stage, TensorList inputs, int microbatch) const;
  Tensor loss_of(const Tensor& features, const Piece& piece, int microbatch) const;
  /// The log-probability of each document's labelled tokens.
  Tensor log_likelihoods(const Tensor& features, const Piece& piece) const;
  /// Returns the batch's loss over all ranks. In `training`, it also adds to the gradients.
  double run_rounds(const Rounds& rounds, bool training);
  int64_t round_width() const { return int64_t{parallelism_.data} * first_schedule_.microbatches; }

  LanguageModel& model_;
  const Batches& batches_;
  const TrainSettings& settings_;
  const Parallelism& parallelism_;
  pipelining::Schedule first_schedule_;
  ModelPartition partition_;
  optim::AdamW optimizer_;
  pipelining::Executor pipeline_;
  std::optional<DType> autocast_;
  std::optional<Compiler> compiler_;

  /// What the forward passes are for at the moment. DPO's reference is the model with its adapter off.
  enum class Purpose : uint8_t { training, validation, reference } purpose_ = Purpose::training;
  std::span<const Piece> pieces_;    ///< This replica's part of the current round, one for each microbatch.
  std::vector<Tensors> references_;  ///< For DPO: each microbatch's `log_likelihoods` under the reference.
  int64_t updates_ = 0;
};

}  // namespace pullback::apps
