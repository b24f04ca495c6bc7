// What a run was started with, as run.json keeps it for --resume.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/run/settings.h"

namespace pullback::apps {

struct RunRecord {
  std::vector<std::filesystem::path> text_files;  ///< Empty for the built-in text.
  std::optional<std::string> encoding;            ///< The value of --encoding, if it was given.
  std::string text_fingerprint;  ///< Of the decoded text, so a file may be converted to another encoding.
  std::filesystem::path init;    ///< Empty for a new model.
  SettingValues settings;
  PassMode mode;
  std::vector<std::string> tokenizer_files;  ///< The ones that the run wrote. Any others belong to the user.
};

/// The text's length and its 64-bit FNV-1a hash. That detects an accidental change, though not a deliberate one.
std::string fingerprint(std::string_view text);

/// Returns the contents of run.json. It makes the paths absolute, so that the run can resume from any working
/// directory.
std::string format_run_record(const RunRecord& record);

/// Returns nothing if the file is missing, or if another program wrote it. Throws if it is damaged or of a later
/// version.
std::optional<RunRecord> read_run_record(const std::filesystem::path& path);

}  // namespace pullback::apps
