#include "apps/train/command.h"

#include "apps/generate/continuation.h"
#include "apps/report/console.h"
#include "apps/run/checkpoint.h"
#include "apps/train/launcher.h"
#include "apps/train/memory_budget.h"
#include "apps/train/prepared_run.h"
#include "apps/train/training_loop.h"

namespace pullback::apps {
namespace {

void write_run_description(RunFolder& folder, const PreparedRun& run) {
  if (!run.checkpoint) folder.begin_new_run();
  folder.remove_leftovers(run.checkpoint);
  io::replace_file(folder.record_file(), format_run_record(run.record));
  if (!run.checkpoint) write_description(folder.working_path(), run.description);
}

void announce(const PreparedRun& run, const LanguageModel& model, const RunFolder& folder, int64_t ranks) {
  const TrainSettings& settings = run.settings;
  const bool has_examples = !run.record.data_files.empty();
  inform(fmt::format(
      "model: {} layers, {} heads, width {}, {} parameters{}\n", settings.layers, settings.heads, settings.width,
      with_commas(model.parameter_count()),
      model.adapter() ? fmt::format(", of which {} train", with_commas(model.parameter_count(true))) : ""));
  inform(fmt::format(
      "{}{}\n", run.batches->describe(),
      run.record.text_files.empty() && !has_examples ? " (Pullback's manual; name your own with --text)" : ""));
  inform(fmt::format(
      "run: {} steps of {} {} on {}{} thread{}{}, into {}\n", with_commas(settings.steps),
      with_commas(settings.accumulate * settings.batch * (has_examples ? 1 : settings.context)),
      has_examples ? "examples" : "tokens", ranks > 1 ? fmt::format("{} ranks of ", ranks) : "", num_threads(),
      num_threads() == 1 ? "" : "s", settings.recompute == 1 ? ", recomputing activations" : "",
      io::printable(folder.path().native())));
  if (run.checkpoint) inform(fmt::format("resuming after step {}\n", *run.checkpoint));
}

/// All ranks compute the sample together, since none may be able to hold the model.
void print_sample(const ModelPartition& model, const PreparedRun& run) {
  Continuation continuation(std::bind_front(&ModelPartition::next_logits, &model), run.description,
                            {.seed = static_cast<uint64_t>(run.settings.seed)});
  continuation.set_prompt(run.sample_prompt);
  std::string bytes;
  for (const Token token : run.sample_prompt) bytes += run.description.tokenizer.decode(token);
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
  const bool has_optimizer = run.checkpoint && run.checkpoint < settings.steps;
  if (run.checkpoint && is_main_rank()) check_checkpoint_intact(folder, *run.checkpoint, has_optimizer);
  LanguageModel model(run.description.config, run.description.adapter);
  // Other ranks need run.json before they can help to build the trainer. A rank that is alone writes it later, so that
  // a damaged optimizer file is found before anything in the folder has changed.
  const auto open_folder = [&] {
    write_run_description(folder, run);
    release_other_ranks(folder);
  };
  if (!is_alone && is_main_rank()) open_folder();
  seed_step(settings.seed, 0);
  Trainer trainer(model, run, request.parallelism);
  if (has_optimizer) trainer.restore_optimizer(folder, *run.checkpoint);
  if (is_alone) open_folder();

  announce(run, model, folder, request.parallelism.ranks());
  if (request.resume && !run.checkpoint) inform("no checkpoint; starting from step 0\n");
  const RunOutcome outcome = train_until_done(
      trainer, settings, folder, {.checkpoint = run.checkpoint, .pretrained = !run.record.init.empty()});
  if (!request.parallelism.timeline.empty() && outcome.step > run.checkpoint.value_or(0))
    draw_last_step(trainer.pipeline(), request.parallelism);

  const std::string where = io::printable(folder.path().native());
  if (outcome.signal != 0) {
    inform(fmt::format("stopped and saved after step {}; continue with --resume --out {}{}\n", outcome.step, where,
                       io::printable(request.parallelism.flags())));
    // mpirun and srun may kill all ranks once one has exited like this, so none leaves before the main rank is done.
    distributed::barrier();
    return outcome.signal;
  }
  if (settings.sample_tokens > 0) print_sample(trainer.partition(), run);
  if (!is_main_rank()) return 0;
  inform(fmt::format("saved in {}: the {}, log.jsonl and loss.svg\n", where, model.adapter() ? "adapter" : "model"));
  if (outcome.validation_loss) inform(fmt::format("validation loss: {:.4f}\n", *outcome.validation_loss));
  return 0;
}

/// What the other ranks do. Each reads the run.json that the main rank has just written, exactly as --resume does, and
/// prints nothing.
int follow_main_rank(const TrainRequest& given) {
  check<IoError>(std::freopen("/dev/null", "w", stdout) != nullptr, "cannot open /dev/null");
  RunFolder folder(distributed::broadcast_bytes({}, 0), false);
  const TrainRequest request{
      .resume = true, .settings = given.settings, .parallelism = given.parallelism, .rendered = given.rendered};
  try {
    return train_prepared_run(request, prepare_run(request, folder), folder);
  } catch (const Diverged&) {
    return 0;  // The main rank reports it, and so ends the job.
  }
}

}  // namespace

std::filesystem::path folder_of(const TrainRequest& request) {
  return !request.out.empty() ? request.out : request.resume ? latest_default_folder() : next_default_folder();
}

Needs needs_of(const TrainRequest& request) {
  const std::filesystem::path out = request.out.empty() && request.resume ? latest_default_folder() : request.out;
  const auto started = request.resume ? read_run_record(out / kRecordFileName) : std::nullopt;
  const RunRecord record = requested_record(request, started);
  Needs needs = needs_of_model(request.init.empty() ? record.init : request.init);
  if (started) {
    // The run's folder has the tokenizer and the template, so only an adapter still needs another model.
    if (request.init.empty())
      needs.model = record.base.empty() ? out : is_directory(record.base) ? record.base : needs_of_model(out).model;
    needs.overlay = out;
    needs.date = record.date;
  }
  needs.data = record.data_files;
  needs.template_file = request.template_file;
  needs.encoding = record.encoding;
  return needs;
}

int run_train(const TrainRequest& request) {
  if (request.show_data) {
    show_data(request);
    return 0;
  }
  const int ranks = distributed::Group::world().size();
  if (request.job.timeout) distributed::Group::world().set_timeout(std::chrono::duration<double>(*request.job.timeout));
  const double free_memory = free_memory_per_rank();
  if (!is_main_rank()) return follow_main_rank(request);
  check<UsageError>(ranks == request.parallelism.ranks(), "the launcher has started {} ranks, but the flags ask for {}",
                    ranks, request.parallelism.ranks());
  if (!request.init.empty()) finish_interrupted_overwrite(request.init);
  RunFolder folder(folder_of(request));
  const TrainRequest current = after_restart(request);
  return train_prepared_run(current, prepare_run(current, folder, free_memory), folder);
}

}  // namespace pullback::apps
