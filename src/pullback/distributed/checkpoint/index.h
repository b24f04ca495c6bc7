// checkpoint.json, which says what a checkpoint holds and which rank has written each part.
#pragma once

#include <compare>
#include <filesystem>
#include <optional>

#include "pullback/io/safetensors.h"

namespace pullback::distributed::detail {

inline constexpr std::string_view kIndexName = "checkpoint.json";
/// The index of a checkpoint that PyTorch has written.
inline constexpr std::string_view kPyTorchIndexName = ".metadata";

/// A block of a global tensor.
struct Box {
  std::vector<int64_t> offsets;
  std::vector<int64_t> shape;

  auto operator<=>(const Box&) const = default;
};

/// The block that this rank has of a tensor, once any partial terms are reduced. It has all of a plain tensor.
Box own_box(const Tensor& tensor);

/// How a tensor is cut into parts, none of which is empty.
struct Tiling {
  struct Part {
    int64_t rank;
    Box box;

    auto operator<=>(const Part&) const = default;
  };

  /// Whether the parts are different cells of a grid: along each axis, two have the same range or share no position.
  bool is_disjoint() const;
  auto operator<=>(const Tiling&) const = default;

  std::vector<int64_t> shape;
  std::vector<Part> parts = {};
};

/// Version 1 has only a checksum in each file, of its tensors. Version 2 has one of each whole file, which the index
/// repeats. Version 3 has one of each block of a file, and lists a tiling once however many tensors share it.
struct Index {
  struct Entry {
    size_t tiling;
    std::optional<DType> dtype;  ///< Before version 3, only the files tell the dtype of a tensor that has parts.
  };

  /// Throws an IoError unless the index is whole, and its parts lie within their tensors and do not overlap.
  static Index read(const std::filesystem::path& folder);
  /// Replaces the index atomically.
  void write(const std::filesystem::path& folder) const;

  int version = 3;
  int64_t generation = 0;
  io::Metadata values;
  std::map<std::string, Entry, std::less<>> tensors;
  std::vector<Tiling> tilings;
  io::Metadata checksums;  ///< By the name of the file.
};

std::string part_file_name(int64_t generation, int64_t rank);
DType dtype_named(std::string_view name);

}  // namespace pullback::distributed::detail
