// Rotary position embeddings: the speed at which each pair of a head's features turns, under each published scaling.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "apps/config/json.h"

namespace pullback::apps {

struct Rotary {
  // What config.json has said, for a format that stores that in place of the frequencies.
  double theta = 0;
  std::string scaling;
  double factor = 1;
  int64_t original_context = 0;

  std::vector<float> frequencies;  ///< In radians for each position. Features beyond these pairs do not turn.
  float magnitude = 1;             ///< Multiplies the cosines and sines.
  // LongRoPE has other frequencies for a sequence that is longer than those that the model first learned.
  std::vector<float> long_frequencies = {};
  int64_t short_length = INT64_MAX;

  const std::vector<float>& frequencies_for(int64_t length) const {
    return length > short_length ? long_frequencies : frequencies;
  }
};

/// The values that apply where the parameters have none.
struct RotaryDefaults {
  double theta;
  double turned_share;  ///< Of each head's features.
  int64_t head_width;
  int64_t context;
  std::optional<int64_t> original_context;  ///< If config.json has it at its top level, where it takes precedence.
};

/// `parameters` is `rope_parameters` or its older spelling `rope_scaling`, and may be null.
Rotary read_rotary(const JsonView& parameters, const RotaryDefaults& defaults);

}  // namespace pullback::apps
