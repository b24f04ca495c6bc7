// The settings of a run, and the one table from which flags, limits and run.json are made.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "apps/models/model_config.h"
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

  // These are absent from a run that they do not apply to. The switches are 0 or 1.
  std::optional<double> epochs;
  std::optional<int64_t> lora;
  std::optional<double> lora_alpha;
  std::optional<double> lora_dropout;
  std::optional<int64_t> dora;
  std::optional<int64_t> train_embeddings;
  std::optional<double> beta;
  std::optional<int64_t> row_tokens;
  std::optional<int64_t> recompute;

  int64_t threads = 1;
  int64_t eval_every = 100;
  int64_t eval_batches = 10;
  int64_t save_every = 100;
  int64_t sample_tokens = 200;

  optim::WarmupCosine learning_rates() const { return {lr, min_lr, warmup, steps}; }
};

/// How the forward and backward passes are computed.
struct PassMode {
  bool compile = false;
  bool bf16 = false;
  Packing packing = Packing::exact;  ///< Of the frozen weights.
};

/// The values of --base, in the order of `Packing`.
inline constexpr auto kPackingNames = std::to_array<std::string_view>({"exact", "int8", "int4"});
std::optional<Packing> packing_named(std::string_view name);

/// Values by the name of their flag. Every whole number within a setting's limits is exact as a double.
using SettingValues = std::map<std::string, double, std::less<>>;

struct Setting {
  enum class Group : uint8_t { model, training, adapter, adjustable };

  std::string_view name;
  std::variant<int64_t TrainSettings::*, double TrainSettings::*, std::optional<double> TrainSettings::*,
               std::optional<int64_t> TrainSettings::*>
      member;
  double least;
  double most;
  Group group;  ///< Only the adjustable settings may differ when a run resumes.
  std::string_view help;

  bool is_whole() const {
    return std::holds_alternative<int64_t TrainSettings::*>(member) ||
           std::holds_alternative<std::optional<int64_t> TrainSettings::*>(member);
  }
  bool is_switch() const { return is_whole() && most == 1; }
};

std::span<const Setting> all_settings();

SettingValues values_of(const TrainSettings& settings);

/// What a run starts from, which decides the defaults.
struct RunKind {
  const ModelConfig* pretrained = nullptr;
  bool has_examples = false;  ///< It reads --data.
  bool has_adapter = false;
};

/// Checks `given`, and fills in the defaults.
TrainSettings resolve_settings(const SettingValues& given, const RunKind& kind);

/// Whether any of `values` shapes the model or its training, as the adjustable settings do not.
bool defines_run(const SettingValues& values);

/// The values with which a run continues. Throws if `given` conflicts with those that it `started` with.
SettingValues resumed_values(SettingValues started, const SettingValues& given);

}  // namespace pullback::apps
