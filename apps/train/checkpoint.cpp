#include "apps/train/checkpoint.h"

#include <charconv>
#include <string>

#include "apps/gpt2/file_names.h"

namespace pullback::apps {
namespace {

constexpr const char* kCheckpointVersionKey = "pullback_checkpoint";
constexpr const char* kCheckpointVersion = "1";

}  // namespace

std::optional<int64_t> checkpoint_step(const RunFolder& folder) {
  if (!folder.has_checkpoint()) return std::nullopt;
  const std::string path = folder.path() / kWeightsFileName;
  io::Metadata metadata = io::load_safetensors_metadata(path);
  const std::string& version = metadata[kCheckpointVersionKey];
  check<ValueError>(version.empty() || version == kCheckpointVersion,
                    "{} is a checkpoint of version {}, but this release of Pullback reads only version {}", path,
                    version, kCheckpointVersion);
  const std::string& digits = metadata["step"];
  int64_t step = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), step);
  check<ValueError>(
      !version.empty() && step >= 0, "{} was not saved by `pullback train`; start a new run from it with --init", path);
  return step;
}

void save_checkpoint(RunFolder& folder, int64_t step, const StateDict& weights,
                     const std::optional<StateDict>& optimizer) {
  const io::Metadata metadata = {
      {"format", "pt"}, {kCheckpointVersionKey, kCheckpointVersion}, {"step", std::to_string(step)}};
  try {
    if (optimizer) io::save_safetensors(folder.optimizer_file(step), *optimizer, metadata);
    io::save_safetensors(folder.path() / kWeightsFileName, weights, metadata);
  } catch (const IoError&) {
    // On a full disk, the half that was written holds room that the user needs. The folder says which half that is.
    folder.remove_leftovers(checkpoint_step(folder));
    throw;
  }
  folder.remove_leftovers(step);
}

void restore_optimizer(const RunFolder& folder, int64_t step, Trainer& trainer) {
  const std::filesystem::path path = folder.optimizer_file(step);
  try {
    trainer.restore_optimizer(io::load_safetensors(path).tensors);
  } catch (const ValueError& error) {
    fail<ValueError>("{} does not fit the model: {}", path.native(), error.what());
  }
}

}  // namespace pullback::apps
