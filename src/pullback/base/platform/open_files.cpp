#include "pullback/base/platform/open_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace pullback::detail {
namespace {

/// Has a link to each file that this process has open, named by its descriptor.
constexpr const char* kDescriptors = "/proc/self/fd";

}  // namespace

int open_nameless_file(const std::filesystem::path& folder) {
  return ::access(kDescriptors, F_OK) == 0 ? ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666) : -1;
}

bool name_file(int descriptor, const std::filesystem::path& path) {
  const std::string link = fmt::format("{}/{}", kDescriptors, descriptor);
  return ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool is_open_for_writing(const std::filesystem::path& path) {
  std::error_code ignored;  // Another thread may close a descriptor meanwhile.
  return std::ranges::any_of(std::filesystem::directory_iterator(kDescriptors, ignored), [&](const auto& link) {
    if (!std::filesystem::equivalent(link, path, ignored)) return false;
    const int flags = ::fcntl(std::stoi(link.path().filename()), F_GETFL);
    return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY;
  });
}

bool is_mapped(const std::filesystem::path& path) {
  const std::string end_of_line = " " + std::filesystem::canonical(path).native();
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with(end_of_line)) return true;
  }
  return false;
}

}  // namespace pullback::detail
