#include "pullback/io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "pullback/base/error.h"

namespace pullback::io {
namespace {

constexpr std::string_view kTemporaryExtension = ".partial-";

[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  fail<IoError>("cannot {} {}: {}", action, path.native(), std::generic_category().message(code));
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

bool File::try_lock() {
  // A file system without locks reports another error, and is then used without one.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

Replacement::Replacement(const std::filesystem::path& path)
    : temporary_(fmt::format("{}{}{:08x}", path.native(), kTemporaryExtension, std::random_device()())),
      file_(path, open_descriptor(temporary_, O_WRONLY | O_CREAT | O_EXCL), "write") {}

Replacement::~Replacement() {
  if (!committed_) ::unlink(temporary_.c_str());
}

void Replacement::commit() {
  const std::filesystem::path& path = file_.name_;
  file_.sync();
  if (::rename(temporary_.c_str(), path.c_str()) != 0) fail_with_errno("write", path);
  committed_ = true;
  File(path.has_parent_path() ? path.parent_path() : ".", File::Mode::read).sync();
}

std::optional<std::filesystem::path> Replacement::target_of(const std::filesystem::path& path) {
  if (!path.extension().native().starts_with(kTemporaryExtension)) return std::nullopt;
  return std::filesystem::path(path).replace_extension();
}

std::string read_file(const std::filesystem::path& path) {
  File file(path, File::Mode::read);
  // The spare room lets the first read meet the end of a regular file.
  std::string contents(file.size() + 4096, '\0');
  size_t size = 0;
  while ((size += file.read(std::as_writable_bytes(std::span(contents)).subspan(size))) == contents.size()) {
    contents.resize(2 * size);
  }
  contents.resize(size);
  return contents;
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  Replacement replacement(path);
  replacement.write(contents);
  replacement.commit();
}

}  // namespace pullback::io
