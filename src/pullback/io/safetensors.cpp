#include "pullback/io/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <span>
#include <utility>

#include "pullback/base/hash.h"
#include "pullback/io/descriptions.h"
#include "pullback/io/file.h"
#include "pullback/io/safetensors_header.h"
#include "pullback/ops/creation/full.h"

namespace pullback::io {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are read and written as they lie");

constexpr uint64_t kMostHeaderBytes = 100'000'000;

std::span<std::byte> bytes_of(const Tensor& contiguous) {
  return {static_cast<std::byte*>(contiguous.data_ptr()),
          static_cast<size_t>(contiguous.numel() * item_size(contiguous.dtype()))};
}

void read_exactly(File& file, std::span<std::byte> buffer, const std::string& path) {
  check<IoError>(file.read(buffer) == buffer.size(), "{} is truncated: it has only {} bytes", path, file.size());
}

Tensor read_tensor(File& file, ShapeRef shape, DType dtype, const std::string& path) {
  Tensor tensor = empty(shape, {dtype, Device::cpu});
  const auto bytes = bytes_of(tensor);
  read_exactly(file, bytes, path);
  if (dtype == DType::boolean) {
    // Kernels rely on a bool being 0 or 1.
    for (std::byte& byte : bytes) byte = std::min(byte, std::byte{1});
  }
  return tensor;
}

/// Leaves the file at the start of its data, and checks that the data has the size that the header promises.
detail::SafetensorsHeader read_header(File& file, const std::string& path) {
  uint64_t length = 0;
  read_exactly(file, std::as_writable_bytes(std::span(&length, 1)), path);
  check<IoError>(std::memcmp(&length, "version ", sizeof(length)) != 0,
                 "{} is a Git LFS pointer, not the weights; fetch them with `git lfs pull`", path);
  check<IoError>(
      length <= kMostHeaderBytes, "{} is not a safetensors file: it does not start with a header's length", path);
  check<IoError>(length <= file.size(), "{} is truncated: it has only {} bytes", path, file.size());
  std::string text(length, '\0');
  read_exactly(file, std::as_writable_bytes(std::span(text)), path);
  auto header = detail::parse_safetensors_header(text, path);

  const uint64_t promised = sizeof(length) + length + header.data_size();
  check<IoError>(file.size() == promised, "{} is {}: it has {} bytes, but its header describes {}", path,
                 file.size() < promised ? "truncated" : "damaged", file.size(), promised);
  return header;
}

class Checksum {
 public:
  void add(uint64_t word) { sum_ = std::rotl((sum_ ^ word) * 0x9e3779b97f4a7c15, 29); }
  void add(std::string_view text) { add(stable_hash(text)); }

  void add_elements(const Tensor& tensor) {
    const Tensor dense = tensor.detach().contiguous();
    const std::span<const std::byte> bytes = bytes_of(dense);
    if (tensor.dtype() == DType::boolean) {
      // Loading turns every byte but 0 into 1.
      for (const std::byte byte : bytes) add(byte == std::byte{0} ? 0 : 1);
      return;
    }
    const auto add_bytes = [&](size_t first, size_t count) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[first], count);
      add(word);
    };
    size_t done = 0;
    for (; done + sizeof(sum_) <= bytes.size(); done += sizeof(sum_)) add_bytes(done, sizeof(sum_));
    if (done < bytes.size()) add_bytes(done, bytes.size() - done);
  }

  std::string text() const { return fmt::format("{:016x}", sum_); }

 private:
  uint64_t sum_ = 0;
};

TensorSource source_of(const StateDict& tensors) {
  return {tensors, [&tensors](const std::string& name) { return tensors.at(name); }};
}

std::string first_checksum_of(const TensorSource& tensors) {
  Checksum sum;
  for (const auto& [name, prototype] : tensors.contents) {
    sum.add(name);
    if (prototype.dtype() != DType::boolean) sum.add_elements(tensors.fetch(name));
  }
  return sum.text();
}

std::string full_checksum_of(const TensorSource& tensors, const Metadata& metadata) {
  Checksum sum;
  for (const auto& [key, value] : metadata) {
    if (key == kFullChecksumKey) continue;
    sum.add(key);
    sum.add(value);
  }
  for (const auto& [name, prototype] : tensors.contents) {
    sum.add(name);
    sum.add(fmt::format("{}", prototype.dtype()));
    for (const int64_t size : prototype.sizes()) sum.add(size);
    sum.add_elements(tensors.fetch(name));
  }
  return sum.text();
}

void check_checksums(const TensorSource& tensors, const Metadata& metadata, const std::filesystem::path& path) {
  const bool is_whole =
      (!metadata.contains(kChecksumKey) || metadata.at(kChecksumKey) == first_checksum_of(tensors)) &&
      (!metadata.contains(kFullChecksumKey) || metadata.at(kFullChecksumKey) == full_checksum_of(tensors, metadata));
  check<IoError>(is_whole, "{} is damaged: its contents do not match its checksum", path.native());
}

void check_can_be_saved(const Tensor& tensor, std::string_view name, std::string_view function) {
  check<ValueError>(tensor.defined() && tensor.device() == Device::cpu && tensor.layout() == Layout::strided,
                    "{}: {} is not a dense tensor on the CPU", function, name);
}

/// All that comes before the data: the header's length, and its text.
std::string bytes_before_data(const detail::SafetensorsHeader& header, const std::filesystem::path& path) {
  const std::string text = detail::format_safetensors_header(header, path);
  const uint64_t length = text.size();
  check<IoError>(length <= kMostHeaderBytes, "cannot write {}: the format allows a header of {} bytes, not {}",
                 path.native(), kMostHeaderBytes, length);
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

}  // namespace

