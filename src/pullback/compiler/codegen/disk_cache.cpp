#include "pullback/compiler/codegen/disk_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <tuple>
#include <vector>

#include "pullback/base/hash.h"

namespace pullback::codegen {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEntryExtension = ".kernel";
constexpr size_t kChecksumLength = 16;

std::string entry_head(std::string_view key) {
  return fmt::format("pullback kernel, format 1\n{}\n{}", key.size(), key);
}
std::string checksum_of(std::string_view bytes) { return fmt::format("{:016x}", stable_hash(bytes)); }

bool make_private_folder(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

DiskCache::DiskCache(fs::path folder, uintmax_t limit) : folder_(std::move(folder)), limit_(limit) {
  if (!folder_.empty() && !make_private_folder(folder_)) folder_.clear();
}

fs::path DiskCache::default_folder() {
  if (const char* chosen = std::getenv("PULLBACK_CACHE_DIR"))
    return *chosen != 0 ? fs::absolute(chosen) / "kernels" : fs::path();
  if (const char* caches = std::getenv("XDG_CACHE_HOME"); caches != nullptr && *caches == '/')
    return fs::path(caches) / "pullback/kernels";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/pullback/kernels" : fs::path();
}

fs::path DiskCache::path_of(std::string_view key) const {
  return folder_ / (checksum_of(key) + std::string(kEntryExtension));
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = path_of(key);
  const std::string head = entry_head(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size > limit_ || size < head.size() + kChecksumLength) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), std::ssize(entry));
  const std::string_view checked = std::string_view(entry).substr(0, size - kChecksumLength);
  if (!entry.starts_with(head) || !entry.ends_with(checksum_of(checked))) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return std::string(checked.substr(head.size()));
}

void DiskCache::store(std::string_view key, std::string_view contents) {
  if (folder_.empty()) return;
  std::string entry = entry_head(key).append(contents);
  entry += checksum_of(entry);
  // The file is not synced, because the checksum detects a partial write. A temporary file that a crash leaves behind
  // is evicted like any entry.
  const fs::path path = path_of(key);
  const fs::path temporary = folder_ / fmt::format("{}.{}{}", path.stem().string(), getpid(), kEntryExtension);
  std::ofstream(temporary, std::ios::binary).write(entry.data(), std::ssize(entry));
  std::error_code error;
  fs::rename(temporary, path, error);
  if (entry.size() > room_) {
    trim();
  } else {
    room_ -= entry.size();
  }
}

void DiskCache::trim() {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code listing, error;
  for (fs::directory_iterator each(folder_, listing), end; !listing && each != end; each.increment(listing)) {
    const uintmax_t size = each->file_size(error);
    if (!error && each->path().extension() == kEntryExtension)
      entries.emplace_back(each->last_write_time(error), size, each->path());
  }
  std::ranges::sort(entries, std::greater());
  room_ = limit_ / 8;
  uintmax_t total = room_;
  for (const auto& [time, size, path] : entries) {
    total += size;
    if (total > limit_) fs::remove(path, error);
  }
}

}  // namespace pullback::codegen
