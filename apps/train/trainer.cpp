#include "apps/train/trainer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "apps/gpt2/model_folder.h"

namespace pullback::apps {
namespace {

/// Decay would pull the gains of layer norms towards 0, so only matrices get it.
optim::AdamW make_optimizer(const std::vector<Tensor>& parameters, double weight_decay) {
  std::vector<Tensor> matrices;
  std::vector<Tensor> vectors;
  for (const Tensor& parameter : parameters) (parameter.dim() > 1 ? matrices : vectors).push_back(parameter);
  constexpr double kBeta2 = 0.99;
  optim::AdamW optimizer(matrices, {.beta2 = kBeta2, .weight_decay = weight_decay});
  optimizer.add_group(vectors, {.beta2 = kBeta2, .weight_decay = 0});
  return optimizer;
}

double finite_value(const Tensor& scalar, std::string_view what) {
  const auto value = scalar.item<double>();
  check<Diverged>(std::isfinite(value), "the {} became {}", what, std::isnan(value) ? "NaN" : "infinite");
  return value;
}

}  // namespace

void seed_step(int64_t seed, int64_t step) {
  default_generator().set_state({.seed = static_cast<uint64_t>(seed), .offset = static_cast<uint64_t>(step) << 32});
}

Trainer::Trainer(Gpt2& model, const Corpus& corpus, const TrainSettings& settings, bool compile)
    : model_(model),
      corpus_(corpus),
      settings_(settings),
      parameters_(model.parameters()),
      optimizer_(make_optimizer(parameters_, settings.weight_decay)) {
  if (compile) compiler_.emplace(CompileOptions{.fullgraph = true});
}

void Trainer::run(FunctionRef<void()> work) const {
  if (compiler_) {
    compiler_->run(work);
  } else {
    work();
  }
}

UpdateRecord Trainer::update(int64_t step) {
  const auto started = std::chrono::steady_clock::now();
  if (!model_.is_training()) model_.train();
  seed_step(settings_.seed, step);
  UpdateRecord record{.learning_rate = settings_.learning_rate(step)};

  // One draw for all the parts, so that the data depends on --batch times --accumulate and not on how that is split.
  const Batch batch = corpus_.draw(settings_.accumulate * settings_.batch);
  for (int64_t part = 0; part < settings_.accumulate; ++part) {
    const auto rows = [&](const Tensor& all) { return all.narrow(0, part * settings_.batch, settings_.batch); };
    Tensor loss;
    run([&] { loss = model_.loss(rows(batch.inputs), rows(batch.targets)) / settings_.accumulate; });
    record.loss += finite_value(loss, "loss");
    loss.backward();
  }
  const double most_norm = settings_.clip > 0 ? settings_.clip : INFINITY;
  record.gradient_norm = finite_value(nn::clip_grad_norm_(parameters_, most_norm), "gradient");
  optimizer_.set_lr(record.learning_rate);
  optimizer_.step();
  optimizer_.zero_grad();

  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - started;
  record.tokens_per_second = batch.inputs.numel() / seconds.count();
  return record;
}

std::optional<double> Trainer::validate(int64_t batches, FunctionRef<bool()> cancelled) {
  const NoGrad no_grad;
  model_.eval();
  const std::vector<int64_t> starts = corpus_.held_out_starts(batches * settings_.batch);
  double total = 0;
  for (std::span rest(starts); !rest.empty();) {
    if (cancelled()) return std::nullopt;
    const size_t count = std::min<size_t>(settings_.batch, rest.size());
    const Batch batch = corpus_.held_out_batch(rest.first(count));
    total += finite_value(model_.loss(batch.inputs, batch.targets), "validation loss") * count;
    rest = rest.subspan(count);
  }
  return total / starts.size();
}

void Trainer::check_sound() {
  validate(1, [] { return false; });
  if (const auto name = find_non_finite(model_.state_dict())) fail<Diverged>("{} became NaN or infinite", *name);
}

}  // namespace pullback::apps
