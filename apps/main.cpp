// The `pullback` program. This file declares its flags, and turns errors into messages and exit statuses.
//
// Each command has a folder: train, generate, export and schedule. They are built from these, each of which includes
// only folders before it: config, tokenizer, data, models, report and run. Of the library, the program includes only
// pullback.h, so whatever it does a user's program can do too.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <functional>
#include <random>

#include "apps/export/command.h"
#include "apps/generate/command.h"
#include "apps/report/console.h"
#include "apps/run/run_folder.h"
#include "apps/schedule/command.h"
#include "apps/train/command.h"
#include "apps/train/launcher.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

constexpr int kFailureStatus = 1;

struct NumberRange {
  double least;
  double most;
  bool whole;
};

/// Adds a flag that takes a number. CLI11's own parsing is not used, because for an integer it reads 010 as octal and
/// refuses 1e3, and for a float it accepts NaN.
CLI::Option* add_number(CLI::App& command, const std::string& flag, NumberRange range,
                        const std::function<void(double)>& store, std::string_view help) {
  const auto read = [=](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    const bool fits = value >= range.least && value <= range.most && (!range.whole || value == std::floor(value));
    if (text.empty() || *end != '\0' || !fits) {
      throw CLI::ValidationError(flag, fmt::format("'{}' is not a {}number from {} to {}", text,
                                                   range.whole ? "whole " : "", range.least, range.most));
    }
    store(value);
  };
  return command.add_option_function<std::string>(flag, read, std::string(help))->type_name(range.whole ? "N" : "X");
}

/// An empty path, as an unset shell variable gives, must not pass for a flag that was left out.
CLI::Validator not_empty() {
  return {[](const std::string& path) { return std::string(path.empty() ? "the path is empty" : ""); }, ""};
}

CLI::Option* add_encoding_flag(CLI::App& command, std::optional<std::string>& encoding, std::string_view files) {
  const auto read = [&encoding](const std::string& name) {
    if (!io::is_known_encoding(name)) {
      throw CLI::ValidationError(
          "--encoding", fmt::format("'{}' is not an encoding that this system knows; use a name from `iconv --list`, "
                                    "such as windows-1252, latin1, shift_jis or utf-16le",
                                    name));
    }
    encoding = name;
  };
  const std::string help =
      fmt::format("Encoding of {}, such as windows-1252 (default: UTF-8); a byte-order mark overrides it", files);
  return command.add_option_function<std::string>("--encoding", read, help)->type_name("NAME");
}

template <class Target>
CLI::Option* add_base_flag(CLI::App& command, Target& packing) {
  const auto read = [&packing](const std::string& name) {
    const std::optional<Packing> named = packing_named(name);
    if (!named) throw CLI::ValidationError("--base", fmt::format("'{}' is not exact, int8 or int4", name));
    const Packing chosen = *named;  // `Target` is a `Packing` or an optional one.
    packing = chosen;
  };
  return command.add_option_function<std::string>("--base", read, "Keep the frozen weights exact, or as int8 or int4")
      ->option_text("NAME [exact]");
}

/// Reads a size such as 2G, 1.5GiB or 800M. The units are powers of 1,024.
double parse_bytes(const std::string& text) {
  char* end = nullptr;
  const double count = std::strtod(text.c_str(), &end);
  const std::string unit = CLI::detail::to_lower(end);
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  const bool has_unit =
      power != std::string_view::npos && (unit.size() == 1 || unit.substr(1) == "b" || unit.substr(1) == "ib");
  if (!has_unit || !std::isfinite(count) || count <= 0)
    throw CLI::ValidationError("--memory", fmt::format("'{}' is not a size such as 2G or 800M", text));
  return std::ldexp(count, 10 * static_cast<int>(power + 1));
}

void add_data_flags(CLI::App& command, TrainRequest& request) {
  const auto add_file = [&](const char* flag, std::filesystem::path& path, const char* help) {
    command.add_option(flag, path, help)->type_name("FILE")->check(not_empty());
  };
  add_file("--data", request.data, "Chats or other examples, as JSON Lines or a JSON array");
  add_file("--eval-data", request.eval_data, "Examples to validate on, in place of a share of --data");
  add_file("--template", request.template_file, "A chat template in Jinja, in place of the model's own");
  command.add_flag("--show-data", request.show_data, "Print the examples as the model will see them, and stop");
}

