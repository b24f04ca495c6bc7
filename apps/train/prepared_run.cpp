#include "apps/train/prepared_run.h"

#include <system_error>
#include <utility>

#include "apps/config/config_file.h"
#include "apps/data/builtin_text.h"
#include "apps/data/text_file.h"
#include "apps/models/families/family.h"
#include "apps/models/file_names.h"
#include "apps/report/console.h"
#include "apps/run/checkpoint.h"
#include "apps/train/adapter_choice.h"
#include "apps/train/example_batches.h"
#include "apps/train/memory_budget.h"
#include "apps/train/text_batches.h"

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
    check<UsageError>(
        !looks_like_examples(part), "{} holds examples in JSON; pass it as --data, not --text", file.native());
    text += part;
  }
  return text;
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
  std::string text =
      new_gpt2_config(tokenizer.size(), settings.context, settings.width, settings.layers, settings.heads);
  ModelConfig config = parse_config(text, "a new model's configuration");
  return {std::move(text), std::move(config), std::move(files), std::move(tokenizer)};
}

/// The model that the run starts or resumes from, with the adapter that it trains. Nothing for a new model.
std::optional<ModelDescription> describe_pretrained(const TrainRequest& request, RunRecord& record,
                                                    const std::filesystem::path& checkpoint_folder) {
  const std::filesystem::path& source = checkpoint_folder.empty() ? record.init : checkpoint_folder;
  if (source.empty()) return std::nullopt;
  ModelDescription description =
      read_description(source, request.fetched_model.empty() ? record.base : request.fetched_model);
  choose_adapter(description, record);
  record.base = description.adapter ? description.base_folder : "";
  check<UsageError>(!description.adapter || !record.mode.bf16,
                    "--bf16 does not apply to an adapter's frozen weights; use --base int8 for faster products");
  if (!record.template_file.empty() && checkpoint_folder.empty())
    description.tokenizer_files.contents["chat_template.jinja"] = read_config_text(record.template_file);
  return description;
}

/// A base model stops only at the end of a text, so it would talk on past the token that it learns to end a turn with.
void add_end_token(ModelDescription& description, Token token) {
  std::vector<Token> ends = description.end_tokens();
  if (std::ranges::count(ends, token) > 0) return;
  ends.push_back(token);
  auto& [name, text] = *description.tokenizer_files.contents.emplace(kGenerationConfigFileName, "{}").first;
  Json document = parse_json(text, name);
  document["eos_token_id"] = ends;
  document.erase("_from_model_config");  // It would let `transformers` prefer the ids of config.json.
  text = document.dump(2) + '\n';
}

std::unique_ptr<ExampleBatches> read_example_batches(const TrainRequest& request, const RunRecord& record,
                                                     ModelDescription& description, const TrainSettings& settings) {
  check<UsageError>(request.rendered.size() == record.data_files.size(),
                    "--data needs the `pullback` command that pip installs, which renders the chat template");
  const auto read = [&](const std::filesystem::path& rendered) {
    ExampleSet set = read_examples(rendered, description.tokenizer, settings.context);
    for (const Example& example : set.examples) {
      for (const Sequence& sequence : example.sequences) description.check_tokens(sequence.tokens);
    }
    if (set.turn_end) add_end_token(description, *set.turn_end);
    return set;
  };
  auto held_out = request.rendered.size() > 1 ? std::optional(read(request.rendered[1])) : std::nullopt;
  return std::make_unique<ExampleBatches>(read(request.rendered[0]), std::move(held_out), settings);
}

/// Adds the settings that follow from the examples.
void add_settings_for(const ExampleBatches& batches, const ModelDescription& description, SettingValues& values) {
  const double epochs = values.contains("epochs") ? values["epochs"] : 1;
  values.try_emplace("steps", std::ceil(epochs * batches.steps_in_epoch()));
  if (batches.objective() != Objective::sum_over_pairs) {
    check<UsageError>(!values.contains("beta"), "--beta applies only to data with chosen and rejected answers");
    return;
  }
  check<UsageError>(description.adapter && !description.adapter->trains_embeddings,
                    "preferences need --lora without --train-embeddings, because DPO's reference is the model with its "
                    "adapter off");
  values.try_emplace("beta", 0.1);
  values.try_emplace("dropout", 0);  // The model and its reference must differ only by the adapter.
}

