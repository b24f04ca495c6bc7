// A hash for names and checksums that are written to files.
#pragma once

#include <cstdint>
#include <string_view>

namespace pullback {

/// FNV-1a, which is the same in every process and release.
constexpr uint64_t stable_hash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace pullback