void add_parallel_flags(CLI::App& command, Parallelism& parallelism) {
  const std::string group = "Several ranks (may change on --resume)";
  const auto add_count = [&](const char* flag, auto& field, const char* help) {
    const auto store = [&field](double value) { field = static_cast<int>(value); };
    add_number(command, flag, {1, 1 << 16, true}, store, help)->group(group);
  };
  add_count("--data-parallel", parallelism.data, "Replicas that share each batch");
  command.add_flag("--shard", parallelism.shard, "Each replica keeps only a shard of the weights and their state")
      ->group(group);
  add_count("--tensor-parallel", parallelism.tensor, "Ranks that share each block's heads and hidden units");
  add_count("--pipeline-parallel", parallelism.pipeline, "Ranks that each run some of the blocks");
  add_count(
      "--microbatches", parallelism.microbatches, "Pieces of a replica's batch (default: 2 for each pipeline rank)");
  command
      .add_option("--schedule", parallelism.schedule, "A built-in one from `pullback schedule`, auto, or a CSV file")
      ->option_text("NAME [1f1b]")
      ->check(not_empty())
      ->group(group);
  command.add_option("--timeline", parallelism.timeline, "Draw the last step in NAME.svg, and NAME.json for Perfetto")
      ->type_name("NAME")
      ->check(not_empty())
      ->group(group);
}

void add_job_flags(CLI::App& command, JobFlags& job) {
  const std::string group = "Machines and failures";
  command.add_option("--hosts", job.hosts, "The machines that share the ranks, by ssh (default: this one)")
      ->delimiter(',')
      ->take_all()
      ->type_name("NAMES")
      ->group(group);
  const auto set_restarts = [&job](double count) { job.max_restarts = static_cast<int>(count); };
  add_number(command, "--max-restarts", {0, 1e9, true}, set_restarts, "How often a run that fails resumes by itself")
      ->default_str("0")
      ->group(group);
  const auto set_timeout = [&job](double seconds) { job.timeout = seconds; };
  add_number(command, "--timeout", {1e-3, 1e9, false}, set_timeout, "The seconds that a rank waits for the others")
      ->default_str("1800")
      ->group(group);
  command.add_option("--earlier-run", job.earlier_run)->group("");
}

void add_train_flags(CLI::App& command, TrainRequest& request) {
  // CLI11 splits a value like [a,b] if the option takes any number of them, so this one has a limit.
  constexpr int kMostTextFiles = 1 << 20;
  command.add_option("--text", request.text_files, "Text files, read as one (default: Pullback's own manual)")
      ->expected(1, kMostTextFiles)
      ->allow_extra_args(false)
      ->take_all()
      ->option_text("FILE ...")
      ->check(not_empty());
  add_data_flags(command, request);
  add_encoding_flag(command, request.encoding, "the text or data files");
  command
      .add_option(
          "--init", request.init, "Fine-tune this model or adapter: a folder, or a name on the Hugging Face hub")
      ->type_name("FOLDER")
      ->check(not_empty());
  command.add_option("--out", request.out, "Where the model goes (default: the next out/run-N)")
      ->type_name("FOLDER")
      ->check(not_empty());
  auto* resume = command.add_flag("--resume", request.resume, "Continue the run in --out (default: the latest)");
  command.add_flag("--overwrite", request.overwrite, "Replace the run in --out, once the new one has a checkpoint")
      ->excludes(resume);
  const auto add_switch = [&](const char* flags, std::optional<bool>& field, const char* help) {
    command.add_flag_function(flags, [&field](int64_t sign) { field = sign > 0; }, help)->take_last();
  };
  add_switch("--compile,!--no-compile", request.compile, "Compile the forward and backward passes, which saves memory");
  add_switch("--bf16,!--no-bf16", request.bf16, "Compute products in bfloat16; the weights stay float32");

  constexpr std::array kHeadings = {"Model", "Training", "Adapter", "May change on --resume"};
  const SettingValues defaults = values_of(resolve_settings({}, {}));
  for (const Setting& setting : all_settings()) {
    const std::string name(setting.name);
    const auto store = [&request, name](double value) { request.settings[name] = value; };
    const char* heading = kHeadings.at(static_cast<size_t>(setting.group));
    if (setting.is_switch()) {
      command.add_flag_callback("--" + name, [store] { store(1); }, std::string(setting.help))->group(heading);
      continue;
    }
    add_number(command, "--" + name, {setting.least, setting.most, setting.is_whole()}, store, setting.help)
        ->default_str(defaults.contains(name) ? fmt::format("{}", defaults.at(name)) : "")
        ->group(heading);
  }
  command.add_option("--lora-layers", request.lora_layers, "The layers to adapt, such as q_proj,v_proj (default: all)")
      ->delimiter(',')
      ->take_all()
      ->type_name("NAMES")
      ->group("Adapter");
  add_base_flag(command, request.packing)->group("Adapter");
  const auto set_memory = [&request](const std::string& text) { request.memory = parse_bytes(text); };
  command
      .add_option_function<std::string>(
          "--memory", set_memory, "The most that all ranks use, such as 2G (default: what is free)")
      ->type_name("SIZE")
      ->group("Training");
  add_parallel_flags(command, request.parallelism);
  add_job_flags(command, request.job);
}

