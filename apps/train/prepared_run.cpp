#include "apps/train/prepared_run.h"

#include <system_error>
#include <utility>

#include "apps/data/builtin_text.h"
#include "apps/data/text_file.h"
#include "apps/run/checkpoint.h"

namespace pullback::apps {
namespace {

std::string read_training_text(const RunRecord& record, int64_t ranks) {
  if (record.text_files.empty()) {
    check<UsageError>(!record.encoding, "--encoding describes the files of --text, but the run has none");
    return io::decode_text(builtin_text(), "the built-in text");
  }
  std::string text;
  for (const auto& file : record.text_files) {
    const bool is_stream = file == "/dev/stdin" || file.parent_path() == "/dev/fd" || is_other(file);
    check<ValueError>(
        ranks == 1 || !is_stream, "each rank reads {}, so it must be a file and not a stream", file.native());
    const std::string part = read_text_file(file, record.encoding);
    check<ValueError>(part.find_first_not_of(" \t\n") != std::string::npos, "{} is empty{}", file.native(),
                      part.empty() ? "" : " but for white space");
    text += part;
  }
  return text;
}

/// Applies the flags of a --resume to the record that the run `started` with. New paths for the text are accepted,
/// because the caller compares the text's fingerprint.
RunRecord resumed_record(RunRecord started, const TrainRequest& request) {
  if (!request.init.empty() && weakly_canonical(request.init) != started.init) {
    fail<ValueError>("--init is {}, but the run started {}; leave the flag out", request.init.native(),
                     started.init.empty() ? "without it" : "from " + started.init.native());
  }
  if (!request.text_files.empty()) started.text_files = request.text_files;
  started.settings = resumed_values(std::move(started.settings), request.settings);
  return started;
}

/// The timeline is drawn only after the last step, which is too late to tell the user about a bad path.
void check_timeline_can_be_written(const std::filesystem::path& stem, const RunFolder& folder) {
  if (stem.empty() || !is_main_rank()) return;
  const std::filesystem::path parent = absolute(stem).parent_path();
  check<UsageError>(
      is_directory(parent), "--timeline is {}, but there is no folder {}", stem.native(), parent.native());
  for (const char* extension : {".svg", ".json"}) {
    const std::string name = stem.filename().native() + extension;
    check<UsageError>(!equivalent(parent, folder.path()) || !is_run_file(name),
                      "--timeline is {}, and would replace the run's {}", stem.native(), name);
  }
}

ModelDescription describe_new_model(const TrainSettings& settings) {
  TokenizerFiles files = byte_tokenizer_files();
  Tokenizer tokenizer = parse_tokenizer(files);
  Gpt2Config config{
      .vocabulary = tokenizer.size(),
      .context = settings.context,
      .width = settings.width,
      .layers = settings.layers,
      .heads = settings.heads};
  config.set_dropout(0);
  return {std::move(config), std::move(files), std::move(tokenizer)};
}

}  // namespace

PreparedRun prepare_run(const TrainRequest& request, const RunFolder& folder) {
  std::error_code no_init;
  check<ValueError>(!equivalent(request.init, folder.path(), no_init),
                    "--out is the --init folder, whose model would be lost; choose another --out");

  const auto started = request.resume ? read_run_record(folder.record_file()) : std::nullopt;
  if (!started) {
    // A run may have been killed before it wrote anything. If --resume comes with the flags that define the run, it
    // starts over, so that a job script can always pass --resume.
    check<ValueError>(
        !request.resume || !request.text_files.empty() || !request.init.empty() || defines_run(request.settings),
        "{} holds no run to resume; leave out --resume to start one", folder.path().native());
    folder.check_free(request.overwrite);
  }
  RunRecord record =
      started ? resumed_record(*started, request)
              : RunRecord{.text_files = request.text_files, .init = request.init, .settings = request.settings};
  if (request.encoding) record.encoding = request.encoding;
  record.mode = {request.compile.value_or(record.mode.compile), request.bf16.value_or(record.mode.bf16)};
  const auto checkpoint = started ? checkpoint_step(folder) : std::nullopt;
  if (started) folder.check_weights_remain();

  const std::string text = read_training_text(record, request.parallelism.ranks());
  record.text_fingerprint = fingerprint(text);
  check<ValueError>(
      !started || started->text_fingerprint == record.text_fingerprint,
      "the text is not the one that the run in {} started with; name that with --text and --encoding, or start a new "
      "run from its weights with --init",
      folder.path().native());

  const std::filesystem::path& source = checkpoint ? folder.path() : record.init;
  auto existing = source.empty() ? std::nullopt : std::optional(read_description(source));
  const TrainSettings settings = resolve_settings(record.settings, existing ? &existing->config : nullptr);
  check<ValueError>(checkpoint <= settings.steps, "the checkpoint in {} is beyond the last step of its run.json",
                    folder.path().native());
  const bool has_chosen_threads = record.settings.contains("threads");
  record.settings = values_of(settings);
  if (!has_chosen_threads) record.settings.erase("threads");  // The run may resume on another machine.
  ModelDescription description = existing ? std::move(*existing) : describe_new_model(settings);
  if (settings.dropout) description.config.set_dropout(*settings.dropout);
  request.parallelism.check_fits(description.config, settings);
  check_timeline_can_be_written(request.parallelism.timeline, folder);
  if (!checkpoint) {
    record.tokenizer_files.clear();
    for (const auto& [name, contents] : description.tokenizer_files.contents) record.tokenizer_files.push_back(name);
    folder.check_may_write(record.tokenizer_files);
  }

  Corpus corpus(description.encode(text), settings.held_out, settings.context);
  return {std::move(record), settings, std::move(description), std::move(corpus), checkpoint};
}

}  // namespace pullback::apps
