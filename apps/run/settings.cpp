#include "apps/run/settings.h"

#include <algorithm>
#include <array>
#include <cmath>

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
      {"context", &S::context, 1, 1 << 20, model,
       "Tokens in a sequence (with --init: 128), or at most in an example (2048)"},
      {"dropout", &S::dropout, 0, 0.99, model, "Dropout probability (default: 0, or that of --init)"},
      {"steps", &S::steps, 0, 1e9, training, "Updates of the weights"},
      {"epochs", &S::epochs, 1e-6, 1e6, training, "Passes over --data, unless --steps is given (default: 1)"},
      {"batch", &S::batch, 1, 1e6, training, "Sequences or examples in a batch (with --init: 4)"},
      {"accumulate", &S::accumulate, 1, 1e6, training, "Batches whose gradients make one step"},
      {"lr", &S::lr, 0, 1e38, training, "Peak learning rate (with --init: 5e-5; with an adapter: 2e-4)"},
      {"warmup", &S::warmup, 0, 1e9, training, "Steps in which the rate rises: a twentieth of --steps"},
      {"min-lr", &S::min_lr, 0, 1e38, training, "Where its cosine decay ends: a tenth of --lr"},
      {"weight-decay", &S::weight_decay, 0, 1e3, training, "AdamW's decay, for matrices only (with an adapter: 0)"},
      {"clip", &S::clip, 0, 1e38, training, "Largest norm of the gradient; 0 for no limit"},
      {"seed", &S::seed, 0, 1e15, training, "Seed of the weights, batches and dropout"},
      {"held-out", &S::held_out, 0, 0.9, training, "Share of the text's end, or of the examples, kept for validation"},
      {"beta", &S::beta, 1e-9, 1e6, training, "For preferences: how near DPO stays to the base model (default: 0.1)"},
      {"row-tokens", &S::row_tokens, 1, 1 << 24, training, "Tokens packed into one pass (default: chosen by --memory)"},
      {"recompute", &S::recompute, 0, 1, training,
       "Recompute each block's activations (default: if --memory needs it)"},
      {"lora", &S::lora, 1, 4096, adapter, "Train only a LoRA adapter of this rank"},
      {"lora-alpha", &S::lora_alpha, 0, 1e9, adapter,
       "The update is scaled by this over the rank (default: twice the rank)"},
      {"lora-dropout", &S::lora_dropout, 0, 0.99, adapter, "Dropout on the adapter's input (default: 0)"},
      {"dora", &S::dora, 0, 1, adapter, "Also learn the length of each output's weights (DoRA)"},
      {"train-embeddings", &S::train_embeddings, 0, 1, adapter, "Also train the token embedding and the head"},
      {"threads", &S::threads, 1, 1024, adjustable, "Threads: one for each core"},
      {"eval-every", &S::eval_every, 0, 1e9, adjustable, "Steps between validations; 0 for only the last"},
      {"eval-batches", &S::eval_batches, 1, 1e9, adjustable, "Batches in a validation on the way"},
      {"save-every", &S::save_every, 0, 1e9, adjustable,
       "Steps between checkpoints, besides every 15 minutes; 0 for none"},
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

TrainSettings defaults_for(const RunKind& kind) {
  if (kind.pretrained == nullptr) return {};
  TrainSettings settings{
      .layers = kind.pretrained->layers(),
      .heads = kind.pretrained->heads,
      .width = kind.pretrained->width,
      .context = std::min<int64_t>(kind.has_examples ? 2048 : 128, kind.pretrained->context),
      .batch = 4,
      .lr = 5e-5};
  if (kind.has_adapter) {
    settings.lr = 2e-4;
    settings.weight_decay = 0;
  }
  return settings;
}

void check_flags_apply(const SettingValues& given, const RunKind& kind) {
  for (const Setting& setting : kSettings) {
    check<UsageError>(setting.group != Setting::Group::adapter || kind.has_adapter || !given.contains(setting.name),
                      "--{} needs an adapter; add --init and --lora", setting.name);
  }
  for (const char* flag : {"epochs", "beta", "row-tokens"})
    check<UsageError>(kind.has_examples || !given.contains(flag), "--{} applies only to the examples of --data", flag);
}

void check_fits_pretrained(const TrainSettings& settings, const ModelConfig& pretrained) {
  const auto same = [](std::string_view flag, int64_t wanted, int64_t actual) {
    check<ValueError>(
        wanted == actual, "--{} is {}, but the pretrained model has {}; leave the flag out", flag, wanted, actual);
  };
  same("layers", settings.layers, pretrained.layers());
  same("heads", settings.heads, pretrained.heads);
  same("width", settings.width, pretrained.width);
  check<ValueError>(settings.context <= pretrained.context,
                    "--context is {}, but the pretrained model takes at most {}", settings.context, pretrained.context);
}

}  // namespace

std::optional<Packing> packing_named(std::string_view name) {
  const auto* found = std::ranges::find(kPackingNames, name);
  return found != kPackingNames.end()
             ? std::optional(static_cast<Packing>(found - kPackingNames.begin()))
             : std::nullopt;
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

TrainSettings resolve_settings(const SettingValues& given, const RunKind& kind) {
  check_flags_apply(given, kind);
  TrainSettings settings = defaults_for(kind);
  settings.threads = num_threads();
  apply_values(given, settings);
  if (!given.contains("warmup")) settings.warmup = settings.steps / 20;
  if (!given.contains("min-lr")) settings.min_lr = settings.lr / 10;

  if (kind.pretrained != nullptr) check_fits_pretrained(settings, *kind.pretrained);
  check<UsageError>(
      kind.has_examples || settings.held_out > 0, "--held-out is 0, but a text needs a part for validation");
  check<UsageError>(kind.pretrained != nullptr || settings.width % settings.heads == 0,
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
