#include "apps/train/adapter_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <system_error>

#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

/// The last part of the name of each linear layer in a block, once.
std::vector<std::string> linear_layer_names(const ModuleNames& names) {
  std::vector<std::string_view> all = names.query_key_value;
  all.push_back(names.attention_out);
  all.insert(all.end(), names.up.begin(), names.up.end());
  all.push_back(names.down);
  std::vector<std::string> ends;
  for (const std::string_view name : all) {
    const std::string end(name.substr(name.rfind('.') + 1));
    if (std::ranges::count(ends, end) == 0) ends.push_back(end);
  }
  return ends;
}

std::optional<double> given_value(const RunRecord& record, const char* flag) {
  const auto found = record.settings.find(flag);
  return found != record.settings.end() ? std::optional(found->second) : std::nullopt;
}

void check_flags_agree(const AdapterConfig& adapter, const RunRecord& record) {
  for (const auto& [flag, actual] : std::initializer_list<std::pair<const char*, double>>{
           {"lora", adapter.rank},
           {"lora-alpha", adapter.alpha},
           {"dora", adapter.dora},
           {"train-embeddings", adapter.trains_embeddings}}) {
    const double wanted = given_value(record, flag).value_or(actual);
    check<UsageError>(wanted == actual, "--{} is {}, but the adapter has {}; leave the flag out", flag, wanted, actual);
  }
  check<UsageError>(record.lora_layers.empty() || std::ranges::is_permutation(record.lora_layers, adapter.targets),
                    "--lora-layers differs from the adapter's {}; leave the flag out",
                    fmt::to_string(fmt::join(adapter.targets, ",")));
}

}  // namespace

void choose_adapter(ModelDescription& description, const RunRecord& record) {
  if (description.adapter) {
    check_flags_agree(*description.adapter, record);
    // PEFT keeps a relative path as it was typed, and the result should work from any folder.
    std::string& base = description.adapter->base_model;
    if (std::error_code missing; equivalent(base, description.base_folder, missing))
      base = io::printable(weakly_canonical(description.base_folder).native());
  } else if (const std::optional<double> rank = given_value(record, "lora")) {
    const std::vector<std::string> layers = linear_layer_names(description.config.names);
    for (const std::string& name : record.lora_layers) {
      check<UsageError>(std::ranges::count(layers, name) > 0, "--lora-layers names {}, but this model's layers are {}",
                        name, fmt::to_string(fmt::join(layers, ",")));
    }
    description.adapter = {
        .base_model = record.base_name,
        .rank = static_cast<int64_t>(*rank),
        .alpha = given_value(record, "lora-alpha").value_or(2 * *rank),
        .targets = record.lora_layers.empty() ? layers : record.lora_layers,
        .dora = given_value(record, "dora") == 1,
        .trains_embeddings = given_value(record, "train-embeddings") == 1};
  }
  if (description.adapter)
    description.adapter->dropout = given_value(record, "lora-dropout").value_or(description.adapter->dropout);
}

}  // namespace pullback::apps
