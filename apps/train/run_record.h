// What a run was started with, as run.json keeps it for --resume.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/train/settings.h"

namespace pullback::apps {

struct RunRecord {
  std::vector<std::filesystem::path> text_files;  ///< None for the built-in text.
  std::string text_fingerprint;
  std::filesystem::path init;  ///< Empty for a new model.
  SettingValues settings;
  PassMode mode;
  std::vector<std::string> tokenizer_files;  ///< The names of those that the run wrote. Any others are the user's.
};

/// Tells texts apart that differ by accident: the length and a 64-bit FNV-1a hash.
std::string fingerprint(std::string_view text);

/// Makes the paths absolute, so that the run can resume from any working directory.
std::string format_run_record(const RunRecord& record);

/// Nothing if the file is missing or is some other program's. Throws if it is damaged or of a later version.
std::optional<RunRecord> read_run_record(const std::filesystem::path& path);

}  // namespace pullback::apps
