// Reading files, and writing them so that a crash loses nothing. Each failure is an IoError with the path and the
// cause.
//
// `io/` is where bytes enter and leave the library: files, text encodings, safetensors, SVG, and tensors printed as
// text. Whatever it reads may be damaged, so each reader checks sizes against stated limits and names the cause of an
// error. Whatever it writes goes through `Replacement`, so a crash never leaves half of a file. It may use tensors and
// ops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pullback/base/error.h"

namespace pullback::io {

/// A system call on a file has failed with the `errno` in `code`.
struct FileError : IoError {
  FileError(const std::string& message, int code) : IoError(message), code(code) {}
  int code;
};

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
  /// Sets the position of the next `read` or `write`.
  void seek(uint64_t position);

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
/// Where the file system allows it, the temporary file has no name until `commit`, so a killed process leaves nothing
/// behind. The file keeps its permissions and the symbolic links to it. A device or a pipe is written to directly.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& path);
  ~Replacement();

  void write(std::span<const std::byte> bytes) { file_.write(bytes); }
  void write(std::string_view text) { file_.write(text); }
  void seek(uint64_t position) { file_.seek(position); }
  /// For a caller that does its own writing. The descriptor is closed with this object.
  int descriptor() const { return file_.descriptor_; }

  /// Renames the new file over the old one. Whoever has the old one open goes on reading the old contents.
  void commit();

  /// Like `commit`, but also serves a program that has made a temporary file, keeps it open, and passes on its name.
  /// If the old file is empty, or this process has it open for writing and not mapped, the contents are copied into it.
  /// An empty file is filled gradually; in every other case the name always leads to a whole file.
  void commit_into_open_file();

  /// The file that `path` was to replace, if it is named like the temporary file that a killed process leaves behind.
  static std::optional<std::filesystem::path> target_of(const std::filesystem::path& path);

 private:
  int open_temporary();
  void finish_temporary();
  void rename_over_target(const std::filesystem::path& source);
  void copy_contents(const std::filesystem::path& source, const std::filesystem::path& destination) const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;  ///< Empty for a stream, and after `commit`.
  bool is_nameless_ = false;         ///< Whether the open file has yet to get the name `temporary_`.
  File file_;
};

/// Also reads pipes. One that is longer than `most_bytes` is refused, a regular file without being read.
std::string read_file(const std::filesystem::path& path, size_t most_bytes = SIZE_MAX);

/// Creates or replaces a file atomically.
void replace_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace pullback::io
