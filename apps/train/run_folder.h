// The --out folder: a model folder that also holds what a run needs to resume.
//
// A run that overwrites another works in a subfolder until its first checkpoint, and then moves its files up, the
// weights last. So while the subfolder has weights it holds the newer run, whose move can be finished at any time, and
// without them it holds nothing of value.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pullback/io/file.h"

namespace pullback::apps {

/// Whether some run writes a file of this name.
bool is_run_file(const std::string& name);

/// out/run-N, with an N above any that exists.
std::filesystem::path next_default_folder();

/// The out/run-N of highest N. Throws if there is none.
std::filesystem::path latest_default_folder();

/// The out/run-N of highest N that has weights. Throws if there is none.
std::filesystem::path latest_default_model();

/// Finishes the move of a run that was killed while it took the place of an earlier one, if the folder has such a run.
void finish_interrupted_overwrite(const std::filesystem::path& path);

/// Holds the folder for this process alone. It never touches a file that a run did not write.
class RunFolder {
 public:
  /// Creates the folder and its parents if need be. Those that it created and that stay empty are removed again.
  /// The other ranks of a run, which only read it, do not `lock` it.
  explicit RunFolder(std::filesystem::path path, bool lock = true);
  ~RunFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Where this run's files are: `path`, or the subfolder for as long as it `keeps_earlier_run`.
  const std::filesystem::path& working_path() const { return working_path_; }
  bool keeps_earlier_run() const { return working_path_ != path_; }

  std::filesystem::path record_file() const;
  std::filesystem::path log_file() const;
  std::filesystem::path curve_file() const;
  std::filesystem::path weights_file() const;
  std::filesystem::path optimizer_file(int64_t step) const;

  bool has_checkpoint() const;

  /// Throws if a new run would destroy files that no run wrote or, unless it may `overwrite` that, a checkpoint.
  void check_free(bool overwrite) const;

  /// Throws if the folder's run completed a checkpoint whose weights are gone, since starting over would lose the rest.
  void check_weights_remain() const;

  /// Throws if one of these tokenizer files exists, and the folder's run did not write it.
  void check_may_write(std::span<const std::string> tokenizer_files) const;

  /// Keeps an earlier run that has weights until `replace_earlier_run`. One without is removed, all but its record,
  /// which marks the folder as a run's until the next one replaces it.
  void begin_new_run();

  /// Call it once this run has a checkpoint. It does nothing unless the folder `keeps_earlier_run`.
  void replace_earlier_run();

  /// Removes what a killed process left half written, and the optimizer's state at every step but this one.
  void remove_leftovers(std::optional<int64_t> step);

 private:
  std::filesystem::path path_;
  std::filesystem::path working_path_;
  std::vector<std::filesystem::path> created_;  ///< Outermost first.
  io::File lock_;
};

}  // namespace pullback::apps
