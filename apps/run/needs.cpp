#include "apps/run/needs.h"

#include <fmt/chrono.h>

#include "apps/models/model_folder.h"
#include "apps/run/run_record.h"

namespace pullback::apps {

Needs needs_of_model(const std::filesystem::path& model) {
  const std::optional<AdapterConfig> adapter = read_adapter_config(model);
  if (!adapter) return {.model = model, .date = today()};
  return {.model = adapter->base_model, .overlay = model, .date = today()};
}

std::string format_needs(const Needs& needs) {
  const auto path_or_null = [](const std::filesystem::path& path) {
    return path.empty() ? Json() : path_to_json(path);
  };
  const auto text_or_null = [](const std::optional<std::string>& text) { return text ? Json(*text) : Json(); };
  Json json{
      {"model", path_to_json(needs.model)},
      {"overlay", path_or_null(needs.overlay)},
      {"data", Json::array()},
      {"template", path_or_null(needs.template_file)},
      {"date", needs.date},
      {"encoding", text_or_null(needs.encoding)},
      {"system", text_or_null(needs.system)}};
  for (const auto& file : needs.data) json["data"].push_back(path_to_json(file));
  return json.dump() + '\n';
}

std::string today() { return fmt::format("{:%F}", fmt::localtime(std::time(nullptr))); }

}  // namespace pullback::apps