/// The first example's tokens up to its first answer.
std::vector<Token> first_prompt(const ExampleBatches& batches) {
  const auto& [tokens, labelled] = batches.training_examples()[0].sequences[0];
  return {tokens.begin(), tokens.begin() + (std::find(labelled.begin() + 1, labelled.end(), true) - labelled.begin())};
}

/// Every rank but the main one takes the choice from run.json, and has no need to check it.
void choose_memory_use(const TrainRequest& request, PreparedRun& run, const ExampleBatches* examples, bool resumes,
                       double free_memory) {
  if (!is_main_rank()) return;
  const Parallelism& parallelism = request.parallelism;
  const LanguageModel model(run.description.config, run.description.adapter);
  const pipelining::Schedule schedule = parallelism.first_schedule(run.settings);
  const int64_t pieces = int64_t{parallelism.data} * schedule.microbatches;
  const int64_t longest_row =
      examples != nullptr ? examples->longest_row() : (run.settings.batch + pieces - 1) / pieces * run.settings.context;
  const Packing packing = run.record.mode.packing;
  const std::string advice = fmt::format(
      "use {}{}, or allow more with --memory",
      run.record.init.empty()    ? "a smaller model, or "
      : !run.description.adapter ? "--lora, or "
      : packing != Packing::int4 ? "--base int4, or "
                                 : "",
      examples != nullptr ? "a smaller --context" : "a smaller --batch (with --accumulate) or --context");
  const double budget = request.memory ? *request.memory / parallelism.ranks() : free_memory;
  fit_into_memory(
      run.settings, estimate_memory(model, packing, parallelism, schedule, examples == nullptr), budget, longest_row,
      examples != nullptr, resumes ? "a resumed run keeps its sizes, so allow more with --memory" : advice);
}

void check_may_start(const TrainRequest& request, const RunFolder& folder) {
  // A run may have been killed before it wrote anything. If --resume comes with the flags that define the run, it
  // starts over, so that a job script can always pass --resume.
  check<ValueError>(
      !request.resume || !request.text_files.empty() || !request.init.empty() || defines_run(request.settings),
      "{} holds no run to resume; leave out --resume to start one", folder.path().native());
  folder.check_free(request.overwrite);
}

}  // namespace

RunRecord requested_record(const TrainRequest& request, const std::optional<RunRecord>& started) {
  const std::filesystem::path init = named_folder(request.init, request.fetched_model);
  RunRecord record = started.value_or(RunRecord{.date = today(), .lora_layers = request.lora_layers, .init = init});
  if (!started && !init.empty())
    record.base_name = io::printable((init == request.init ? weakly_canonical(init) : request.init).native());
  record.settings = started ? resumed_values(std::move(record.settings), request.settings) : request.settings;
  // New paths are accepted, because the fingerprint of what they hold is compared.
  if (!request.text_files.empty()) record.text_files = request.text_files;
  if (!request.data.empty()) {
    record.data_files.resize(std::max<size_t>(record.data_files.size(), 1));
    record.data_files[0] = request.data;
  }
  check<UsageError>(!record.data_files.empty() || (request.eval_data.empty() && request.template_file.empty()),
                    "--eval-data and --template need --data");
  if (!request.eval_data.empty()) record.data_files = {record.data_files[0], request.eval_data};
  if (!request.template_file.empty()) record.template_file = request.template_file;
  if (request.encoding) record.encoding = request.encoding;
  check<ValueError>(
      !started || request.packing.value_or(record.mode.packing) == record.mode.packing,
      "--base differs from the {} that the run started with; leave the flag out, or start a new run from "
      "its weights with --init",
      kPackingNames.at(static_cast<size_t>(record.mode.packing)));
  record.mode = {request.compile.value_or(record.mode.compile), request.bf16.value_or(record.mode.bf16),
                 request.packing.value_or(record.mode.packing)};
  check<UsageError>(record.data_files.empty() || record.text_files.empty(), "a run takes --text or --data, not both");
  check<UsageError>(
      record.data_files.empty() || !record.init.empty(), "--data fine-tunes a model; name one with --init");
  check<UsageError>(request.lora_layers.empty() || request.lora_layers == record.lora_layers,
                    "--lora-layers differs from what the run started with; leave the flag out");
  return record;
}

