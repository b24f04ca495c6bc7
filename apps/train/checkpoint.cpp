#include "apps/train/checkpoint.h"

#include <charconv>
#include <string>

#include "apps/gpt2/file_names.h"

namespace pullback::apps {
namespace {

constexpr const char* kCheckpointVersionKey = "pullback_checkpoint";
constexpr const char* kCheckpointVersion = "1";

/// Whether `pullback train` has saved the file. Throws if a later release has.
bool has_version(const io::Metadata& metadata, const std::filesystem::path& path) {
  const auto version = metadata.find(kCheckpointVersionKey);
  if (version == metadata.end()) return false;
  check<ValueError>(version->second == kCheckpointVersion,
                    "{} is a checkpoint of version {}, but this release of Pullback reads only version {}",
                    path.native(), version->second, kCheckpointVersion);
  return true;
}

void save_part(const std::filesystem::path& path, int64_t step, const StateDict& tensors) {
  io::save_safetensors(
      path, tensors,
      {{"format", "pt"},
       {kCheckpointVersionKey, kCheckpointVersion},
       {"step", std::to_string(step)},
       {io::kChecksumKey, io::checksum_of(tensors)}});
}

StateDict load_part(const std::filesystem::path& path) {
  io::Safetensors file = io::load_safetensors(path);
  if (has_version(file.metadata, path)) io::check_checksum(file, path);
  return std::move(file.tensors);
}

}  // namespace

std::optional<int64_t> checkpoint_step(const RunFolder& folder) {
  if (!folder.has_checkpoint()) return std::nullopt;
  const std::string path = folder.path() / kWeightsFileName;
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
    save_part(folder.path() / kWeightsFileName, step, weights);
  } catch (const IoError&) {
    // On a full disk, the half that was written holds room that the user needs. The folder says which half that is.
    folder.remove_leftovers(checkpoint_step(folder));
    throw;
  }
  folder.remove_leftovers(step);
}

void check_weights_intact(const RunFolder& folder) { load_part(folder.path() / kWeightsFileName); }

void restore_optimizer(const RunFolder& folder, int64_t step, Trainer& trainer) {
  const std::filesystem::path path = folder.optimizer_file(step);
  const StateDict state = load_part(path);
  try {
    trainer.restore_optimizer(state);
  } catch (const ValueError& error) {
    fail<ValueError>("{} does not fit the model: {}", path.native(), error.what());
  }
}

}  // namespace pullback::apps