Safetensors load_safetensors(const std::filesystem::path& path) {
  File file(path, File::Mode::read);
  auto header = read_header(file, path);
  Safetensors loaded{.metadata = std::move(header.metadata)};
  for (const auto& entry : header.entries)
    loaded.tensors[entry.name] = read_tensor(file, entry.shape, entry.dtype, path);
  return loaded;
}

detail::SafetensorsHeader detail::load_safetensors_header(const std::filesystem::path& path) {
  File file(path, File::Mode::read);
  return read_header(file, path);
}

Metadata load_safetensors_metadata(const std::filesystem::path& path) {
  return detail::load_safetensors_header(path).metadata;
}

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) {
  const auto file = std::make_shared<File>(path, File::Mode::read);
  const detail::SafetensorsHeader header = read_header(*file, path);
  const uint64_t data_start = file->size() - header.data_size();
  for (const auto& entry : header.entries) {
    contents_[entry.name] = empty(entry.shape, {entry.dtype, Device::meta});
    locations_[entry.name] = {path, file, data_start + entry.begin};
  }
}

SafetensorsReader SafetensorsReader::of_shards(const std::filesystem::path& index_path) {
  const auto file_of = detail::parse_shard_index(read_file(index_path, kMostDescriptionBytes), index_path);
  std::set<std::string> files;
  for (const auto& [name, file] : file_of) files.insert(file);

  SafetensorsReader all;
  for (const std::string& file : files) {
    SafetensorsReader shard(index_path.parent_path() / file);
    for (const auto& [name, tensor] : shard.contents_) {
      check<IoError>(file_of.contains(name) && file_of.at(name) == file,
                     "{} does not list the tensor {} under {}, which holds it", index_path.native(), name, file);
    }
    all.contents_.merge(shard.contents_);
    all.locations_.merge(shard.locations_);
  }
  for (const auto& [name, file] : file_of) {
    check<IoError>(all.contents_.contains(name), "{} lists the tensor {} under {}, which lacks it", index_path.native(),
                   name, file);
  }
  return all;
}

Tensor SafetensorsReader::read(const std::string& name) {
  const auto found = locations_.find(name);
  check<ValueError>(found != locations_.end(), "SafetensorsReader: there is no tensor {}", name);
  const auto& [path, file, position] = found->second;
  file->seek(position);
  return read_tensor(*file, contents_.at(name).shape(), contents_.at(name).dtype(), path);
}

StateDict load_safetensors_shards(const std::filesystem::path& index_path) {
  SafetensorsReader reader = SafetensorsReader::of_shards(index_path);
  StateDict tensors;
  for (const auto& [name, tensor] : reader.contents()) tensors[name] = reader.read(name);
  return tensors;
}

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata) {
  for (const auto& [name, tensor] : tensors) check_can_be_saved(tensor, name, "save_safetensors");
  const detail::SafetensorsHeader header = detail::header_for(tensors, metadata);
  const std::string start = bytes_before_data(header, path);
  Replacement file(path);
  file.write(start);
  for (const auto& entry : header.entries) file.write(bytes_of(tensors.at(entry.name).detach().contiguous()));
  file.commit();
}

void stream_safetensors(const std::filesystem::path& path, const TensorSource& tensors, Metadata metadata) {
  for (const auto& [name, prototype] : tensors.contents)
    check<ValueError>(prototype.defined(), "stream_safetensors: the contents have an undefined tensor for {}", name);
  metadata[kFullChecksumKey] = Checksum().text();  // Every checksum has this length.
  detail::SafetensorsHeader header = detail::header_for(tensors.contents, metadata);
  const uint64_t data_start = bytes_before_data(header, path).size();
  std::map<std::string_view, uint64_t> positions;
  for (const auto& entry : header.entries) positions[entry.name] = data_start + entry.begin;

  Replacement file(path);
  const auto fetch_and_write = [&](const std::string& name) {
    const Tensor tensor = tensors.fetch(name), &promised = tensors.contents.at(name);
    check_can_be_saved(tensor, name, "stream_safetensors");
    check<ValueError>(tensor.dtype() == promised.dtype() && tensor.shape() == promised.shape(),
                      "stream_safetensors: {} is {} of shape {}, but the contents say {} of shape {}", name,
                      tensor.dtype(), tensor.shape(), promised.dtype(), promised.shape());
    Tensor dense = tensor.detach().contiguous();
    file.seek(positions.at(name));
    file.write(bytes_of(dense));
    return dense;
  };
  header.metadata[kFullChecksumKey] = full_checksum_of({tensors.contents, fetch_and_write}, metadata);
  file.seek(0);
  file.write(bytes_before_data(header, path));
  file.commit();
}

std::string checksum_of(const StateDict& tensors) { return first_checksum_of(source_of(tensors)); }

Metadata with_full_checksum(const StateDict& tensors, Metadata metadata) {
  const std::string sum = full_checksum_of(source_of(tensors), metadata);
  metadata[kFullChecksumKey] = sum;
  return metadata;
}

void check_checksum(const Safetensors& file, const std::filesystem::path& path) {
  check_checksums(source_of(file.tensors), file.metadata, path);
}

void check_checksum(const std::filesystem::path& path) {
  SafetensorsReader reader(path);
  check_checksums({reader.contents(), [&](const std::string& name) { return reader.read(name); }},
                  load_safetensors_metadata(path), path);
}

}  // namespace pullback::io