PreparedRun prepare_run(const TrainRequest& request, const RunFolder& folder, double free_memory) {
  std::error_code no_init;
  const std::filesystem::path init = named_folder(request.init, request.fetched_model);
  check<ValueError>(!equivalent(init, folder.path(), no_init),
                    "--out is the --init folder, whose model would be lost; choose another --out");
  const auto started = request.resume ? read_run_record(folder.record_file()) : std::nullopt;
  if (!started) check_may_start(request, folder);
  if (started && !init.empty() && weakly_canonical(init) != started->init) {
    fail<ValueError>("--init is {}, but the run started {}; leave the flag out", request.init.native(),
                     started->init.empty() ? "without it" : "from " + started->init.native());
  }
  RunRecord record = requested_record(request, started);
  const auto checkpoint = started ? checkpoint_step(folder) : std::nullopt;
  if (started) folder.check_weights_remain();

  const bool has_examples = !record.data_files.empty();
  const std::string text = has_examples ? "" : read_training_text(record, request.parallelism.ranks());
  auto pretrained = describe_pretrained(request, record, checkpoint ? folder.path() : "");
  const RunKind kind{pretrained ? &pretrained->config : nullptr, has_examples, pretrained && pretrained->adapter};
  check<UsageError>(kind.has_adapter || (record.mode.packing == Packing::exact && record.lora_layers.empty()),
                    "--base and --lora-layers need an adapter; add --init and --lora");
  check<ValueError>(!kind.has_adapter || !equivalent(record.base, folder.path(), no_init),
                    "--out is the folder of the adapter's base model, which would be lost; choose another --out");
  std::unique_ptr<ExampleBatches> examples;
  if (has_examples) {
    SettingValues without_length = record.settings;
    without_length.erase("warmup");
    examples = read_example_batches(request, record, *pretrained, resolve_settings(without_length, kind));
    add_settings_for(*examples, *pretrained, record.settings);
  }
  record.text_fingerprint = has_examples ? examples->fingerprint() : fingerprint(text);
  check<ValueError>(
      !started || started->text_fingerprint == record.text_fingerprint,
      "the {0} is not the one that the run in {1} started with; name that with {2} and --encoding, or "
      "start a new run from its weights with --init",
      has_examples ? "data" : "text", folder.path().native(),
      has_examples ? "--data, --eval-data, --template" : "--text");

  const TrainSettings settings = resolve_settings(record.settings, kind);
  check<ValueError>(checkpoint <= settings.steps, "the checkpoint in {} is beyond the last step of its run.json",
                    folder.path().native());
  PreparedRun run{std::move(record), settings, pretrained ? std::move(*pretrained) : describe_new_model(settings)};
  run.checkpoint = checkpoint;
  ModelDescription& description = run.description;
  description.config_text = config_for_training(description.config_text, "config.json", settings.dropout);
  const int64_t stored_bytes = description.config.stored_bytes;
  description.config = parse_config(description.config_text, "config.json");
  description.config.stored_bytes = stored_bytes;

  request.parallelism.check_fits(description.config, settings);
  check_timeline_can_be_written(request.parallelism.timeline, folder);
  choose_memory_use(request, run, examples.get(), started.has_value(), free_memory);
  const bool has_chosen_threads = run.record.settings.contains("threads");
  run.record.settings = values_of(run.settings);
  if (!has_chosen_threads) run.record.settings.erase("threads");  // The run may resume on another machine.
  if (!checkpoint) {
    std::vector<std::string>& names = run.record.tokenizer_files = {};
    for (const auto& [name, contents] : description.tokenizer_files.contents) names.push_back(name);
    folder.check_may_write(names);
  }

  if (has_examples) {
    examples->set_row_tokens(run.settings.row_tokens.value());
    run.sample_prompt = first_prompt(*examples);
    run.batches = std::move(examples);
  } else {
    Corpus corpus(description.encode(text), settings.held_out, settings.context);
    run.batches = std::make_unique<TextBatches>(std::move(corpus), settings);
  }
  return run;
}

void show_data(const TrainRequest& request) {
  RunRecord record = requested_record(request, {});
  check<UsageError>(!record.data_files.empty(), "--show-data needs --init and --data");
  ModelDescription description = *describe_pretrained(request, record, {});
  record.settings["held-out"] = 0;
  record.settings.erase("warmup");
  const TrainSettings settings =
      resolve_settings(record.settings, {&description.config, true, description.adapter.has_value()});
  const auto batches = read_example_batches(request, record, description, settings);
  for (const Example& example : batches->training_examples())
    print(show_example(example, description.tokenizer) + '\n');
  print(batches->describe() + '\n');
}

}  // namespace pullback::apps
