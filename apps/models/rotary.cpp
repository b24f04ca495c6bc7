#include "apps/models/rotary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pullback::apps {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;
constexpr double kLargestFactor = 1e12;

/// The settings that the scalings share.
struct RotaryBasis {
  const JsonView& parameters;
  double theta;
  int64_t context;
  int64_t original_context;

  double number(std::string_view key, std::optional<double> fallback = {}) const {
    return parameters[key].number(1 / kLargestFactor, kLargestFactor, fallback);
  }
  double factor_or_growth() const { return number("factor", static_cast<double>(context) / original_context); }
};

/// Llama 3 slows the pairs that turn less than `low` times within the original context, leaves those that turn more
/// than `high` times, and blends in between.
void scale_as_llama3(Rotary& rotary, const RotaryBasis& basis) {
  const double factor = basis.number("factor");
  const double low = basis.number("low_freq_factor"), high = basis.number("high_freq_factor");
  for (float& frequency : rotary.frequencies) {
    const double turns = basis.original_context * frequency / kFullTurn;
    const double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    frequency = static_cast<float>(std::lerp(frequency / factor, frequency, kept));
  }
}

/// YaRN blends in the same way, but along the pairs' numbers, and also sharpens the attention.
void scale_as_yarn(Rotary& rotary, const RotaryBasis& basis) {
  const double factor = basis.factor_or_growth();
  for (const char* key : {"beta_fast", "beta_slow", "truncate", "attention_factor"}) {
    if (!basis.parameters[key].is_null()) rotary.scaling = fmt::format("yarn with its own {}", key);
  }
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(basis.original_context / (times * kFullTurn)) / std::log(basis.theta);
  };
  double first = pair_that_turns(basis.number("beta_fast", 32)), last = pair_that_turns(basis.number("beta_slow", 1));
  if (basis.parameters["truncate"].boolean(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  for (size_t pair = 0; pair < rotary.frequencies.size(); ++pair) {
    const double slowed = std::clamp((pair - first) / (last == first ? 1e-3 : last - first), 0.0, 1.0);
    float& frequency = rotary.frequencies[pair];
    frequency = static_cast<float>(std::lerp(frequency, frequency / factor, slowed));
  }
  for (const char* key : {"mscale", "mscale_all_dim"}) basis.parameters[key].require_off();
  rotary.magnitude = static_cast<float>(basis.number("attention_factor", factor > 1 ? 1 + std::log(factor) / 10 : 1));
}

/// LongRoPE lists a divisor for each pair, once for short sequences and once for long ones.
void scale_as_longrope(Rotary& rotary, const RotaryBasis& basis) {
  const auto divided_by = [&](std::string_view key) {
    const std::vector<JsonView> divisors = basis.parameters[key].elements();
    std::vector<float> frequencies = rotary.frequencies;
    if (divisors.size() != frequencies.size())
      basis.parameters[key].reject("must have one number for each pair of features that turns");
    for (size_t pair = 0; pair < divisors.size(); ++pair)
      frequencies[pair] /= static_cast<float>(divisors[pair].number(1 / kLargestFactor, kLargestFactor));
    return frequencies;
  };
  rotary.long_frequencies = divided_by("long_factor");
  rotary.frequencies = divided_by("short_factor");
  rotary.short_length = basis.original_context;
  const double factor = basis.factor_or_growth();
  const double sharpened = factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(basis.original_context)) : 1;
  rotary.magnitude = static_cast<float>(basis.number("attention_factor", sharpened));
}

}  // namespace

Rotary read_rotary(const JsonView& parameters, const RotaryDefaults& defaults) {
  const int64_t original = parameters["original_max_position_embeddings"].integer(2, INT32_MAX, defaults.context);
  const RotaryBasis basis{parameters, parameters["rope_theta"].number(1.001, kLargestFactor, defaults.theta),
                          defaults.context, defaults.original_context.value_or(original)};
  const double share = parameters["partial_rotary_factor"].number(0, 1, defaults.turned_share);
  const auto turned = static_cast<int64_t>(defaults.head_width * share);
  if (turned == 0 || turned % 2 != 0)
    parameters["partial_rotary_factor"].reject("an even number of each head's features must turn");

  const JsonView type = parameters["rope_type"].is_null() ? parameters["type"] : parameters["rope_type"];
  const std::string name = type.string("default");
  Rotary rotary{basis.theta, name, basis.factor_or_growth(), basis.original_context};
  for (int64_t feature = 0; feature < turned; feature += 2) {
    // In float32, because the models were trained with frequencies that are rounded in this way.
    rotary.frequencies.push_back(1 / std::pow(static_cast<float>(basis.theta), static_cast<float>(feature) / turned));
  }
  if (name == "linear") {
    for (float& frequency : rotary.frequencies) frequency /= static_cast<float>(basis.number("factor"));
  } else if (name == "llama3") {
    scale_as_llama3(rotary, basis);
  } else if (name == "yarn") {
    scale_as_yarn(rotary, basis);
  } else if (name == "longrope" || name == "su") {
    scale_as_longrope(rotary, basis);
  } else if (name != "default" && name != "dynamic") {
    // Dynamic scaling begins only beyond the model's context, which no sequence here passes.
    type.reject("Pullback supports only default, linear, dynamic, llama3, yarn and longrope");
  }
  return rotary;
}

}  // namespace pullback::apps
