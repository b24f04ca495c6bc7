// The export folder is the native part of `pullback export`.
//
// It merges an adapter into the weights of its base model, and writes the result as a Hugging Face model folder. It
// holds only one file's worth of weights at a time. The installed command converts such a folder to GGUF. The folder
// uses models.
#pragma once

#include <filesystem>

namespace pullback::apps {

struct ExportRequest {
  std::filesystem::path model;          ///< The folder of an adapter, or of a model.
  std::filesystem::path fetched_model;  ///< That model, or the adapter's base, if the installed command has fetched it.
  std::filesystem::path out;
  /// Prints the model's configuration as JSON, with every default and older spelling resolved, for the conversion to
  /// GGUF.
  bool prints_config = false;
};

/// `out` must not exist, or be empty. It appears only once it is whole.
void run_export(const ExportRequest& request);

}  // namespace pullback::apps
