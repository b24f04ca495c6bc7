// Gives a model its weights: from its files, one weight at a time, or by drawing them.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "apps/models/language_model.h"
#include "apps/models/model_folder.h"

namespace pullback::apps {

/// Which part of a model this process holds.
struct ModelShard {
  /// Whether it uses a weight. Null means all of them.
  std::function<bool(const Weight&)> holds = nullptr;
  std::optional<distributed::Mesh> tensor_ranks = {};
};

/// Reads each weight, converts it to float32 if it trains and packs it if it is frozen, and drops what it has read. So
/// a frozen model never has a float32 copy. The weights of a new model or a new adapter are drawn with the default
/// generator. Throws if a weight is missing, unexpected, of another shape or not finite.
void load_weights(LanguageModel& model, const ModelDescription& description, Packing packing,
                  const ModelShard& shard = {});

/// Reads each weight of the base model, and passes it to `take` as float32 with the adapter's update added, if there is
/// an adapter. In float32 no part of the update is rounded away.
void for_each_merged_weight(const LanguageModel& model, const ModelDescription& description,
                            FunctionRef<void(const std::string& name, const Tensor& weight)> take);

/// Adds the names under which an adapter's file repeats a table that is tied to the head, as PEFT expects.
void add_tied_copies(const LanguageModel& model, StateDict& trained);

/// The name of a tensor that holds NaN or infinity, or values so large that their sum overflows.
std::optional<std::string> find_non_finite(const StateDict& tensors);

}  // namespace pullback::apps
