// The `pullback` program: its flags, and how errors reach the user.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <random>

#include "apps/generate/command.h"
#include "apps/report/console.h"
#include "apps/train/command.h"
#include "apps/train/run_folder.h"
#include "pullback/base/error.h"
#include "pullback/base/parallel.h"

namespace pullback::apps {
namespace {

constexpr int kFailureStatus = 1;
constexpr int kUsageStatus = 2;

/// Unlike CLI::Range, it refuses NaN.
CLI::Validator within(double least, double most) {
  const auto complaint = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return !text.empty() && value >= least && value <= most
               ? std::string()
               : fmt::format("'{}' is not a number from {} to {}", text, least, most);
  };
  return {complaint, ""};
}

/// An empty path, as an unset shell variable gives, must not pass for a flag that was left out.
CLI::Validator not_empty() {
  return {[](const std::string& path) { return std::string(path.empty() ? "the path is empty" : ""); }, ""};
}

void add_train_flags(CLI::App& command, TrainRequest& request) {
  command.add_option("--text", request.text_files, "Text files, read as one (default: Pullback's own manual)")
      ->type_name("FILE")
      ->check(not_empty());
  command.add_option("--init", request.init, "Fine-tune this Hugging Face GPT-2 folder")
      ->type_name("FOLDER")
      ->check(not_empty());
  command.add_option("--out", request.out, "Where the model goes (default: the next out/run-N)")
      ->type_name("FOLDER")
      ->check(not_empty());
  command.add_flag("--resume", request.resume, "Continue the run in --out (default: the latest)");
  command.add_flag("--overwrite", request.overwrite, "Let a new run replace the one in --out");

  constexpr std::array kHeadings = {"Model", "Training", "May change on --resume"};
  const SettingValues defaults = values_of(resolve_settings({}, nullptr));
  for (const Setting& setting : all_settings()) {
    const std::string name(setting.name);
    const auto store = [&request, name](const double& value) { request.settings[name] = value; };
    command.add_option_function<double>("--" + name, store, std::string(setting.help))
        ->check(within(setting.least, setting.most))
        ->type_name(setting.is_whole() ? "N" : "X")
        ->default_str(defaults.contains(name) ? fmt::format("{}", defaults.at(name)) : "")
        ->group(kHeadings.at(static_cast<size_t>(setting.group)));
  }
}

void add_generate_flags(CLI::App& command, GenerateRequest& request) {
  const auto add_number = [&]<class T>(const char* flag, T& value, double most, const char* help) {
    return command.add_option(flag, value, help)
        ->check(within(0, most))
        ->type_name(std::is_integral_v<T> ? "N" : "X")
        ->capture_default_str();
  };
  command.add_option("model,--model", request.model, "A GPT-2 folder (default: the latest out/run-N)")
      ->type_name("FOLDER")
      ->check(not_empty());
  auto* prompt = command.add_option("--prompt", request.prompt, "The text to continue");
  command.add_option("--prompt-file", request.prompt_file, "A file with that text")
      ->type_name("FILE")
      ->check(not_empty())
      ->excludes(prompt);
  add_number("--tokens", request.tokens, 1e15, "The most tokens to add");
  add_number("--temperature", request.sampling.temperature, 1e6, "Divides the logits; 0 takes the likeliest token");
  add_number("--top-k", request.sampling.top_k, 1e9, "Draw from this many of the likeliest tokens; 0 for all");
  add_number("--seed", request.sampling.seed, 1e15, "Seed of the draws (default: a new one each time)")
      ->default_str("");
  command.add_option_function<int>("--threads", set_num_threads, "Threads (default: one for each core)")
      ->check(within(1, 1024))
      ->type_name("N");
  auto* json = command.add_flag("--json", request.json, "Print a line of JSON for each token, the prompt's included");
  add_number("--logits", request.logits, 1e9, "Add this many of the largest logits to each line")->needs(json);
}

int report_error(std::string_view message, int status) {
  std::string line = printable(message);
  std::ranges::replace(line, '\n', ' ');
  std::fprintf(stderr, "pullback: error: %s\n", line.c_str());
  return status;
}

int run_program(int argc, char** argv) {
  CLI::App program("Trains GPT-2 models on a CPU, and samples from them.", "pullback");
  program.set_version_flag("--version", "pullback " PULLBACK_VERSION);
  program.require_subcommand(0, 1);
  program.option_defaults()->take_last();

  TrainRequest training;
  auto* train = program.add_subcommand("train", "Train a byte-level GPT-2, or fine-tune a pretrained one");
  add_train_flags(*train, training);
  train->get_option("--text")->take_all();
  GenerateRequest generation{.sampling = {.seed = std::random_device()()}};
  auto* generate = program.add_subcommand("generate", "Continue a text with a model");
  add_generate_flags(*generate, generation);

  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return program.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return report_error(fmt::format("{}; see --help", error.what()), kUsageStatus);
  }

  if (train->parsed()) {
    const int signal = run_train(training);
    return signal == 0 ? 0 : 128 + signal;
  }
  if (generate->parsed()) {
    if (generation.model.empty()) generation.model = latest_default_folder();
    run_generate(generation);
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
  } catch (const std::bad_alloc&) {
    return apps::report_error("out of memory", apps::kFailureStatus);
  } catch (const std::exception& error) {
    return apps::report_error(error.what(), apps::kFailureStatus);
  }
}
