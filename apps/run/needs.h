// What the installed `pullback` command, which is Python, must prepare before the native program can run.
//
// The hub's client and the sandbox that renders chat templates are Python libraries. So that command first runs the
// program with --print-needs, which alone knows its flags. It then passes the folder of the download as
// --fetched-model, and the rendered text of each file of examples as --rendered.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace pullback::apps {

struct Needs {
  std::filesystem::path model;    ///< A folder, or a name on the hub. For an adapter, it is the base model.
  std::filesystem::path overlay;  ///< A folder whose tokenizer and template take the place of the model's.
  std::vector<std::filesystem::path> data;
  std::filesystem::path template_file;
  std::string date;
  std::optional<std::string> encoding;
  std::optional<std::string> system;  ///< The system message of a chat.
};

/// The needs of using a model or an adapter, today.
Needs needs_of_model(const std::filesystem::path& model);

/// One line of JSON.
std::string format_needs(const Needs& needs);

/// As YYYY-MM-DD.
std::string today();

}  // namespace pullback::apps
