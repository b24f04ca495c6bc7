// What one forward pass tells the layers besides their input.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/models/key_value_cache.h"
#include "pullback/pullback.h"

namespace pullback::apps {

/// The cosines and sines of one rotary, [length, pairs].
struct RotaryTables {
  Tensor cosines;
  Tensor sines;
};

/// The activations are [rows, length, width]. Each row holds the same sequence of documents, which lie end to end and
/// never attend to each other.
struct Pass {
  std::vector<int64_t> document_lengths;
  Tensor positions;  ///< Of each token within its document.
  std::vector<RotaryTables> rotaries;
  bool training = false;
  bool uses_adapter = true;
  KeyValueCache* cache = nullptr;  ///< If there is one, the single document continues the tokens in it.
  /// The ranks that share each block's heads and hidden units, if there are several.
  std::optional<distributed::Mesh> tensor_ranks = {};

  /// For a value that all those ranks have, and that each applies to its own heads or units.
  Tensor shared(const Tensor& value) const {
    return tensor_ranks ? distributed::replicate_in_region(value, *tensor_ranks) : value;
  }
  /// The sum of each rank's term.
  Tensor summed(const Tensor& term) const {
    return tensor_ranks ? distributed::sum_over_region(term, *tensor_ranks) : term;
  }
  Tensor dropped(const Tensor& input, double probability) const { return dropout(input, probability, training); }
};

}  // namespace pullback::apps