/// The flags that `generate` and `chat` share.
void add_sampling_flags(CLI::App& command, GenerateRequest& request) {
  const auto add_field = [&]<class T>(const char* flag, T& field, double most, const char* help) {
    const auto store = [&field](double value) { field = static_cast<T>(value); };
    return add_number(command, flag, {0, most, std::is_integral_v<T>}, store, help)
        ->default_str(fmt::format("{}", field));
  };
  command
      .add_option("model,--model", request.model, "A model or an adapter (default: the latest out/run-N with weights)")
      ->type_name("FOLDER")
      ->check(not_empty());
  add_base_flag(command, request.packing);
  add_field("--tokens", request.tokens, 1e15, "The most tokens to add");
  add_field("--temperature", request.sampling.temperature, 1e6, "Divides the logits; 0 takes the likeliest token");
  add_field("--top-k", request.sampling.top_k, 1e9, "Draw from this many of the likeliest tokens; 0 for all");
  add_field("--seed", request.sampling.seed, 1e15, "Seed of the draws (default: a new one each time)")->default_str("");
  const auto use_threads = [](double count) { set_num_threads(static_cast<int>(count)); };
  add_number(command, "--threads", {1, 1024, true}, use_threads, "Threads (default: one for each core)");
}

void add_generate_flags(CLI::App& command, GenerateRequest& request) {
  add_sampling_flags(command, request);
  auto* prompt = command.add_option("--prompt", request.prompt, "The text to continue");
  auto* prompt_file =
      command.add_option("--prompt-file", request.prompt_file, "A file with that text")
          ->type_name("FILE")
          ->check(not_empty())
          ->excludes(prompt);
  add_encoding_flag(command, request.encoding, "that file")->needs(prompt_file);
  auto* json = command.add_flag("--json", request.json, "Print a line of JSON for each token, the prompt's included");
  const auto set_logits = [&request](double count) { request.logits = static_cast<int64_t>(count); };
  add_number(command, "--logits", {0, 1e9, true}, set_logits, "Add this many of the largest logits to each line")
      ->needs(json);
}

void add_schedule_flags(CLI::App& command, ScheduleRequest& request) {
  const auto add_count = [&](const char* flag, auto& field, double most, const char* help) {
    const auto store = [&field](double value) { field = static_cast<int>(value); };
    return add_number(command, flag, {1, most, true}, store, help);
  };
  const auto add_cost = [&](const char* flag, double& field, const char* help) {
    const auto store = [&field](double value) { field = value; };
    add_number(command, flag, {0, 1e12, false}, store, help)->default_str(fmt::format("{}", field));
  };
  const auto add_file = [&](const char* flag, std::filesystem::path& path, const char* help) {
    command.add_option(flag, path, help)->type_name("FILE")->check(not_empty());
  };
  add_count("--ranks", request.ranks, pipelining::kMostRanks, "Ranks in the pipeline (default: 4)");
  add_count("--microbatches", request.microbatches, pipelining::kMostForwardPasses,
            "Microbatches in a step (default: twice the ranks)");
  add_count("--stages-per-rank", request.looped_stages_per_rank, 1024, "For the interleaved and looped schedules")
      ->default_str(fmt::format("{}", request.looped_stages_per_rank));
  add_cost("--forward", request.per_rank.forward, "A rank's time for the forward pass of a microbatch, in any unit");
  add_cost("--input", request.per_rank.input_half, "Its time for the input half of the backward pass");
  add_cost("--weight", request.per_rank.weight_half, "Its time for the weight half");
  add_cost("--transfer", request.transfer, "The time from one rank to the next");
  add_cost("--weight-memory", request.per_rank.memory_after_input_half,
           "The share of a microbatch's activations that the weight half needs");
  const auto set_limit = [&request](double limit) { request.memory_limit = limit; };
  add_number(command, "--memory-limit", {1, 1e12, false}, set_limit,
             "How many microbatches' activations fit on a rank (default: the ranks)");
  add_file("--csv", request.csv, "Compare your own schedule too; it sets the ranks and microbatches");
  command
      .add_option("--schedule", request.chosen, "The one to draw or save (default: --csv, or the fastest that fits)")
      ->option_text("NAME")
      ->transform(CLI::IsMember(comparable_schedules(), CLI::ignore_case));
  add_file("--svg", request.svg, "Draw its timeline");
  add_file("--save-csv", request.save_csv, "Save its actions");
}

