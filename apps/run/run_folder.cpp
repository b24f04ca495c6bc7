#include "apps/run/run_folder.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <string_view>
#include <system_error>
#include <utility>

#include "apps/models/file_names.h"
#include "apps/report/step_log.h"
#include "apps/run/run_record.h"
#include "apps/tokenizer/tokenizer_files.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLogFileName = "log.jsonl";
constexpr std::string_view kCurveFileName = "loss.svg";
constexpr std::string_view kNextRunName = ".next-run";

bool is_weights_file(const fs::path& name) { return name == kWeightsFileName || name == kAdapterWeightsFileName; }
bool is_config_file(const fs::path& name) { return name == kConfigFileName || name == kAdapterConfigFileName; }

/// The name of the weights that the folder has or, if it has none yet, of those that its description calls for.
std::string_view weights_name(const fs::path& folder) {
  std::error_code unreadable;
  if (fs::exists(folder / kWeightsFileName, unreadable)) return kWeightsFileName;
  const bool is_adapter = fs::exists(folder / kAdapterWeightsFileName, unreadable) ||
                          fs::exists(folder / kAdapterConfigFileName, unreadable);
  return is_adapter ? kAdapterWeightsFileName : kWeightsFileName;
}

bool has_weights(const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(folder / weights_name(folder), unreadable);
}

/// The N of a name that is `prefix`, N and `suffix`.
std::optional<int64_t> number_in(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  uint32_t number = 0;
  const auto [rest, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  if (error != std::errc() || name.substr(rest - name.data()) != suffix) return std::nullopt;
  return number;
}

fs::path default_folder(int64_t number) { return fmt::format("out/run-{}", number); }

/// The highest N of any out/run-N, or of any that has weights. It is 0 if there is none.
int64_t highest_run_number(bool with_weights = false) {
  int64_t highest = 0;
  std::error_code missing;
  for (const fs::path& entry : fs::directory_iterator(default_folder(0).parent_path(), missing)) {
    if (with_weights && !has_weights(entry) && !has_weights(entry / kNextRunName)) continue;
    highest = std::max(highest, number_in(entry.filename().native(), "run-", "").value_or(0));
  }
  return highest;
}

std::optional<int64_t> optimizer_step(const fs::path& file) {
  return number_in(file.filename().native(), "optimizer-", ".safetensors");
}

bool is_tokenizer_file(const fs::path& file) {
  return std::ranges::count(kTokenizerFileNames, file.filename().native()) > 0;
}

std::vector<std::string> written_tokenizer_files(const fs::path& folder) {
  return read_run_record(folder / kRecordFileName).value_or(RunRecord()).tokenizer_files;
}

/// The files that the folder's run wrote, other than run.json and the weights.
std::vector<fs::path> other_files_of_run(const fs::path& folder) {
  const std::vector<std::string> written = written_tokenizer_files(folder);
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string name = file.filename();
    if (name == kRecordFileName || is_weights_file(name)) continue;
    if (is_tokenizer_file(file) ? std::ranges::count(written, name) > 0 : is_run_file(name)) files.push_back(file);
  }
  return files;
}

/// The name and the contents of the run's config.json and of each of its tokenizer files.
std::map<fs::path, std::string> description_of_run(const fs::path& folder) {
  std::map<fs::path, std::string> contents;
  for (const fs::path& file : other_files_of_run(folder)) {
    if (is_config_file(file.filename()) || is_tokenizer_file(file)) contents[file.filename()] = io::read_file(file);
  }
  return contents;
}

/// Moves the run in the subfolder up. After a crash at any point, another call finishes the job.
void move_next_run_up(const fs::path& folder) {
  const fs::path next = folder / kNextRunName;
  const auto sync = [&] { io::File(folder, io::File::Mode::read).sync(); };
  const auto move_up = [&](const fs::path& name) { fs::rename(next / name, folder / name); };
  // Only the earlier run.json tells which files belong to the earlier run, so they are removed before it is replaced.
  if (fs::exists(next / kRecordFileName)) {
    // Another program must never find the earlier weights beside the description of another model.
    if (description_of_run(folder) != description_of_run(next)) fs::remove(folder / weights_name(folder));
    for (const fs::path& file : other_files_of_run(folder)) {
      if (!fs::exists(next / file.filename())) fs::remove(file);
    }
    sync();
    move_up(kRecordFileName);
  }
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(next), {})) {
    if (!is_weights_file(file.filename()) && is_run_file(file.filename())) move_up(file.filename());
  }
  sync();
  move_up(weights_name(next));
  sync();
  fs::remove_all(next);
}

[[noreturn]] void refuse_to_replace(const fs::path& file) {
  fail<ValueError>("{} is not from `pullback train` and would be lost; choose another --out", file.native());
}

/// Whether the run ever completed a checkpoint, even if its weights are now gone. loss.svg proves that, because it is
/// drawn only after a checkpoint. An optimizer file is written before the weights, so it is proof only if the log shows
/// that training went on past its step.
bool completed_checkpoint(const RunFolder& folder) {
  if (folder.has_checkpoint() || fs::exists(folder.curve_file())) return true;
  const std::vector<StepRecord> log = read_step_log(folder.log_file(), std::numeric_limits<int64_t>::max());
  for (const fs::path& file : fs::directory_iterator(folder.path())) {
    if (const auto step = optimizer_step(file); step && !log.empty() && *step < log.back().step) return true;
  }
  return false;
}

