// The safetensors file in which one rank keeps its parts of a checkpoint.
//
// Its header has a checksum of each block of the data, and the index has the checksum of the header. So a rank can
// verify what it reads without reading the rest. Neither writing nor reading holds more than a few blocks.
#pragma once

#include "pullback/distributed/checkpoint/index.h"
#include "pullback/io/file.h"
#include "pullback/io/safetensors_header.h"

namespace pullback::distributed::detail {

/// Writes dense tensors of any strides. Returns the checksum for the index.
std::string write_part_file(const std::filesystem::path& path, const StateDict& parts);

class PartFile {
 public:
  /// Throws an IoError unless the file's header is the one that the index lists.
  PartFile(const std::filesystem::path& folder, const Index& index, int64_t rank);

  /// Throws an IoError unless the file has a part of that name and shape.
  const io::detail::SafetensorsHeader::Entry& entry(const std::string& name, IntList shape) const;

  /// Fills `target` with the elements of a part that start at `offsets`. Calls are fastest in the order of the file.
  void copy(const io::detail::SafetensorsHeader::Entry& part, IntList offsets, const Tensor& target);

 private:
  void copy_rows(uint64_t position, DType dtype, IntList shape, IntList offsets, const Tensor& target);
  Tensor read(uint64_t position, DType dtype, IntList shape);
  void read_block(uint64_t number);

  std::filesystem::path path_;
  int version_;
  io::File file_;
  io::detail::SafetensorsHeader header_;
  std::map<std::string_view, size_t> entries_;
  Tensor block_;
  std::optional<uint64_t> block_number_;
  StateDict whole_;  ///< Before version 3, a file can be verified only as a whole.
};

}  // namespace pullback::distributed::detail
