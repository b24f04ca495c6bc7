#include "apps/run/settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

constexpr auto kSettings = [] {
  using enum Setting::Group;
  using S = TrainSettings;
  return std::to_array<Setting>({
      {"layers", &S::layers, 1, 1000, model, "Transformer blocks"},
      {"heads", &S::heads, 1, 65536, model, "Attention heads"},
      {"width", &S::width, 1, 65536, model, "Embedding width"},
      {"context", &S::context, 1, 1 << 20, model, "Tokens in a sequence (with --init: 128)"},
      {"dropout", &S::dropout, 0, 0.99, model, "Dropout probability (default: 0, or that of --init)"},
      {"steps", &S::steps, 0, 1e9, training, "Updates of the weights"},
      {"batch", &S::batch, 1, 1e6, training, "Sequences in a batch (with --init: 4)"},
      {"accumulate", &S::accumulate, 1, 1e6, training, "Batches whose gradients make one step"},
      {"lr", &S::lr, 0, 1e38, training, "Peak learning rate (with --init: 5e-5)"},
      {"warmup", &S::warmup, 0, 1e9, training, "Steps in which the rate rises: a twentieth of --steps"},
      {"min-lr", &S::min_lr, 0, 1e38, training, "Where its cosine decay ends: a tenth of --lr"},
      {"weight-decay", &S::weight_decay, 0, 1e3, training, "AdamW's decay, for matrices only"},
      {"clip", &S::clip, 0, 1e38, training, "Largest norm of the gradient; 0 for no limit"},
      {"seed", &S::seed, 0, 1e15, training, "Seed of the weights, batches and dropout"},
      {"held-out", &S::held_out, 1e-6, 0.9, training, "Share of the text, at its end, kept for validation"},
      {"threads", &S::threads, 1, 1024, adjustable, "Threads: one for each core"},
      {"eval-every", &S::eval_every, 0, 1e9, adjustable, "Steps between validations; 0 for only the last"},
      {"eval-batches", &S::eval_batches, 1, 1e9, adjustable, "Batches in a validation on the way"},
      {"save-every", &S::save_every, 0, 1e9, adjustable, "Steps between checkpoints; 0 for only the last"},
      {"sample-tokens", &S::sample_tokens, 0, 1e6, adjustable, "Length of the sample shown at the end"},
  });
}();

void apply_values(const SettingValues& values, TrainSettings& settings) {
  for (const Setting& setting : kSettings) {
    const auto found = values.find(setting.name);
    if (found == values.end()) continue;
    const double value = found->second;
    const bool fits = value >= setting.least && value <= setting.most;
    check<UsageError>(
        fits && (!setting.is_whole() || value == std::floor(value)), "--{} is {}, but must be a {}number from {} to {}",
        setting.name, value, setting.is_whole() ? "whole " : "", setting.least, setting.most);
    std::visit([&](auto member) { settings.*member = value; }, setting.member);
  }
}

TrainSettings fine_tuning_defaults(const Gpt2Config& pretrained) {
  return {.layers = pretrained.layers,
          .heads = pretrained.heads,
          .width = pretrained.width,
          .context = std::min<int64_t>(128, pretrained.context),
          .batch = 4,
          .lr = 5e-5};
}

void check_fits_pretrained(const TrainSettings& settings, const Gpt2Config& pretrained) {
  const auto same = [](std::string_view flag, int64_t wanted, int64_t actual) {
    check<ValueError>(
        wanted == actual, "--{} is {}, but the pretrained model has {}; leave the flag out", flag, wanted, actual);
  };
  same("layers", settings.layers, pretrained.layers);
  same("heads", settings.heads, pretrained.heads);
  same("width", settings.width, pretrained.width);
  check<ValueError>(settings.context <= pretrained.context,
                    "--context is {}, but the pretrained model takes at most {}", settings.context, pretrained.context);
}

}  // namespace

double TrainSettings::learning_rate(int64_t step) const {
  if (step <= warmup) return lr * step / warmup;
  const double decayed = static_cast<double>(step - warmup) / (steps - warmup);
  return std::lerp(min_lr, lr, (1 + std::cos(std::numbers::pi * decayed)) / 2);
}

std::span<const Setting> all_settings() { return kSettings; }

SettingValues values_of(const TrainSettings& settings) {
  SettingValues values;
  for (const Setting& setting : kSettings) {
    const auto value = std::visit([&](auto member) { return std::optional<double>(settings.*member); }, setting.member);
    if (value) values.emplace(setting.name, *value);
  }
  return values;
}

TrainSettings resolve_settings(const SettingValues& given, const Gpt2Config* pretrained) {
  TrainSettings settings = pretrained != nullptr ? fine_tuning_defaults(*pretrained) : TrainSettings();
  settings.threads = num_threads();
  apply_values(given, settings);
  if (!given.contains("warmup")) settings.warmup = settings.steps / 20;
  if (!given.contains("min-lr")) settings.min_lr = settings.lr / 10;

  if (pretrained != nullptr) check_fits_pretrained(settings, *pretrained);
  check<UsageError>(settings.width % settings.heads == 0,
                    "--width is {}, but must be a multiple of --heads, which is {}", settings.width, settings.heads);
  check<UsageError>(settings.min_lr <= settings.lr, "--min-lr is {}, but must be at most --lr, which is {}",
                    settings.min_lr, settings.lr);
  check<UsageError>(settings.warmup <= settings.steps, "--warmup is {}, but must be at most --steps, which is {}",
                    settings.warmup, settings.steps);
  return settings;
}

bool defines_run(const SettingValues& values) {
  return std::ranges::any_of(kSettings, [&](const Setting& setting) {
    return setting.group != Setting::Group::adjustable && values.contains(setting.name);
  });
}

SettingValues resumed_values(SettingValues started, const SettingValues& given) {
  for (const Setting& setting : kSettings) {
    const std::string name(setting.name);
    if (!given.contains(name)) continue;
    if (setting.group != Setting::Group::adjustable && (!started.contains(name) || started[name] != given.at(name))) {
      fail<ValueError>(
          "--{} is {}, but the run started {}; leave the flag out, or start a new run from its weights "
          "with --init",
          name, given.at(name), started.contains(name) ? fmt::format("with {}", started[name]) : "without it");
    }
    started[name] = given.at(name);
  }
  return started;
}

}  // namespace pullback::apps
