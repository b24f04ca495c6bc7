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

void save_part(const std::filesystem::path& path, int64_t step, const StateDict& tensors) {
  const io::Metadata metadata{
      {"format", "pt"}, {kCheckpointVersionKey, kCheckpointVersion}, {"step", std::to_string(step)}};
  io::save_safetensors(path, tensors, io::with_full_checksum(tensors, metadata));
}

StateDict load_part(const std::filesystem::path& path, int64_t step) {
  io::Safetensors file = io::load_safetensors(path);
  if (has_version(file.metadata, path)) {
    check<IoError>(
        file.metadata.contains(io::kFullChecksumKey) || file.metadata[kCheckpointVersionKey] == kFirstCheckpointVersion,
        "{} is damaged: it has no checksum", path.native());
    check<IoError>(file.metadata["step"] == std::to_string(step), "{} is damaged or misplaced: it is not from step {}",
                   path.native(), step);
  }
  io::check_checksum(file, path);
  return std::move(file.tensors);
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

void save_checkpoint(RunFolder& folder, int64_t step, const StateDict& weights,
                     const std::optional<StateDict>& optimizer) {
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

void check_weights_intact(const RunFolder& folder, int64_t step) { load_part(folder.weights_file(), step); }

StateDict load_optimizer_state(const RunFolder& folder, int64_t step) {
  return load_part(folder.optimizer_file(step), step);
}

}  // namespace pullback::apps
