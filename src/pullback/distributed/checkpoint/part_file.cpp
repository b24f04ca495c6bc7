#include "pullback/distributed/checkpoint/part_file.h"

#include <cstring>
#include <numeric>

#include "pullback/base/function_ref.h"
#include "pullback/base/hash.h"
#include "pullback/distributed/collectives/buffers.h"
#include "pullback/ops/creation/full.h"

namespace pullback::distributed::detail {
namespace {

using io::detail::SafetensorsHeader;

// These three are part of the format.
constexpr int64_t kBlockBytes = 1 << 20;
constexpr size_t kChecksumDigits = 16;
constexpr const char* kBlockChecksumsKey = "pullback_block_checksums";

Tensor new_block() { return empty({kBlockBytes}, {DType::uint8, Device::cpu}); }
std::string block_checksum(const Tensor& block) { return io::checksum_of({{"", block}}); }
std::string header_checksum(std::string_view text) { return fmt::format("{:016x}", stable_hash(text)); }

/// Gives the bytes of the elements in order, and copies no more than a block at a time to do so.
void for_each_run(const Tensor& tensor, FunctionRef<void(std::span<const std::byte>)> use) {
  const int64_t bytes = tensor.numel() * item_size(tensor.dtype());
  if (tensor.is_contiguous() || bytes <= kBlockBytes) return use(byte_span(tensor.contiguous()));
  const int64_t rows = tensor.size(0), step = kBlockBytes / (bytes / rows);
  for (int64_t row = 0; row < rows; row += std::max<int64_t>(step, 1))
    for_each_run(step == 0 ? tensor.select(0, row) : tensor.narrow(0, row, std::min(step, rows - row)), use);
}

/// Cuts the data of the file into blocks, of which the last may be shorter.
void for_each_block(const SafetensorsHeader& header, const StateDict& parts, FunctionRef<void(const Tensor&)> use) {
  const Tensor block = new_block();
  const std::span<std::byte> room = byte_span(block);
  size_t filled = 0;
  for (const auto& entry : header.entries) {
    for_each_run(parts.at(entry.name).detach(), [&](std::span<const std::byte> run) {
      while (!run.empty()) {
        const size_t count = std::min(run.size(), room.size() - filled);
        std::memcpy(&room[filled], run.data(), count);
        run = run.subspan(count);
        filled = (filled + count) % room.size();
        if (filled == 0) use(block);
      }
    });
  }
  if (filled > 0) use(block.narrow(0, 0, static_cast<int64_t>(filled)));
}

/// The elements of `source` from `offsets` that fit in `target`. Axes before `first_axis` are left whole.
Tensor cut_to_fit(Tensor source, IntList offsets, const Tensor& target, int64_t first_axis) {
  for (int64_t axis = first_axis; axis < source.dim(); ++axis)
    source = source.narrow(axis, offsets[axis], target.size(axis));
  return source;
}

}  // namespace

std::string write_part_file(const std::filesystem::path& path, const StateDict& parts) {
  SafetensorsHeader header = io::detail::header_for(parts, {{"format", "pt"}});
  std::string& checksums = header.metadata[kBlockChecksumsKey];
  for_each_block(header, parts, [&](const Tensor& block) { checksums += block_checksum(block); });

  const std::string text = io::detail::format_safetensors_header(header, path);
  const uint64_t length = text.size();
  io::Replacement file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for_each_block(header, parts, [&](const Tensor& block) { file.write(byte_span(block)); });
  file.commit();
  // A header beyond the limits of the format must fail now, while the earlier checkpoint is still there.
  io::detail::load_safetensors_header(path);
  return header_checksum(text);
}

PartFile::PartFile(const std::filesystem::path& folder, const Index& index, int64_t rank)
    : path_(folder / part_file_name(index.generation, rank)),
      version_(index.version),
      file_(path_, io::File::Mode::read),
      header_(io::detail::load_safetensors_header(path_)) {
  for (size_t i = 0; i < header_.entries.size(); ++i) entries_[header_.entries[i].name] = i;
  if (version_ == 1) return;
  std::string checksum = header_.metadata[io::kFullChecksumKey];
  if (version_ > 2) {
    check<IoError>(file_.size() >= header_.data_size() + sizeof(uint64_t), "{} has been replaced", path_.native());
    std::string text(file_.size() - header_.data_size() - sizeof(uint64_t), '\0');
    file_.seek(sizeof(uint64_t));
    file_.read(std::as_writable_bytes(std::span(text)));
    checksum = header_checksum(text);
  }
  const auto listed = index.checksums.find(path_.filename().native());
  check<IoError>(listed != index.checksums.end() && listed->second == checksum,
                 "{} is damaged or belongs to another checkpoint: it lacks the checksum that {} lists", path_.native(),
                 kIndexName);
}

const SafetensorsHeader::Entry& PartFile::entry(const std::string& name, IntList shape) const {
  const auto found = entries_.find(name);
  check<IoError>(found != entries_.end(), "{} lacks its part of '{}'", path_.native(), name);
  const SafetensorsHeader::Entry& part = header_.entries[found->second];
  check<IoError>(std::ranges::equal(part.shape, shape), "{} has a part of '{}' of shape {}, but {} lists {}",
                 path_.native(), name, ShapeRef(part.shape), kIndexName, ShapeRef(shape));
  return part;
}

void PartFile::copy(const SafetensorsHeader::Entry& part, IntList offsets, const Tensor& target) {
  if (version_ > 2) return copy_rows(part.begin, part.dtype, part.shape, offsets, target);
  if (whole_.empty()) {
    io::Safetensors all = io::load_safetensors(path_);
    io::check_checksum(all, path_);
    whole_ = std::move(all.tensors);
  }
  target.copy_(cut_to_fit(whole_.at(part.name), offsets, target, 0));
}

/// `position` is that of a tensor of the given shape within the data.
void PartFile::copy_rows(uint64_t position, DType dtype, IntList shape, IntList offsets, const Tensor& target) {
  if (shape.empty()) {
    target.copy_(read(position, dtype, shape));
    return;
  }
  const std::vector<int64_t> row_shape(shape.begin() + 1, shape.end()), row_offsets(offsets.begin() + 1, offsets.end());
  const int64_t row_bytes =
      std::accumulate(row_shape.begin(), row_shape.end(), int64_t{item_size(dtype)}, std::multiplies());
  const int64_t rows = target.size(0), step = kBlockBytes / row_bytes;
  std::vector<int64_t> slab(shape.begin(), shape.end());
  for (int64_t row = 0; row < rows; row += std::max<int64_t>(step, 1)) {
    const uint64_t start = position + (offsets[0] + row) * row_bytes;
    if (step == 0) {
      copy_rows(start, dtype, row_shape, row_offsets, target.select(0, row));
    } else {
      slab[0] = std::min(step, rows - row);
      target.narrow(0, row, slab[0]).copy_(cut_to_fit(read(start, dtype, slab), offsets, target, 1));
    }
  }
}

Tensor PartFile::read(uint64_t position, DType dtype, IntList shape) {
  Tensor tensor = empty(shape, {dtype, Device::cpu});
  for (std::span<std::byte> rest = byte_span(tensor); !rest.empty();) {
    read_block(position / kBlockBytes);
    const std::span<const std::byte> run = byte_span(block_).subspan(position % kBlockBytes);
    const size_t count = std::min(run.size(), rest.size());
    std::memcpy(rest.data(), run.data(), count);
    rest = rest.subspan(count);
    position += count;
  }
  if (dtype == DType::boolean) {
    // Kernels rely on a bool being 0 or 1.
    for (std::byte& byte : byte_span(tensor)) byte = std::min(byte, std::byte{1});
  }
  return tensor;
}

void PartFile::read_block(uint64_t number) {
  if (block_number_ == number) return;
  block_number_.reset();
  if (!block_.defined()) block_ = new_block();
  const uint64_t start = number * kBlockBytes, data_size = header_.data_size();
  const Tensor block = block_.narrow(0, 0, std::min(kBlockBytes, static_cast<int64_t>(data_size - start)));
  file_.seek(file_.size() - data_size + start);
  const std::string_view checksums = header_.metadata[kBlockChecksumsKey];
  const size_t first_digit = std::min(number * kChecksumDigits, checksums.size());
  check<IoError>(std::cmp_equal(file_.read(byte_span(block)), block.numel()) &&
                     checksums.substr(first_digit, kChecksumDigits) == block_checksum(block),
                 "{} is damaged: its contents do not match its checksum", path_.native());
  block_number_ = number;
}

}  // namespace pullback::distributed::detail