void remove_if_empty(std::span<const fs::path> outermost_first) {
  std::error_code not_empty;
  for (size_t i = outermost_first.size(); i > 0; --i) fs::remove(outermost_first[i - 1], not_empty);
}

/// Returns the folders along `path` that were missing.
std::vector<fs::path> create_folders(const fs::path& path) {
  std::vector<fs::path> created;
  fs::path folder;
  for (const fs::path& part : path) {
    folder /= part;
    std::error_code error;
    if (fs::create_directory(folder, error)) created.push_back(folder);
    if (!error) continue;
    remove_if_empty(created);
    if (error == std::errc::file_exists) error = std::make_error_code(std::errc::not_a_directory);
    fail<IoError>("cannot create the folder {}: {}", path.native(), error.message());
  }
  return created;
}

}  // namespace

bool is_run_file(const std::string& name) {
  return is_config_file(name) || is_weights_file(name) || name == kRecordFileName || name == kLogFileName ||
         name == kCurveFileName || is_tokenizer_file(name) || optimizer_step(name);
}

fs::path next_default_folder() { return default_folder(highest_run_number() + 1); }

fs::path latest_default_folder() {
  const int64_t number = highest_run_number();
  check<ValueError>(number > 0, "no folder was named, and there is no out/run-N here; `pullback train` makes one");
  return default_folder(number);
}

fs::path latest_default_model() {
  const int64_t number = highest_run_number(/*with_weights=*/true);
  check<ValueError>(number > 0, "no folder was named, and no out/run-N here has weights; `pullback train` makes one");
  return default_folder(number);
}

void finish_interrupted_overwrite(const fs::path& path) {
  if (!has_weights(path / kNextRunName)) return;
  // A run that still lives holds the lock, and finishes the move itself.
  if (io::File folder(path, io::File::Mode::read); folder.try_lock() && has_weights(path / kNextRunName))
    move_next_run_up(path);
}

RunFolder::RunFolder(fs::path path, bool lock)
    : path_(std::move(path)),
      working_path_(path_),
      created_(create_folders(path_)),
      lock_(path_, io::File::Mode::read) {
  check<IoError>(
      !lock || lock_.try_lock(), "another process is training in {}; stop it, or choose another --out", path_.native());
  if (!lock) return;
  if (has_weights(path_ / kNextRunName)) move_next_run_up(path_);
  fs::remove_all(path_ / kNextRunName);
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (keeps_earlier_run() && !has_weights(working_path_)) fs::remove_all(working_path_, ignored);
  remove_if_empty(created_);
}

fs::path RunFolder::record_file() const { return working_path_ / kRecordFileName; }
fs::path RunFolder::log_file() const { return working_path_ / kLogFileName; }
fs::path RunFolder::curve_file() const { return working_path_ / kCurveFileName; }
fs::path RunFolder::weights_file() const { return working_path_ / weights_name(working_path_); }

fs::path RunFolder::optimizer_file(int64_t step) const {
  return working_path_ / fmt::format("optimizer-{}.safetensors", step);
}

bool RunFolder::has_checkpoint() const { return fs::exists(weights_file()); }

void RunFolder::check_free(bool overwrite) const {
  if (read_run_record(record_file())) {
    if (overwrite) return;
    check_weights_remain();
    check<ValueError>(
        !has_checkpoint(),
        "{} holds an earlier run; continue it with --resume, replace it with --overwrite, or choose "
        "another --out",
        path_.native());
    return;
  }
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (is_run_file(file.filename())) refuse_to_replace(file);
  }
}

void RunFolder::check_weights_remain() const {
  check<ValueError>(
      has_checkpoint() || !completed_checkpoint(*this),
      "the run in {} saved a checkpoint, but its {} is missing; put that back, or start a new run with "
      "--overwrite",
      path_.native(), weights_name(path_));
}

void RunFolder::check_may_write(std::span<const std::string> tokenizer_files) const {
  const std::vector<std::string> written = written_tokenizer_files(path_);
  for (const std::string& name : tokenizer_files) {
    if (fs::exists(path_ / name) && std::ranges::count(written, name) == 0) refuse_to_replace(path_ / name);
  }
}

void RunFolder::begin_new_run() {
  if (has_checkpoint()) {
    fs::create_directory(path_ / kNextRunName);
    working_path_ = path_ / kNextRunName;
  } else {
    for (const fs::path& file : other_files_of_run(path_)) fs::remove(file);
  }
}

void RunFolder::replace_earlier_run() {
  if (!keeps_earlier_run()) return;
  move_next_run_up(path_);
  working_path_ = path_;
}

void RunFolder::remove_leftovers(std::optional<int64_t> step) {
  for (const fs::path& file : fs::directory_iterator(working_path_)) {
    const auto target = io::Replacement::target_of(file);
    if (target ? is_run_file(target->filename()) : optimizer_step(file) && optimizer_step(file) != step)
      fs::remove(file);
  }
}

}  // namespace pullback::apps
