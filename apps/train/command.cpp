#include "apps/train/command.h"

#include <unistd.h>

#include "apps/generate/continuation.h"
#include "apps/report/console.h"
#include "apps/train/checkpoint.h"
#include "apps/train/run_plan.h"
#include "apps/train/training_loop.h"

namespace pullback::apps {
namespace {

/// Linux grants memory that it does not have and later kills the process, with no message. This is a lower bound.
void check_fits_in_memory(const Gpt2& model, const TrainSettings& settings) {
  const Gpt2Config& config = model.config();
  const double weights = 4.0 * model.parameter_count();  // With their gradients and AdamW's two moments.
  const double saved_for_token = config.layers * (8.0 * config.width + 2.0 * config.hidden) + config.vocabulary;
  const double token_ids = 4.0 * settings.accumulate;
  const double needed = sizeof(float) * (weights + (saved_for_token + token_ids) * settings.batch * settings.context);
  const double present = static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  check<OutOfMemoryError>(
      needed <= present,
      "this run needs at least {:.1f} GB of memory, and the machine has {:.1f} GB; use a smaller "
      "--batch (with --accumulate), --context or model",
      needed / 1e9, present / 1e9);
}

Gpt2 starting_model(const RunPlan& plan, const RunFolder& folder) {
  Gpt2 model(plan.description.config);
  check_fits_in_memory(model, plan.settings);
  if (plan.checkpoint || !plan.record.init.empty()) {
    load_weights(plan.checkpoint ? folder.path() : plan.record.init, model);
  } else {
    seed_step(plan.settings.seed, 0);
    model.initialise();
  }
  return model;
}

void prepare_folder(RunFolder& folder, const RunPlan& plan) {
  if (!plan.checkpoint) folder.clear();
  folder.remove_leftovers(plan.checkpoint);
  io::replace_file(folder.record_file(), format_run_record(plan.record));
  if (!plan.checkpoint) write_description(folder.path(), plan.description);
}

void announce(const RunPlan& plan, const Gpt2& model, const RunFolder& folder) {
  const TrainSettings& settings = plan.settings;
  inform(fmt::format("model: {} layers, {} heads, width {}, {} parameters\n", settings.layers, settings.heads,
                     settings.width, with_commas(model.parameter_count())));
  inform(fmt::format("text: {} tokens to train on, {} held out{}\n", with_commas(plan.corpus.training_tokens()),
                     with_commas(plan.corpus.held_out_tokens()),
                     plan.record.text_files.empty() ? " (Pullback's manual; name your own with --text)" : ""));
  inform(fmt::format("run: {} steps of {} tokens on {} thread{}, into {}\n", with_commas(settings.steps),
                     with_commas(settings.accumulate * settings.batch * settings.context), settings.threads,
                     settings.threads == 1 ? "" : "s", printable(folder.path().native())));
  if (plan.checkpoint) inform(fmt::format("resuming after step {}\n", *plan.checkpoint));
}

void print_sample(Gpt2& model, const RunPlan& plan) {
  if (plan.settings.sample_tokens == 0) return;
  model.eval();
  Continuation continuation(model, plan.description, {}, {.seed = static_cast<uint64_t>(plan.settings.seed)});
  std::string bytes;
  for (int64_t i = 0; i < plan.settings.sample_tokens; ++i) {
    const auto token = continuation.next();
    if (!token) break;
    bytes += plan.description.tokenizer.decode(*token);
  }
  inform(fmt::format("\nsample:\n{}\n\n", printable(bytes)));
}

}  // namespace

int run_train(const TrainRequest& request) {
  RunFolder folder(!request.out.empty() ? request.out
                   : request.resume     ? latest_default_folder()
                                        : next_default_folder());
  const RunPlan plan = plan_run(request, folder);
  const TrainSettings& settings = plan.settings;
  set_num_threads(static_cast<int>(settings.threads));
  Gpt2 model = starting_model(plan, folder);
  Trainer trainer(model, plan.corpus, settings, request.compile);
  if (plan.checkpoint && plan.checkpoint < settings.steps)
    restore_optimizer(folder, *plan.checkpoint, trainer.optimizer());

  prepare_folder(folder, plan);
  announce(plan, model, folder);
  if (request.resume && !plan.checkpoint) inform("no checkpoint; starting from step 0\n");
  const RunOutcome outcome = train_until_done(
      trainer, settings, folder, {.checkpoint = plan.checkpoint, .pretrained = !plan.record.init.empty()});
  const std::string where = printable(folder.path().native());
  if (outcome.signal != 0) {
    inform(fmt::format("stopped and saved after step {}; continue with --resume --out {}\n", outcome.step, where));
    return outcome.signal;
  }
  print_sample(model, plan);
  inform(fmt::format("saved in {}: the model, log.jsonl and loss.svg\n", where));
  inform(fmt::format("validation loss: {:.4f}\n", *outcome.validation_loss));
  return 0;
}

}  // namespace pullback::apps