int report_error(std::string_view message, int status) {
  std::string line = io::printable(message);
  std::ranges::replace(line, '\n', ' ');
  std::fprintf(stderr, "pullback: error: %s\n", line.c_str());
  return status;
}

int run_program(int argc, char** argv) {
  CLI::App program("Trains language models on a CPU, and samples from them.", "pullback");
  program.set_version_flag("--version", "pullback " PULLBACK_VERSION);
  program.require_subcommand(0, 1);
  program.option_defaults()->take_last();

  // These four are hidden: the installed command passes them, as apps/run/needs.h describes.
  bool print_needs = false;
  TrainRequest training;
  program.add_flag("--print-needs", print_needs)->group("");
  program.add_option("--fetched-model", training.fetched_model)->group("");
  program.add_option("--python", training.job.python)->group("");
  program.add_option("--rendered", training.rendered)->allow_extra_args(false)->expected(1, 2)->take_all()->group("");

  auto* train = program.add_subcommand("train", "Train a byte-level GPT-2, or fine-tune a pretrained model");
  add_train_flags(*train, training);
  GenerateRequest generation{.sampling = {.seed = std::random_device()()}};
  auto* generate = program.add_subcommand("generate", "Continue a text with a model");
  add_generate_flags(*generate, generation);
  auto* chat = program.add_subcommand("chat", "Talk to a model");
  add_sampling_flags(*chat, generation);
  std::optional<std::string> system;
  chat->add_option("--system", system, "A system message that begins the chat");
  ExportRequest exporting;
  auto* merge = program.add_subcommand("export", "Merge an adapter into its model, as a Hugging Face folder");
  merge->add_option("model", generation.model, "An adapter or a model (default: the latest out/run-N with weights)")
      ->type_name("FOLDER")
      ->check(not_empty());
  merge->add_option("--out", exporting.out, "The new folder")->type_name("FOLDER")->required()->check(not_empty());
  merge->add_flag("--print-config", exporting.prints_config)->group("");
  ScheduleRequest scheduling;
  auto* schedule = program.add_subcommand("schedule", "Compare pipeline schedules, and draw one");
  add_schedule_flags(*schedule, scheduling);
  auto* info = program.add_subcommand("info", "Show the processor, threads and libraries, for a bug report");
  const auto* cmake_dir =
      info->add_flag("--cmake-dir")->description("Show only the folder to give CMake as Pullback_DIR");

  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return program.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return report_error(fmt::format("{}; see --help", error.what()), kUsageStatus);
  }

  const bool uses_model = generate->parsed() || chat->parsed() || merge->parsed();
  if (uses_model) {
    if (generation.model.empty()) generation.model = latest_default_model();
    generation.fetched_model = training.fetched_model;
    finish_interrupted_overwrite(generation.model);
  }
  check<UsageError>(!system || io::is_utf8(*system), "--system is not valid UTF-8");
  if (print_needs) {
    Needs needs = uses_model ? needs_of_model(generation.model) : needs_of(after_restart(training));
    needs.system = system;
    print(format_needs(needs));
    return 0;
  }
  if (train->parsed()) {
    std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends the reader of a pipe, and the run has yet to save.
    if (needs_launcher(training)) return run_ranks(training, std::span(argv, argc).subspan(1));
    if (comm::is_launched()) {
      comm::end_with_launcher();
      // The ranks that mpirun or srun has started, and that the flags have no other use for, are replicas.
      Parallelism& parallelism = training.parallelism;
      if (train->count("--data-parallel") == 0 && comm::world_size() % parallelism.ranks() == 0)
        parallelism.data = static_cast<int>(comm::world_size() / parallelism.ranks());
    }
    const int signal = run_train(training);
    return signal == 0 ? 0 : 128 + signal;
  }
  if (generate->parsed()) {
    run_generate(generation);
  } else if (chat->parsed()) {
    run_chat(generation);
  } else if (merge->parsed()) {
    exporting.model = generation.model;
    exporting.fetched_model = training.fetched_model;
    run_export(exporting);
  } else if (schedule->parsed()) {
    run_schedule(scheduling);
  } else if (info->parsed()) {
    print(*cmake_dir ? cmake_package_folder().string() + '\n' : describe_installation());
  } else {
    print(program.help());
  }
  return 0;
}

}  // namespace
}  // namespace pullback::apps

int main(int argc, char** argv) {
  namespace apps = pullback::apps;
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails a write, as a full disk does.
  try {
    return apps::run_program(argc, argv);
  } catch (const apps::UsageError& error) {
    return apps::report_error(error.what(), apps::kUsageStatus);
  } catch (const std::bad_alloc&) {
    return apps::report_error("out of memory", apps::kFailureStatus);
  } catch (const std::exception& error) {
    return apps::report_error(error.what(), apps::kFailureStatus);
  }
}
