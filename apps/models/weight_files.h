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
  /// All the ranks of the job. They are needed if `holds` is ever false.
  std::optional<distributed::Mesh> all_ranks = {};
  /// Called as soon as a block that this process holds is complete, so that it can be sharded before the next is read.
  std::function<void(int block)> on_block = nullptr;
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

/// The name under which an adapter's file repeats the model's first weight, if that is a table that trains and is tied
/// to the head. PEFT expects the copy.
std::optional<std::string> name_of_tied_copy(const LanguageModel& model);

}  // namespace pullback::apps
