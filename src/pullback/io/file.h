// Reading files, and writing them so that a crash loses nothing. Each failure is an IoError with the path and the
// cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace pullback::io {

/// An open file or folder.
class File {
 public:
  enum class Mode : uint8_t { read, append };

  File(const std::filesystem::path& path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// 0 for a pipe.
  uint64_t size() const;

  /// Fills `buffer` from the current position. Returns the bytes read, which are fewer only at the end of the file.
  size_t read(std::span<std::byte> buffer);

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  /// Returns once what was written would survive a power cut.
  void sync();

  /// Takes an advisory lock that lasts until the file is closed or the process dies. False if another holds it.
  bool try_lock();

 private:
  friend class Replacement;
  File(const std::filesystem::path& name, int descriptor, std::string_view action);

  std::filesystem::path name_;
  int descriptor_;
};

/// The next contents of a file. They go to a temporary file beside it, so that readers, and whoever looks after a
/// crash, find the old contents or the new and never a mixture. Destroyed before `commit`, it changes nothing.
///
/// The file keeps its permissions and the symbolic links to it. A device or a pipe is written to directly.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& path);
  ~Replacement();

  void write(std::span<const std::byte> bytes) { file_.write(bytes); }
  void write(std::string_view text) { file_.write(text); }
  void commit();

  /// The file that `path` was to replace, if it is named like the temporary file that a killed process leaves behind.
  static std::optional<std::filesystem::path> target_of(const std::filesystem::path& path);

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;  ///< Empty for a stream, and after `commit`.
  File file_;
};

/// Also reads pipes. One that is longer than `most_bytes` is refused, a regular file without being read.
std::string read_file(const std::filesystem::path& path, size_t most_bytes = SIZE_MAX);

/// Creates or replaces a file atomically.
void replace_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace pullback::io
