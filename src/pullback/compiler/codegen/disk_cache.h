// Keeps machine code between processes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace pullback::codegen {

/// A folder of entries that each hold their whole key and a checksum. Any number of processes may share it. It never
/// fails: an entry that is damaged, of another version or unreadable is missing, and one that cannot be written is
/// lost.
class DiskCache {
 public:
  static constexpr uintmax_t kDefaultLimit = uintmax_t{64} << 20;

  /// The entries are run as code, so a folder that another user could write to is not used. Nor is an empty path.
  explicit DiskCache(std::filesystem::path folder, uintmax_t limit = kDefaultLimit);

  /// `kernels` within PULLBACK_CACHE_DIR, or else within `pullback` in the user's cache folder.
  static std::filesystem::path default_folder();

  std::optional<std::string> find(std::string_view key) const;
  /// Removes the entries that were used longest ago if they all exceed the limit.
  void store(std::string_view key, std::string_view contents);

 private:
  std::filesystem::path path_of(std::string_view key) const;
  void trim();

  std::filesystem::path folder_;
  uintmax_t limit_;
  uintmax_t room_ = 0;  ///< What may be stored before the folder is measured again.
};

}  // namespace pullback::codegen
