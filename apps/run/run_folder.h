// The code in apps/run manages what a training run keeps on disk, so that it can stop at any moment and resume.
//
// `TrainSettings` are the run's hyperparameters. A `RunRecord` keeps them in run.json, with the names of the run's
// inputs. checkpoint.h saves the weights and the optimizer's state. A `RunFolder` is the --out folder, which holds
// all of those and is also a Hugging Face model folder. The code here may use models, tokenizer, report and config. It
// knows nothing of ranks or of the training loop, which is why a run can resume on other ranks.
//
// With --overwrite, the earlier run must survive until the new one has a checkpoint. So the new run works in a
// subfolder until then, and afterwards moves its files up, the weights last. A subfolder that has weights therefore
// holds the newer run, and any process can finish moving it. A subfolder without weights can be deleted.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pullback/pullback.h"

namespace pullback::apps {

/// Whether `pullback train` ever writes a file of this name.
bool is_run_file(const std::string& name);

/// out/run-N, with an N above any that exists.
std::filesystem::path next_default_folder();

/// The out/run-N of highest N. Throws if there is none.
std::filesystem::path latest_default_folder();

/// The out/run-N of highest N that has weights. Throws if there is none.
std::filesystem::path latest_default_model();

/// Finishes the move of a run that was killed while it took the place of an earlier one, if the folder has such a run.
void finish_interrupted_overwrite(const std::filesystem::path& path);

/// The --out folder, locked against other runs. It never changes or removes a file that no run wrote.
class RunFolder {
 public:
  /// Creates the folder and its parents if need be. Those that it created and that stay empty are removed again.
  /// Ranks other than the main one only read the folder, and do not `lock` it.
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

  /// Throws if a new run would destroy a file that no run wrote. Without `overwrite`, it also throws if the folder has
  /// a checkpoint.
  void check_free(bool overwrite) const;

  /// Throws if the folder's run completed a checkpoint whose weights are gone, since starting over would lose the rest.
  void check_weights_remain() const;

  /// Throws if one of these tokenizer files exists, and the folder's run did not write it.
  void check_may_write(std::span<const std::string> tokenizer_files) const;

  /// If the folder has an earlier run with weights, that run stays until `replace_earlier_run`. An earlier run without
  /// weights is removed now, except for its run.json, which shows that the folder is a run's until the new one is
  /// written.
  void begin_new_run();

  /// Moves this run's files up from the subfolder, once it has a checkpoint. It does nothing unless the folder
  /// `keeps_earlier_run`.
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
