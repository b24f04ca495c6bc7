#include "apps/train/trainer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "apps/models/model_folder.h"
#include "apps/run/checkpoint.h"

namespace pullback::apps {
namespace {

/// The automatic schedule is tuned on a measured step. The first steps would mislead it, as they compile and allocate.
constexpr int64_t kUpdatesBeforeTuning = 3;

/// Decay would pull the gains of layer norms towards 0, so only matrices get it.
optim::AdamW make_optimizer(const ModelPartition& partition, double weight_decay) {
  constexpr double kBeta2 = 0.99;
  optim::AdamW optimizer(partition.parameters(true), {.beta2 = kBeta2, .weight_decay = weight_decay});
  optimizer.add_group(partition.parameters(false), {.beta2 = kBeta2, .weight_decay = 0});
  return optimizer;
}

double finite_value(const Tensor& scalar, std::string_view what) {
  const auto value = scalar.item<double>();
  check<Diverged>(std::isfinite(value), "the {} became {}", what, std::isnan(value) ? "NaN" : "infinite");
  return value;
}

}  // namespace

void seed_step(int64_t seed, int64_t step, int stream) {
  // --seed is below 2^50, which leaves the higher bits for the stream.
  default_generator().set_state({.seed = static_cast<uint64_t>(seed) | static_cast<uint64_t>(stream) << 50,
                                 .offset = static_cast<uint64_t>(step) << 32});
}

Trainer::Trainer(LanguageModel& model, const PreparedRun& run, const Parallelism& parallelism)
    : model_(model),
      batches_(*run.batches),
      settings_(run.settings),
      parallelism_(parallelism),
      first_schedule_(parallelism.first_schedule(settings_)),
      partition_(model, run.description, run.record.mode.packing, parallelism, first_schedule_),
      optimizer_(make_optimizer(partition_, settings_.weight_decay)),
      pipeline_(first_schedule_, local_stages(), partition_.mesh()["pipeline"].group()) {
  if (run.record.mode.bf16) autocast_ = DType::bfloat16;
  if (run.record.mode.compile) compiler_.emplace(CompileOptions{.fullgraph = true});
}

std::vector<pipelining::Stage> Trainer::local_stages() {
  std::vector<pipelining::Stage> stages;
  for (int stage = 0; stage < first_schedule_.stages; ++stage) {
    if (first_schedule_.rank_of(stage) != partition_.mesh()["pipeline"].coordinate(0)) continue;
    stages.push_back(
        {stage, [this, stage](TensorList inputs, int microbatch) { return forward(stage, inputs, microbatch); }});
  }
  // The executor delays the reduction of gradients until a step's last backward pass. If the step has only one pass,
  // the executor is left out of it, so that the reduction overlaps with that pass.
  if (first_schedule_.stages * first_schedule_.microbatches > 1) stages[0].syncs = partition_.syncs();
  return stages;
}

Tensor Trainer::log_likelihoods(const Tensor& features, const Piece& piece) const {
  Tensors totals;
  for (const Tensor& losses :
       split_with_sizes(model_.losses(features, piece.targets, "none"), IntList(piece.document_lengths))) {
    totals.push_back(-losses.sum());
  }
  return stack(totals);
}

Tensor Trainer::loss_of(const Tensor& features, const Piece& piece, int microbatch) const {
  if (batches_.objective() == Objective::mean_over_tokens)
    return cross_entropy(model_.logits(features).flatten(0, 1), piece.targets.flatten());
  if (batches_.objective() == Objective::sum_over_labels) return model_.losses(features, piece.targets, "sum");
  const Tensor gains = (log_likelihoods(features, piece) - references_[microbatch][0]).view({-1, 2});
  return -logsigmoid(*settings_.beta * (gains.select(1, 0) - gains.select(1, 1))).sum();
}

Tensors Trainer::forward(int stage, TensorList inputs, int microbatch) const {
  const Piece& piece = pieces_[microbatch];
  Pass pass = model_.begin_pass(piece.document_lengths);
  pass.training = purpose_ == Purpose::training;
  pass.uses_adapter = purpose_ != Purpose::reference;
  const auto head = [&](const Tensor& features) {
    if (purpose_ == Purpose::reference) return log_likelihoods(features, piece);
    // The replicas' gradients are averaged and not summed, which their number makes up for.
    return loss_of(features, piece, microbatch) * (piece.weight * parallelism_.data);
  };
  Tensor x;
  const auto run = [&] {
    const Autocast precision(autocast_);
    x = partition_.forward(stage, stage == 0 ? piece.tokens : inputs[0], pass, settings_.recompute == 1, head);
  };
  if (compiler_ && is_grad_enabled()) {
    compiler_->run(run);
  } else {
    run();
  }
  return {x};
}

double Trainer::run_rounds(const Rounds& rounds, bool training) {
  const int64_t own = first_schedule_.microbatches;
  const Tensor total = zeros({}, {DType::float64});
  for (int64_t first = partition_.mesh()["data"].coordinate(0) * own; first < std::ssize(rounds.pieces);
       first += round_width()) {
    pieces_ = std::span(rounds.pieces).subspan(first, own);
    if (batches_.objective() == Objective::sum_over_pairs) {
      purpose_ = Purpose::reference;
      references_ = pipeline_.evaluate();
    }
    purpose_ = training ? Purpose::training : Purpose::validation;
    for (const Tensors& loss : training ? pipeline_.step(false) : pipeline_.evaluate()) total += loss[0];
  }
  distributed::all_reduce(total);
  return finite_value(total, training ? "loss" : "validation loss") / (parallelism_.data * parallelism_.tensor);
}

UpdateRecord Trainer::update(int64_t step) {
  const auto started = std::chrono::steady_clock::now();
  if (updates_++ == kUpdatesBeforeTuning && parallelism_.schedule == kAutomaticSchedule)
    pipeline_.tune(parallelism_.pipeline, pipelining::Placement::one_per_rank);
  seed_step(settings_.seed, step);
  const Rounds rounds = batches_.training_batch(step, round_width());
  if (const int stream = distributed::Group::world().rank() / parallelism_.tensor; parallelism_.ranks() > 1)
    seed_step(settings_.seed, step, stream + 1);

  UpdateRecord record{.loss = run_rounds(rounds, true), .learning_rate = settings_.learning_rates()(step)};
  record.gradient_norm =
      finite_value(partition_.finish_gradients(settings_.clip > 0 ? settings_.clip : INFINITY), "gradient");
  optimizer_.set_lr(record.learning_rate);
  optimizer_.step();
  optimizer_.zero_grad();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - started;
  record.tokens_per_second = rounds.tokens / seconds.count();
  return record;
}

std::optional<double> Trainer::validate(int64_t batches, FunctionRef<bool()> cancelled) {
  double mean = 0;
  for (int64_t index = 0, count = batches_.held_out_batches(batches); index < count; ++index) {
    if (cancelled()) return std::nullopt;
    mean += run_rounds(batches_.held_out_batch(index, batches, round_width()), false);
  }
  return mean;
}

void Trainer::save(RunFolder& folder, int64_t step) {
  validate(1, [] { return false; });
  if (const auto name = partition_.find_non_finite()) fail<Diverged>("{} became NaN or infinite", *name);
  const auto state = step < settings_.steps ? std::optional(partition_.whole_state(optimizer_)) : std::nullopt;
  if (is_main_rank()) {
    save_checkpoint(folder, step, partition_.whole_weights(), state);
  } else {
    fetch_without_saving(partition_.whole_weights(), state);
  }
}

void Trainer::restore_optimizer(const RunFolder& folder, int64_t step) {
  io::SafetensorsReader file(folder.optimizer_file(step));
  try {
    partition_.load_state(file, optimizer_);
  } catch (const ValueError& error) {
    fail<ValueError>("{} does not fit the model: {}", folder.optimizer_file(step).native(), error.what());
  }
}

}  // namespace pullback::apps
