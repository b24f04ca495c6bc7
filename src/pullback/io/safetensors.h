// Reading and writing safetensors files.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "pullback/core/state_dict.h"

namespace pullback::io {

class File;

using Metadata = std::map<std::string, std::string, std::less<>>;

struct Safetensors {
  StateDict tensors;
  Metadata metadata;
};

/// Each tensor gets memory of its own, so the file may change afterwards. A file that breaks any rule of the format is
/// an IoError, raised before anything is allocated for its tensors.
Safetensors load_safetensors(const std::filesystem::path& path);

/// Reads the header alone.
Metadata load_safetensors_metadata(const std::filesystem::path& path);

/// Loads the files that an index such as model.safetensors.index.json names, which must hold just what it lists.
StateDict load_safetensors_shards(const std::filesystem::path& index_path);

/// Reads the tensors of a file, or of a model's shards, one at a time, so that only one need be in memory. It keeps the
/// files open, and so goes on reading the old contents if one is replaced.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);
  /// Opens the files that an index names, as `load_safetensors_shards` does.
  static SafetensorsReader of_shards(const std::filesystem::path& index_path);

  /// Each tensor's shape and dtype, as a tensor on the meta device.
  const StateDict& contents() const { return contents_; }
  Tensor read(const std::string& name);

 private:
  struct Location {
    std::filesystem::path path;
    std::shared_ptr<File> file;
    uint64_t position;
  };

  SafetensorsReader() = default;

  StateDict contents_;
  std::map<std::string, Location> locations_;
};

/// Replaces the file atomically. The tensors may have any strides; the same values always give the same bytes.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const Metadata& metadata = {{"format", "pt"}});

/// Tells accidental damage to the names or values of dense tensors, except to bools. It is the same in every release.
std::string checksum_of(const StateDict& tensors);
inline constexpr const char* kChecksumKey = "pullback_checksum";

/// Returns `metadata` with a checksum under `kFullChecksumKey`. It covers the rest of the metadata, and the names,
/// dtypes, shapes and values of all the tensors.
Metadata with_full_checksum(const StateDict& tensors, Metadata metadata);
inline constexpr const char* kFullChecksumKey = "pullback_full_checksum";

/// Throws an IoError if the metadata has a checksum under either key, and it is not the file's. Loading does not check,
/// because other programs change tensors and keep the metadata.
void check_checksum(const Safetensors& file, const std::filesystem::path& path);
/// The same for a file that has not been loaded. It holds one tensor at a time.
void check_checksum(const std::filesystem::path& path);

/// Tensors that are made one at a time, so that they need not fit into memory together.
struct TensorSource {
  StateDict contents;  ///< Each tensor's shape and dtype, as a tensor on any device.
  std::function<Tensor(const std::string& name)> fetch;
};

/// Writes the same bytes as `save_safetensors` does with the metadata from `with_full_checksum`. It fetches each tensor
/// once, in the order of `contents`, and drops it before the next. If `fetch` throws, the file stays as it was. The
/// path cannot be a pipe, because the header is completed last.
void stream_safetensors(const std::filesystem::path& path, const TensorSource& tensors, Metadata metadata);

}  // namespace pullback::io
