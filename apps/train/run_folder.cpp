#include "apps/train/run_folder.h"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <system_error>
#include <utility>

#include "apps/gpt2/file_names.h"
#include "apps/tokenizer/tokenizer_files.h"
#include "apps/train/run_record.h"
#include "pullback/base/error.h"

namespace pullback::apps {
namespace {

namespace fs = std::filesystem;

/// The N of a name that is `prefix`, N and `suffix`.
std::optional<int64_t> number_in(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  uint32_t number = 0;
  const auto [rest, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  if (error != std::errc() || name.substr(rest - name.data()) != suffix) return std::nullopt;
  return number;
}

fs::path default_folder(int64_t number) { return fmt::format("out/run-{}", number); }

/// 0 if there is no default folder.
int64_t highest_run_number() {
  int64_t highest = 0;
  std::error_code missing;
  for (const fs::path& entry : fs::directory_iterator(default_folder(0).parent_path(), missing)) {
    highest = std::max(highest, number_in(entry.filename().native(), "run-", "").value_or(0));
  }
  return highest;
}

std::optional<int64_t> optimizer_step(const fs::path& file) {
  return number_in(file.filename().native(), "optimizer-", ".safetensors");
}

/// Whether a run writes a file of this name.
bool belongs_to_run(const RunFolder& folder, const fs::path& file) {
  const std::string name = file.filename();
  return name == kConfigFileName || name == kWeightsFileName || std::ranges::count(kTokenizerFileNames, name) > 0 ||
         file == folder.record_file() || file == folder.log_file() || file == folder.curve_file() ||
         optimizer_step(file);
}

bool create_folder(const fs::path& path) {
  std::error_code error;
  const bool created = fs::create_directories(path, error);
  if (error) fail<IoError>("cannot create the folder {}: {}", path.native(), error.message());
  return created;
}

}  // namespace

fs::path next_default_folder() { return default_folder(highest_run_number() + 1); }

fs::path latest_default_folder() {
  const int64_t number = highest_run_number();
  check<ValueError>(number > 0, "no folder was named, and there is no out/run-N here; `pullback train` makes one");
  return default_folder(number);
}

RunFolder::RunFolder(fs::path path)
    : path_(std::move(path)), created_(create_folder(path_)), lock_(path_, io::File::Mode::read) {
  check<IoError>(
      lock_.try_lock(), "another process is training in {}; stop it, or choose another --out", path_.native());
}

RunFolder::~RunFolder() {
  std::error_code not_empty;
  if (created_) fs::remove(path_, not_empty);
}

fs::path RunFolder::optimizer_file(int64_t step) const { return path_ / fmt::format("optimizer-{}.safetensors", step); }

bool RunFolder::has_checkpoint() const { return fs::exists(path_ / kWeightsFileName); }

void RunFolder::check_free(bool overwrite) const {
  if (read_run_record(record_file())) {
    check<ValueError>(
        overwrite || !has_checkpoint(),
        "{} holds an earlier run; continue it with --resume, replace it with --overwrite, or choose "
        "another --out",
        path_.native());
    return;
  }
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (belongs_to_run(*this, file)) {
      fail<ValueError>("{} is not from `pullback train` and would be lost; choose another --out", file.native());
    }
  }
}

void RunFolder::clear() {
  // The weights go first: without them, whatever a crash leaves is no checkpoint.
  fs::remove(path_ / kWeightsFileName);
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (belongs_to_run(*this, file) && file != record_file()) fs::remove(file);
  }
}

void RunFolder::remove_leftovers(std::optional<int64_t> step) {
  for (const fs::path& file : fs::directory_iterator(path_)) {
    const auto target = io::Replacement::target_of(file);
    if (target ? belongs_to_run(*this, *target) : optimizer_step(file) && optimizer_step(file) != step)
      fs::remove(file);
  }
}

}  // namespace pullback::apps
