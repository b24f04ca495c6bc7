#include "pullback/base/platform/available_memory.h"

#include <algorithm>
#include <fstream>
#include <optional>

#include "pullback/base/platform/control_groups.h"

namespace pullback {
namespace {

/// The number after `key` in a file of keys and numbers, or the file's first number if `key` is empty.
std::optional<int64_t> number_in_file(const std::filesystem::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

int64_t available_memory() {
  int64_t available = number_in_file("/proc/meminfo", "MemAvailable:").value_or(INT64_MAX >> 10) << 10;
  for (const std::filesystem::path& group : detail::control_groups("memory")) {
    // Cached files are given up when memory is needed, so only anonymous memory counts as used.
    const auto apply_limit = [&](const char* limit_file, const char* used_key) {
      if (const auto limit = number_in_file(group / limit_file))
        available = std::min(available, *limit - number_in_file(group / "memory.stat", used_key).value_or(0));
    };
    apply_limit("memory.max", "anon");
    apply_limit("memory.limit_in_bytes", "total_rss");  // Version 1 of control groups.
  }
  return available;
}

}  // namespace pullback
