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
  if (plan.checkpoint && is_lead()) check_weights_intact(folder, *plan.checkpoint);
  if (plan.checkpoint || !plan.record.init.empty()) {
    load_weights(plan.checkpoint ? folder.path() : plan.record.init, model);
  } else {
    seed_step(plan.settings.seed, 0);
    model.initialise();
  }
  return model;
}

void prepare_folder(RunFolder& folder, const RunPlan& plan) {
  if (!plan.checkpoint) folder.begin_new_run();
  folder.remove_leftovers(plan.checkpoint);
  io::replace_file(folder.record_file(), format_run_record(plan.record));
  if (!plan.checkpoint) write_description(folder.working_path(), plan.description);
}

void announce(const RunPlan& plan, const Gpt2& model, const RunFolder& folder, int64_t ranks) {
  const TrainSettings& settings = plan.settings;
  inform(fmt::format("model: {} layers, {} heads, width {}, {} parameters\n", settings.layers, settings.heads,
                     settings.width, with_commas(model.parameter_count())));
  inform(fmt::format("text: {} tokens to train on, {} held out{}\n", with_commas(plan.corpus.training_tokens()),
                     with_commas(plan.corpus.held_out_tokens()),
                     plan.record.text_files.empty() ? " (Pullback's manual; name your own with --text)" : ""));
  inform(fmt::format(
      "run: {} steps of {} tokens on {}{} thread{}, into {}\n", with_commas(settings.steps),
      with_commas(settings.accumulate * settings.batch * settings.context),
      ranks > 1 ? fmt::format("{} ranks of ", ranks) : "", num_threads(), num_threads() == 1 ? "" : "s",
      printable(folder.path().native())));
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

void draw_last_step(const pipelining::Executor& pipeline, const Parallelism& parallelism) {
  const pipelining::Timeline timeline = pipeline.timeline();
  const double predicted = simulate(pipeline.schedule(), pipeline.measured_costs()).step_time;
  if (!is_lead()) return;
  const std::string stem = parallelism.timeline;
  io::replace_file(stem + ".svg", pipelining::to_svg(timeline, parallelism.schedule));
  io::replace_file(stem + ".json", pipelining::to_perfetto(timeline));
  inform(fmt::format(
      "the last step's passes took {:.1f} ms, and the simulator predicts {:.1f} ms; see {}.svg and .json\n",
      1e3 * pipelining::duration_of(timeline), 1e3 * predicted, printable(stem)));
}

/// Until then the other ranks wait, so that a bad request is reported once.
void release_other_ranks(const RunFolder& folder) { distributed::broadcast_bytes(folder.working_path().native(), 0); }

int train_as_planned(const TrainRequest& request, const RunPlan& plan, RunFolder& folder) {
  const TrainSettings& settings = plan.settings;
  const bool is_alone = request.parallelism.ranks() == 1;
  const bool takes_share = !is_alone && !request.settings.contains("threads");
  set_num_threads(
      static_cast<int>(takes_share ? std::min<int64_t>(settings.threads, num_threads()) : settings.threads));
  Gpt2 model = starting_model(plan, folder);
  // One rank alone finds a damaged optimizer file before it writes anything.
  const auto open_folder = [&] {
    prepare_folder(folder, plan);
    release_other_ranks(folder);
  };
  if (!is_alone && is_lead()) open_folder();
  Trainer trainer(model, plan.corpus, settings, request.parallelism, plan.record.mode);
  if (plan.checkpoint && plan.checkpoint < settings.steps) restore_optimizer(folder, *plan.checkpoint, trainer);
  if (is_alone) open_folder();

  announce(plan, model, folder, request.parallelism.ranks());
  if (request.resume && !plan.checkpoint) inform("no checkpoint; starting from step 0\n");
  const RunOutcome outcome = train_until_done(
      trainer, settings, folder, {.checkpoint = plan.checkpoint, .pretrained = !plan.record.init.empty()});
  if (!request.parallelism.timeline.empty() && outcome.step > plan.checkpoint.value_or(0))
    draw_last_step(trainer.pipeline(), request.parallelism);
  if (!is_lead()) return 0;

  const std::string where = printable(folder.path().native());
  if (outcome.signal != 0) {
    inform(fmt::format("stopped and saved after step {}; continue with --resume --out {}{}\n", outcome.step, where,
                       printable(request.parallelism.flags())));
    return outcome.signal;
  }
  if (!is_alone || request.parallelism.shard) load_weights(folder.path(), model);
  print_sample(model, plan);
  inform(fmt::format("saved in {}: the model, log.jsonl and loss.svg\n", where));
  inform(fmt::format("validation loss: {:.4f}\n", *outcome.validation_loss));
  return 0;
}

/// To any rank but the lead, every run is one that it resumes, in silence.
int follow_lead(const TrainRequest& given) {
  check<IoError>(std::freopen("/dev/null", "w", stdout) != nullptr, "cannot open /dev/null");
  RunFolder folder(distributed::broadcast_bytes({}, 0), false);
  const TrainRequest request{.resume = true, .settings = given.settings, .parallelism = given.parallelism};
  try {
    return train_as_planned(request, plan_run(request, folder), folder);
  } catch (const Diverged&) {
    return 0;  // The lead reports it, and so ends the job.
  }
}

}  // namespace

int run_train(const TrainRequest& request) {
  const int ranks = distributed::Group::world().size();
  if (!is_lead()) return follow_lead(request);
  check<UsageError>(ranks == request.parallelism.ranks(), "the launcher has started {} ranks, but the flags ask for {}",
                    ranks, request.parallelism.ranks());
  if (!request.init.empty()) finish_interrupted_overwrite(request.init);
  RunFolder folder(!request.out.empty() ? request.out
                   : request.resume     ? latest_default_folder()
                                        : next_default_folder());
  return train_as_planned(request, plan_run(request, folder), folder);
}

}  // namespace pullback::apps
