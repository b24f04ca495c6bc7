// The settings of a run, and the one table from which flags, limits and run.json are made.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "apps/models/gpt2/config.h"
#include "pullback/pullback.h"

namespace pullback::apps {

/// Settings that are out of range or contradict each other, which makes a bad command line.
struct UsageError : ValueError {
  using ValueError::ValueError;
};

struct TrainSettings {
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t context = 64;
  std::optional<double> dropout;  ///< If absent, a new model has none and a fine-tuned one keeps its own.

  int64_t steps = 400;
  int64_t batch = 12;
  int64_t accumulate = 1;
  double lr = 1e-3;
  int64_t warmup = steps / 20;
  double min_lr = lr / 10;
  double weight_decay = 0.1;
  double clip = 1;
  int64_t seed = 0;
  double held_out = 0.1;

  int64_t threads = 1;
  int64_t eval_every = 100;
  int64_t eval_batches = 10;
  int64_t save_every = 100;
  int64_t sample_tokens = 200;

  /// For a step from 1 to `steps`: a linear rise to `lr`, then half a cosine down to `min_lr`.
  double learning_rate(int64_t step) const;
};

/// How the forward and backward passes are computed.
struct PassMode {
  bool compile = false;
  bool bf16 = false;
};

/// Values by the name of their flag. Every whole number within a setting's limits is exact as a double.
using SettingValues = std::map<std::string, double, std::less<>>;

struct Setting {
  enum class Group : uint8_t { model, training, adjustable };

  std::string_view name;
  std::variant<int64_t TrainSettings::*, double TrainSettings::*, std::optional<double> TrainSettings::*> member;
  double least;
  double most;
  Group group;  ///< Only the adjustable settings may differ when a run resumes.
  std::string_view help;

  bool is_whole() const { return std::holds_alternative<int64_t TrainSettings::*>(member); }
};

std::span<const Setting> all_settings();

SettingValues values_of(const TrainSettings& settings);

/// Checks `given`, and fills in the defaults for a new model or, if there is one, for fine-tuning `pretrained`.
TrainSettings resolve_settings(const SettingValues& given, const Gpt2Config* pretrained);

/// Whether any of `values` shapes the model or its training, as the adjustable settings do not.
bool defines_run(const SettingValues& values);

/// The values with which a run continues. Throws if `given` conflicts with those that it `started` with.
SettingValues resumed_values(SettingValues started, const SettingValues& given);

}  // namespace pullback::apps
