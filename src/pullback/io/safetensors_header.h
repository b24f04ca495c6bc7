// The JSON header of a safetensors file, and the index of a sharded model.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pullback/base/dtype.h"
#include "pullback/io/safetensors.h"

namespace pullback::io::detail {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    DType dtype;
    std::vector<int64_t> shape;
    uint64_t begin;
    uint64_t end;
  };

  std::vector<Entry> entries;  ///< In the order of their data, which starts at 0 and has no gaps.
  Metadata metadata;

  uint64_t data_size() const { return entries.empty() ? 0 : entries.back().end; }
};

/// Lays the tensors out. It reads only their dtypes and shapes.
SafetensorsHeader header_for(const StateDict& tensors, const Metadata& metadata);

// These throw an IoError that starts with `path`.

SafetensorsHeader load_safetensors_header(const std::filesystem::path& path);
SafetensorsHeader parse_safetensors_header(std::string_view text, const std::string& path);
std::string format_safetensors_header(const SafetensorsHeader& header, const std::string& path);

/// The name of each tensor's file, which lies beside the index.
std::map<std::string, std::string> parse_shard_index(std::string_view text, const std::string& path);

}  // namespace pullback::io::detail
