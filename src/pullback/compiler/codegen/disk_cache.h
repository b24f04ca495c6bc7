// Keeps machine code between processes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace pullback::codegen {

/// A folder of entries, each of which holds its full key and a checksum. Any number of processes may share it. It never
/// throws: an entry that is damaged, unreadable or of another version is a cache miss, and an entry that cannot be
/// written is dropped.
class DiskCache {
 public:
  static constexpr uintmax_t kDefaultLimit = uintmax_t{64} << 20;

  /// The entries are run as code, so the cache is disabled if another user could write to the folder. An empty path
  /// disables it too.
  explicit DiskCache(std::filesystem::path folder, uintmax_t limit = kDefaultLimit);

  /// `kernels` within PULLBACK_CACHE_DIR, or else within `pullback` in the user's cache folder.
  static std::filesystem::path default_folder();

  std::optional<std::string> find(std::string_view key) const;
  /// Adds an entry. If the folder then exceeds the limit, the least recently used entries are removed.
  void store(std::string_view key, std::string_view contents);

 private:
  std::filesystem::path path_of(std::string_view key) const;
  void trim();

  std::filesystem::path folder_;
  uintmax_t limit_;
  uintmax_t room_ = 0;  ///< How many bytes may be stored before the folder is measured again.
};

}  // namespace pullback::codegen
