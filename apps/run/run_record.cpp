#include "apps/run/run_record.h"

#include "apps/config/config_file.h"
#include "apps/config/json.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

constexpr const char* kRunVersionKey = "pullback_run";
/// Version 2 added paths that are not UTF-8, and version 3 the encoding, examples and adapters. One reader serves all.
constexpr int64_t kRunVersion = 3;

std::filesystem::path path_from_json(const JsonView& path) {
  if (!path.raw().is_array()) return path.string();
  std::string name;
  for (const JsonView& byte : path.elements()) name += static_cast<char>(byte.integer(1, 255));
  return name;
}

}  // namespace

Json path_to_json(const std::filesystem::path& path) {
  const std::string& name = path.native();
  return io::is_utf8(name) ? Json(name) : Json(std::vector<uint8_t>(name.begin(), name.end()));
}

std::string fingerprint(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const uint8_t byte : text) hash = (hash ^ byte) * 0x100000001B3;
  return fmt::format("{}:{:016x}", text.size(), hash);
}

std::string format_run_record(const RunRecord& record) {
  Json json;
  json[kRunVersionKey] = kRunVersion;
  json["text"] = Json::array();
  for (const auto& file : record.text_files) json["text"].push_back(path_to_json(std::filesystem::absolute(file)));
  json["encoding"] = record.encoding ? Json(*record.encoding) : Json();
  json["text_fingerprint"] = record.text_fingerprint;
  json["init"] = record.init.empty() ? Json() : path_to_json(std::filesystem::weakly_canonical(record.init));
  json["tokenizer_files"] = record.tokenizer_files;
  json["compile"] = record.mode.compile;
  json["bf16"] = record.mode.bf16;
  for (const auto& file : record.data_files) json["data"].push_back(path_to_json(std::filesystem::absolute(file)));
  if (!record.data_files.empty()) json["date"] = record.date;
  if (!record.template_file.empty()) json["template"] = path_to_json(std::filesystem::absolute(record.template_file));
  if (!record.base.empty()) {
    json["base"] = {
        {"folder", path_to_json(std::filesystem::weakly_canonical(record.base))},
        {"name", record.base_name},
        {"packing", kPackingNames.at(static_cast<size_t>(record.mode.packing))},
        {"lora_layers", record.lora_layers}};
  }
  for (const Setting& setting : all_settings()) {
    if (const auto found = record.settings.find(setting.name); found != record.settings.end()) {
      const auto& [name, value] = *found;
      json["settings"][name] = setting.is_whole() ? Json(static_cast<int64_t>(value)) : Json(value);
    }
  }
  return json.dump(2) + '\n';
}

std::optional<RunRecord> read_run_record(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  const Json document = parse_json(read_config_text(path), path.native());
  if (!document.contains(kRunVersionKey)) return std::nullopt;
  const JsonView root(document, path);
  if (const Json& version = root[kRunVersionKey].raw();
      !version.is_number_integer() || version < 1 || version > kRunVersion) {
    root[kRunVersionKey].reject(fmt::format("this release of Pullback reads only versions 1 to {}", kRunVersion));
  }

  RunRecord record{.text_fingerprint = root["text_fingerprint"].string()};
  if (!root["encoding"].is_null()) record.encoding = root["encoding"].string();
  if (!root["init"].is_null()) record.init = path_from_json(root["init"]);
  for (const JsonView& file : root["text"].elements()) record.text_files.push_back(path_from_json(file));
  for (const JsonView& name : root["tokenizer_files"].elements()) record.tokenizer_files.push_back(name.string());
  record.mode = {.compile = root["compile"].boolean(false), .bf16 = root["bf16"].boolean(false)};
  for (const JsonView& file : root["data"].elements()) record.data_files.push_back(path_from_json(file));
  record.date = root["date"].string("");
  if (!root["template"].is_null()) record.template_file = path_from_json(root["template"]);
  if (const JsonView base = root["base"]; !base.is_null()) {
    record.base = path_from_json(base["folder"]);
    record.base_name = base["name"].string();
    const std::optional<Packing> packing = packing_named(base["packing"].string());
    if (!packing) base["packing"].reject("must be exact, int8 or int4");
    record.mode.packing = *packing;
    for (const JsonView& name : base["lora_layers"].elements()) record.lora_layers.push_back(name.string());
  }
  for (const Setting& setting : all_settings()) {
    const JsonView value = root["settings"][setting.name];
    if (!value.is_null()) record.settings.emplace(setting.name, value.number(setting.least, setting.most));
  }
  return record;
}

}  // namespace pullback::apps
