#include "apps/train/command.h"

#include <unistd.h>

#include "apps/generate/continuation.h"
#include "apps/report/console.h"
#include "apps/run/checkpoint.h"
#include "apps/train/prepared_run.h"
#include "apps/train/training_loop.h"

namespace pullback::apps {
namespace {

/// Refuses a run that certainly needs more memory than the machine has; the estimate is a lower bound. Otherwise Linux
/// would grant the memory, and later kill the process with no message.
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

Gpt2 starting_model(const PreparedRun& run, const RunFolder& folder) {
  Gpt2 model(run.description.config);
  check_fits_in_memory(model, run.settings);
  if (run.checkpoint && is_main_rank()) check_weights_intact(folder, *run.checkpoint);
  if (run.checkpoint || !run.record.init.empty()) {
    load_weights(run.checkpoint ? folder.path() : run.record.init, model);
  } else {
    seed_step(run.settings.seed, 0);
    model.initialise();
  }
  return model;
}

void write_run_description(RunFolder& folder, const PreparedRun& run) {
  if (!run.checkpoint) folder.begin_new_run();
  folder.remove_leftovers(run.checkpoint);
  io::replace_file(folder.record_file(), format_run_record(run.record));
  if (!run.checkpoint) write_description(folder.working_path(), run.description);
}

void restore_optimizer(const RunFolder& folder, int64_t step, Trainer& trainer) {
  const StateDict state = load_optimizer_state(folder, step);
  try {
    trainer.restore_optimizer(state);
  } catch (const ValueError& error) {
    fail<ValueError>("{} does not fit the model: {}", folder.optimizer_file(step).native(), error.what());
  }
}

void announce(const PreparedRun& run, const Gpt2& model, const RunFolder& folder, int64_t ranks) {
  const TrainSettings& settings = run.settings;
  inform(fmt::format("model: {} layers, {} heads, width {}, {} parameters\n", settings.layers, settings.heads,
                     settings.width, with_commas(model.parameter_count())));
  inform(fmt::format("text: {} tokens to train on, {} held out{}\n", with_commas(run.corpus.training_tokens()),
                     with_commas(run.corpus.held_out_tokens()),
                     run.record.text_files.empty() ? " (Pullback's manual; name your own with --text)" : ""));
  inform(fmt::format(
      "run: {} steps of {} tokens on {}{} thread{}, into {}\n", with_commas(settings.steps),
      with_commas(settings.accumulate * settings.batch * settings.context),
      ranks > 1 ? fmt::format("{} ranks of ", ranks) : "", num_threads(), num_threads() == 1 ? "" : "s",
      io::printable(folder.path().native())));
  if (run.checkpoint) inform(fmt::format("resuming after step {}\n", *run.checkpoint));
}

void print_sample(Gpt2& model, const PreparedRun& run) {
  if (run.settings.sample_tokens == 0) return;
  model.eval();
  Continuation continuation(model, run.description, {}, {.seed = static_cast<uint64_t>(run.settings.seed)});
  std::string bytes;
  for (int64_t i = 0; i < run.settings.sample_tokens; ++i) {
    const auto token = continuation.next();
    if (!token) break;
    bytes += run.description.tokenizer.decode(*token);
  }
  inform(fmt::format("\nsample:\n{}\n\n", io::printable(bytes)));
}

void draw_last_step(const pipelining::Executor& pipeline, const Parallelism& parallelism) {
  const pipelining::Timeline timeline = pipeline.timeline();
  const double predicted = simulate(pipeline.schedule(), pipeline.measured_costs()).step_time;
  if (!is_main_rank()) return;
  const std::string stem = parallelism.timeline;
  io::replace_file(stem + ".svg", pipelining::to_svg(timeline, parallelism.schedule));
  io::replace_file(stem + ".json", pipelining::to_perfetto(timeline));
  inform(fmt::format(
      "the last step's passes took {:.1f} ms, and the simulator predicts {:.1f} ms; see {}.svg and .json\n",
      1e3 * pipelining::duration_of(timeline), 1e3 * predicted, io::printable(stem)));
}

/// Sends the folder's path to the other ranks. They wait for it while the main rank checks the request, so that a bad
/// request is reported only once.
void release_other_ranks(const RunFolder& folder) { distributed::broadcast_bytes(folder.working_path().native(), 0); }

int train_prepared_run(const TrainRequest& request, const PreparedRun& run, RunFolder& folder) {
  const TrainSettings& settings = run.settings;
  const bool is_alone = request.parallelism.ranks() == 1;
  const bool divides_cores = !is_alone && !request.settings.contains("threads");
  set_num_threads(
      static_cast<int>(divides_cores ? std::min<int64_t>(settings.threads, num_threads()) : settings.threads));
  Gpt2 model = starting_model(run, folder);
  // Other ranks need run.json before they can help to build the trainer. A rank that is alone writes it later, so that
  // a damaged optimizer file is found before anything in the folder has changed.
  const auto open_folder = [&] {
    write_run_description(folder, run);
    release_other_ranks(folder);
  };
  if (!is_alone && is_main_rank()) open_folder();
  Trainer trainer(model, run.corpus, settings, request.parallelism, run.record.mode);
  if (run.checkpoint && run.checkpoint < settings.steps) restore_optimizer(folder, *run.checkpoint, trainer);
  if (is_alone) open_folder();

  announce(run, model, folder, request.parallelism.ranks());
  if (request.resume && !run.checkpoint) inform("no checkpoint; starting from step 0\n");
  const RunOutcome outcome = train_until_done(
      trainer, settings, folder, {.checkpoint = run.checkpoint, .pretrained = !run.record.init.empty()});
  if (!request.parallelism.timeline.empty() && outcome.step > run.checkpoint.value_or(0))
    draw_last_step(trainer.pipeline(), request.parallelism);
  if (!is_main_rank()) return 0;

  const std::string where = io::printable(folder.path().native());
  if (outcome.signal != 0) {
    inform(fmt::format("stopped and saved after step {}; continue with --resume --out {}{}\n", outcome.step, where,
                       io::printable(request.parallelism.flags())));
    return outcome.signal;
  }
  if (!is_alone || request.parallelism.shard) load_weights(folder.path(), model);
  print_sample(model, run);
  inform(fmt::format("saved in {}: the model, log.jsonl and loss.svg\n", where));
  inform(fmt::format("validation loss: {:.4f}\n", *outcome.validation_loss));
  return 0;
}

/// What the other ranks do. Each reads the run.json that the main rank has just written, exactly as --resume does, and
/// prints nothing.
int follow_main_rank(const TrainRequest& given) {
  check<IoError>(std::freopen("/dev/null", "w", stdout) != nullptr, "cannot open /dev/null");
  RunFolder folder(distributed::broadcast_bytes({}, 0), false);
  const TrainRequest request{.resume = true, .settings = given.settings, .parallelism = given.parallelism};
  try {
    return train_prepared_run(request, prepare_run(request, folder), folder);
  } catch (const Diverged&) {
    return 0;  // The main rank reports it, and so ends the job.
  }
}

}  // namespace

int run_train(const TrainRequest& request) {
  const int ranks = distributed::Group::world().size();
  if (!is_main_rank()) return follow_main_rank(request);
  check<UsageError>(ranks == request.parallelism.ranks(), "the launcher has started {} ranks, but the flags ask for {}",
                    ranks, request.parallelism.ranks());
  if (!request.init.empty()) finish_interrupted_overwrite(request.init);
  RunFolder folder(!request.out.empty() ? request.out
                   : request.resume     ? latest_default_folder()
                                        : next_default_folder());
  return train_prepared_run(request, prepare_run(request, folder), folder);
}

}  // namespace pullback::apps
