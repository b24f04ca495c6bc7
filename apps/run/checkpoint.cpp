#include "apps/run/checkpoint.h"

#include <charconv>
#include <string>

namespace pullback::apps {
namespace {

constexpr const char* kCheckpointVersionKey = "pullback_checkpoint";
constexpr const char* kCheckpointVersion = "2";
/// The checksum of this version covers only the names and values of the tensors.
constexpr const char* kFirstCheckpointVersion = "1";

/// Whether `pullback train` has saved the file. Throws if a later release has.
bool has_version(const io::Metadata& metadata, const std::filesystem::path& path) {
  const auto version = metadata.find(kCheckpointVersionKey);
  if (version == metadata.end()) return false;
  check<ValueError>(version->second == kCheckpointVersion || version->second == kFirstCheckpointVersion,
                    "{} is a checkpoint of version {}, but this release of Pullback reads only versions 1 to {}",
                    path.native(), version->second, kCheckpointVersion);
  return true;
}

void save_part(const std::filesystem::path& path, int64_t step, const io::TensorSource& tensors) {
  io::stream_safetensors(
      path, tensors, {{"format", "pt"}, {kCheckpointVersionKey, kCheckpointVersion}, {"step", std::to_string(step)}});
}

void check_part(const std::filesystem::path& path, int64_t step) {
  io::Metadata metadata = io::load_safetensors_metadata(path);
  if (has_version(metadata, path)) {
    check<IoError>(
        metadata.contains(io::kFullChecksumKey) || metadata[kCheckpointVersionKey] == kFirstCheckpointVersion,
        "{} is damaged: it has no checksum", path.native());
    check<IoError>(metadata["step"] == std::to_string(step), "{} is damaged or misplaced: it is not from step {}",
                   path.native(), step);
  }
  io::check_checksum(path);
}

}  // namespace

std::optional<int64_t> checkpoint_step(const RunFolder& folder) {
  if (!folder.has_checkpoint()) return std::nullopt;
  const std::string path = folder.weights_file();
  io::Metadata metadata = io::load_safetensors_metadata(path);
  const std::string& digits = metadata["step"];
  int64_t step = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), step);
  check<ValueError>(has_version(metadata, path) && step >= 0,
                    "{} was not saved by `pullback train`; start a new run from it with --init", path);
  return step;
}

void save_checkpoint(RunFolder& folder, int64_t step, const io::TensorSource& weights,
                     const std::optional<io::TensorSource>& optimizer) {
  try {
    if (optimizer) save_part(folder.optimizer_file(step), step, *optimizer);
    save_part(folder.weights_file(), step, weights);
  } catch (const IoError&) {
    // The disk may be full, so give back the room of whichever file does not belong to the folder's valid checkpoint.
    folder.remove_leftovers(checkpoint_step(folder));
    throw;
  }
  folder.replace_earlier_run();
  folder.remove_leftovers(step);
}

void fetch_without_saving(const io::TensorSource& weights, const std::optional<io::TensorSource>& optimizer) {
  const auto fetch_all = [](const io::TensorSource& tensors) {
    for (const auto& [name, prototype] : tensors.contents) tensors.fetch(name);
  };
  if (optimizer) fetch_all(*optimizer);
  fetch_all(weights);
}

void check_checkpoint_intact(const RunFolder& folder, int64_t step, bool has_optimizer) {
  check_part(folder.weights_file(), step);
  if (has_optimizer) check_part(folder.optimizer_file(step), step);
}

}  // namespace pullback::apps
