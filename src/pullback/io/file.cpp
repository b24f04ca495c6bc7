#include "pullback/io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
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
    : target_(behind_links(path)),
      temporary_(is_stream(path)
                     ? ""
                     : fmt::format("{}{}{:08x}", target_.native(), kTemporaryExtension, std::random_device()())),
      file_(path,
            temporary_.empty() ? open_descriptor(path, O_WRONLY)
                               : open_descriptor(temporary_, O_WRONLY | O_CREAT | O_EXCL),
            "write") {
  // A file system without permissions refuses this, and loses nothing by it.
  if (struct stat old{}; !temporary_.empty() && ::stat(target_.c_str(), &old) == 0)
    ::fchmod(file_.descriptor_, old.st_mode);
}

Replacement::~Replacement() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void Replacement::commit() {
  if (temporary_.empty()) return;
  file_.sync();
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) fail_with_errno("write", file_.name_);
  temporary_.clear();
  File(target_.has_parent_path() ? target_.parent_path() : ".", File::Mode::read).sync();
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
