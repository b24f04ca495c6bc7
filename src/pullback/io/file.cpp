#include "pullback/io/file.h"
#include "pullback/base/platform/open_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cmath>
#include <random>
#include <system_error>
#include <vector>

namespace pullback::io {
namespace {

using pullback::detail::is_mapped, pullback::detail::is_open_for_writing, pullback::detail::name_file,
    pullback::detail::open_nameless_file;

constexpr std::string_view kTemporaryExtension = ".partial-";

[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  throw FileError(fmt::format("cannot {} {}: {}", action, path.native(), std::generic_category().message(code)), code);
}

/// Repeats a system call for as long as signals interrupt it.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int open_descriptor(const std::filesystem::path& path, int flags) {
  return uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); });
}

/// A device, a pipe or a socket.
bool is_stream(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_other(path, ignored);
}

/// The file that a symbolic link leads to. A link that leads nowhere stands for itself.
std::filesystem::path behind_links(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_symlink(path, error)) return path;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? path : target;
}

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// A new name beside `path`. It starts with as much of `path`'s own name as the limit on a name's length allows.
std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  const std::string suffix = fmt::format("{}{:08x}", kTemporaryExtension, std::random_device()());
  return path.parent_path() / (path.filename().native().substr(0, NAME_MAX - suffix.size()) + suffix);
}

}  // namespace

File::File(const std::filesystem::path& path, Mode mode)
    : File(path, open_descriptor(path, mode == Mode::read ? O_RDONLY : O_WRONLY | O_CREAT | O_APPEND),
           mode == Mode::read ? "read" : "write") {}

File::File(const std::filesystem::path& name, int descriptor, std::string_view action) : descriptor_(descriptor) {
  if (descriptor < 0) fail_with_errno(action, name);
  name_ = name;
}

File::~File() { ::close(descriptor_); }

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_with_errno("read", name_);
  return S_ISREG(status.st_mode) ? status.st_size : 0;
}

size_t File::read(std::span<std::byte> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = uninterrupted([&] { return ::read(descriptor_, &buffer[done], buffer.size() - done); });
    if (count < 0) fail_with_errno("read", name_);
    if (count == 0) break;
    done += count;
  }
  return done;
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    if (count < 0) fail_with_errno("write", name_);
    bytes = bytes.subspan(count);
  }
}

void File::sync() {
  // EINVAL means that this file system has nothing to synchronise, as some report for folders.
  if (uninterrupted([&] { return ::fsync(descriptor_); }) != 0 && errno != EINVAL) fail_with_errno("write", name_);
}

void File::seek(uint64_t position) {
  if (::lseek(descriptor_, static_cast<off_t>(position), SEEK_SET) < 0) fail_with_errno("seek in", name_);
}

bool File::try_lock() {
  // A file system without locks reports another error, and is then used without one.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

Replacement::Replacement(const std::filesystem::path& path)
    : target_(behind_links(path)),
      temporary_(is_stream(path) ? "" : temporary_beside(target_)),
      file_(path, temporary_.empty() ? open_descriptor(path, O_WRONLY) : open_temporary(), "write") {
  // A file system without permissions refuses this, and loses nothing by it.
  if (struct stat old{}; !temporary_.empty() && ::stat(target_.c_str(), &old) == 0)
    ::fchmod(file_.descriptor_, old.st_mode);
}

Replacement::~Replacement() {
  if (!temporary_.empty() && !is_nameless_) ::unlink(temporary_.c_str());
}

int Replacement::open_temporary() {
  const int nameless = open_nameless_file(folder_of(target_));
  is_nameless_ = nameless >= 0;
  return is_nameless_ ? nameless : open_descriptor(temporary_, O_WRONLY | O_CREAT | O_EXCL);
}

/// Afterwards the new contents are on the disk, under the name `temporary_`.
void Replacement::finish_temporary() {
  file_.sync();
  if (!is_nameless_) return;
  if (!name_file(file_.descriptor_, temporary_)) fail_with_errno("write", file_.name_);
  is_nameless_ = false;
}

void Replacement::rename_over_target(const std::filesystem::path& source) {
  if (::rename(source.c_str(), target_.c_str()) != 0) fail_with_errno("write", file_.name_);
  // A folder that may be written to but not listed cannot be opened, and so not synchronised.
  if (const auto folder = folder_of(target_); ::access(folder.c_str(), R_OK) == 0)
    File(folder, File::Mode::read).sync();
}

void Replacement::copy_contents(const std::filesystem::path& source, const std::filesystem::path& destination) const {
  File from(source, File::Mode::read), to(file_.name_, open_descriptor(destination, O_WRONLY | O_TRUNC), "write");
  std::vector<std::byte> buffer(size_t{1} << 20);
  while (const size_t count = from.read(buffer)) to.write(std::span(buffer).first(count));
  to.sync();
}

void Replacement::commit() {
  if (temporary_.empty()) return;
  finish_temporary();
  rename_over_target(temporary_);
  temporary_.clear();
}

void Replacement::commit_into_open_file() {
  std::error_code absent;
  const bool is_empty = std::filesystem::file_size(target_, absent) == 0;
  if (temporary_.empty() || absent || (!is_empty && (!is_open_for_writing(target_) || is_mapped(target_)))) {
    commit();
    return;
  }
  finish_temporary();
  if (is_empty) {  // Another process may have it open, and it has no contents to lose.
    copy_contents(temporary_, target_);
    ::unlink(temporary_.c_str());
  } else {
    // The new file takes the name for as long as the old one is being filled, which then takes the name back.
    const std::filesystem::path old = temporary_beside(target_);
    if (::link(target_.c_str(), old.c_str()) != 0) fail_with_errno("write", file_.name_);
    try {
      rename_over_target(temporary_);
      copy_contents(target_, old);
      rename_over_target(old);
    } catch (...) {
      ::unlink(old.c_str());
      throw;
    }
  }
  temporary_.clear();
}

std::optional<std::filesystem::path> Replacement::target_of(const std::filesystem::path& path) {
  if (!path.extension().native().starts_with(kTemporaryExtension)) return std::nullopt;
  return std::filesystem::path(path).replace_extension();
}

std::string read_file(const std::filesystem::path& path, size_t most_bytes) {
  // The spare room lets a read meet the end of the file, or pass the limit.
  constexpr size_t kSpare = 4096;
  File file(path, File::Mode::read);
  std::string contents;
  size_t size = 0;
  for (size_t expected = file.size(); expected <= most_bytes;
       expected = std::max(size, std::min(2 * size, most_bytes))) {
    contents.resize(expected + kSpare);
    size += file.read(std::as_writable_bytes(std::span(contents)).subspan(size));
    if (size < contents.size() && size <= most_bytes) {
      contents.resize(size);
      return contents;
    }
  }
  fail<IoError>("{} is longer than the limit of {:g} MiB", path.native(), std::ldexp(most_bytes, -20));
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  Replacement replacement(path);
  replacement.write(contents);
  replacement.commit();
}

}  // namespace pullback::io
