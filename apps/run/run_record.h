// What a run was started with, as run.json keeps it for --resume.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/config/json.h"
#include "apps/run/settings.h"

namespace pullback::apps {

inline constexpr std::string_view kRecordFileName = "run.json";

struct RunRecord {
  std::vector<std::filesystem::path> text_files;  ///< Empty for the built-in text.
  std::optional<std::string> encoding;            ///< The value of --encoding, if it was given.
  std::string text_fingerprint;  ///< Of the decoded text, so a file may be converted to another encoding.
  /// The file of --data, and then that of --eval-data if there is one. With these, the fingerprint is of their tokens.
  std::vector<std::filesystem::path> data_files;
  std::filesystem::path template_file;
  std::string date;                      ///< The day that the chat template sees as today, as YYYY-MM-DD.
  std::filesystem::path base;            ///< For an adapter: the folder of the frozen weights.
  std::string base_name;                 ///< The name under which the adapter refers to those.
  std::vector<std::string> lora_layers;  ///< Empty for all.
  std::filesystem::path init;            ///< Empty for a new model.
  SettingValues settings;
  PassMode mode;
  std::vector<std::string> tokenizer_files;  ///< The ones that the run wrote. Any others belong to the user.
};

/// JSON has only Unicode text, so any other path becomes a list of its bytes.
Json path_to_json(const std::filesystem::path& path);

/// The text's length and its 64-bit FNV-1a hash. That detects an accidental change, though not a deliberate one.
std::string fingerprint(std::string_view text);

/// Returns the contents of run.json. It makes the paths absolute, so that the run can resume from any working
/// directory.
std::string format_run_record(const RunRecord& record);

/// Returns nothing if the file is missing, or if another program wrote it. Throws if it is damaged or of a later
/// version.
std::optional<RunRecord> read_run_record(const std::filesystem::path& path);

}  // namespace pullback::apps
