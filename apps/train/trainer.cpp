#include "apps/train/trainer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "apps/models/gpt2/model_folder.h"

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

Trainer::Trainer(Gpt2& model, const Corpus& corpus, const TrainSettings& settings, const Parallelism& parallelism,
                 PassMode mode)
    : model_(model),
      corpus_(corpus),
      settings_(settings),
      parallelism_(parallelism),
      first_schedule_(parallelism.first_schedule(settings)),
      partition_(model, parallelism, first_schedule_),
      optimizer_(make_optimizer(partition_, settings.weight_decay)),
      pipeline_(first_schedule_, local_stages(), partition_.mesh()["pipeline"].group()) {
  if (mode.bf16) autocast_ = DType::bfloat16;
  if (mode.compile) compiler_.emplace(CompileOptions{.fullgraph = true});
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

// The batch's rows are divided among all microbatches of all replicas, and each piece's loss is weighted by its share
// of the rows. The weight is also multiplied by the number of replicas, because their gradients are averaged and not
// summed.
Tensors Trainer::forward(int stage, TensorList inputs, int microbatch) const {
  const int64_t rows = batch_.inputs.size(0), pieces = int64_t{parallelism_.data} * first_schedule_.microbatches;
  const int64_t piece = int64_t{partition_.mesh()["data"].coordinate(0)} * first_schedule_.microbatches + microbatch;
  const int64_t first = rows * piece / pieces, count = rows * (piece + 1) / pieces - first;
  // The last held-out batch may leave a piece empty, which still has to take part.
  const auto local_rows = [&](const Tensor& all) { return all.narrow(0, first, std::max<int64_t>(count, 1)); };
  const double weight = static_cast<double>(count * parallelism_.data) /
                        static_cast<double>(rows * (is_grad_enabled() ? settings_.accumulate : 1));
  Tensor x;
  const auto pass = [&] {
    const Autocast precision(autocast_);
    x = partition_.forward(stage, stage == 0 ? local_rows(batch_.inputs) : inputs[0]);
    if (stage == first_schedule_.stages - 1)
      x = cross_entropy(x.flatten(0, 1), local_rows(batch_.targets).flatten()) * weight;
  };
  if (compiler_ && is_grad_enabled()) {
    compiler_->run(pass);
  } else {
    pass();
  }
  return {x};
}

double Trainer::total_of(const std::vector<Tensors>& losses, std::string_view what) const {
  const Tensor total = zeros({}, {DType::float64});
  for (const Tensors& loss : losses) total += loss[0];
  distributed::all_reduce(total);
  return finite_value(total, what) / (parallelism_.data * parallelism_.tensor);
}

UpdateRecord Trainer::update(int64_t step) {
  const auto started = std::chrono::steady_clock::now();
  if (updates_++ == kUpdatesBeforeTuning && parallelism_.schedule == kAutomaticSchedule)
    pipeline_.tune(parallelism_.pipeline, pipelining::Placement::one_per_rank);
  if (!model_.is_training()) model_.train();
  seed_step(settings_.seed, step);
  UpdateRecord record{.learning_rate = settings_.learning_rate(step)};

  // One draw for all the parts, so that the data depends on --batch times --accumulate and not on how that is split.
  const Batch all = corpus_.draw(settings_.accumulate * settings_.batch);
  if (const int stream = distributed::Group::world().rank() / parallelism_.tensor; parallelism_.ranks() > 1)
    seed_step(settings_.seed, step, stream + 1);
  for (int64_t part = 0; part < settings_.accumulate; ++part) {
    const auto rows = [&](const Tensor& both) { return both.narrow(0, part * settings_.batch, settings_.batch); };
    batch_ = {rows(all.inputs), rows(all.targets)};
    record.loss += total_of(pipeline_.step(false), "loss");
  }
  record.gradient_norm =
      finite_value(partition_.finish_gradients(settings_.clip > 0 ? settings_.clip : INFINITY), "gradient");
  optimizer_.set_lr(record.learning_rate);
  optimizer_.step();
  optimizer_.zero_grad();

  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - started;
  record.tokens_per_second = all.inputs.numel() / seconds.count();
  return record;
}

std::optional<double> Trainer::validate(int64_t batches, FunctionRef<bool()> cancelled) {
  model_.eval();
  const std::vector<int64_t> starts = corpus_.held_out_starts(batches * settings_.batch);
  double total = 0;
  for (std::span rest(starts); !rest.empty();) {
    if (cancelled()) return std::nullopt;
    const size_t count = std::min<size_t>(settings_.batch, rest.size());
    batch_ = corpus_.held_out_batch(rest.first(count));
    total += total_of(pipeline_.evaluate(), "validation loss") * count;
    rest = rest.subspan(count);
  }
  return total / starts.size();
}

StateDict Trainer::verified_weights() {
  validate(1, [] { return false; });
  StateDict weights = partition_.gather_weights();
  const std::string name = distributed::broadcast_bytes(find_non_finite(weights).value_or(""), 0);
  check<Diverged>(name.empty(), "{} became NaN or infinite", name);
  return weights;
}

}  // namespace pullback::apps
