#include "pullback/distributed/checkpoint/index.h"

#include <nlohmann/json.hpp>
#include <set>

#include "pullback/base/hash.h"
#include "pullback/distributed/dtensor/dtensor.h"
#include "pullback/io/descriptions.h"
#include "pullback/io/file.h"

namespace pullback::distributed::detail {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::string_view kCheckpointFormat = "pullback-checkpoint";

/// The checksum of an index, which must not have its "checksum" entry at this point.
std::string index_checksum(const Json& index) { return fmt::format("{:016x}", stable_hash(index.dump())); }

int64_t count_in(const Json& number, const fs::path& path) {
  check<IoError>(number.is_number_unsigned() && number.get<int64_t>() >= 0,
                 "{} is damaged: its sizes, offsets and ranks must be whole numbers from 0", path.native());
  return number.get<int64_t>();
}

std::vector<int64_t> counts_in(const Json& numbers, const fs::path& path) {
  std::vector<int64_t> counts;
  for (const Json& each : numbers) counts.push_back(count_in(each, path));
  return counts;
}

Tiling parse_tiling(const Json& listed, const fs::path& path) {
  Tiling tiling{counts_in(listed.at("shape"), path)};
  const std::vector<int64_t>& whole = tiling.shape;
  for (const Json& part : listed.at("parts")) {
    Box box{counts_in(part.at("offsets"), path), counts_in(part.at("shape"), path)};
    bool inside = box.offsets.size() == whole.size() && box.shape.size() == whole.size();
    for (size_t axis = 0; inside && axis < whole.size(); ++axis)
      inside = box.offsets[axis] <= whole[axis] - box.shape[axis];
    check<IoError>(inside, "{} is damaged: a part lies outside its tensor of shape {}", path.native(), ShapeRef(whole));
    tiling.parts.push_back({count_in(part.at("rank"), path), std::move(box)});
  }
  check<IoError>(
      tiling.is_disjoint(), "{} is damaged: parts of a tensor of shape {} overlap", path.native(), ShapeRef(whole));
  return tiling;
}

Index parse_index(Json stored, const fs::path& path) {
  check<IoError>(stored.at("format") == kCheckpointFormat, "{} is not the index of a checkpoint", path.native());
  Index index;
  const Json version = stored.at("version");
  check<IoError>(
      version.is_number_unsigned() && version >= 1 && version <= index.version,
      "{} has version {}, but this Pullback reads only versions 1 to {}", path.native(), version.dump(), index.version);
  index.version = version;
  if (index.version > 1 || stored.contains("checksum")) {
    const Json stated = stored.at("checksum");
    stored.erase("checksum");
    check<IoError>(stated == index_checksum(stored), "{} is damaged: it does not match its checksum", path.native());
  }
  index.generation = count_in(stored.at("generation"), path);
  stored.at("values").get_to(index.values);
  if (index.version > 1) stored.at("files").get_to(index.checksums);
  if (index.version > 2) {
    for (const Json& each : stored.at("tilings")) index.tilings.push_back(parse_tiling(each, path));
  }
  for (const auto& [name, listed] : stored.at("tensors").items()) {
    Index::Entry& entry = index.tensors[name];
    if (index.version > 2) {
      entry.tiling = count_in(listed.at("tiling"), path);
      check<IoError>(entry.tiling < index.tilings.size(), "{} is damaged: '{}' has no tiling", path.native(), name);
    } else {
      entry.tiling = index.tilings.size();
      index.tilings.push_back(parse_tiling(listed, path));
    }
    if (listed.contains("dtype")) entry.dtype = dtype_named(listed.at("dtype").get<std::string>());
  }
  return index;
}

}  // namespace

Box own_box(const Tensor& tensor) {
  Box box{std::vector<int64_t>(tensor.dim()), {tensor.sizes().begin(), tensor.sizes().end()}};
  if (!is_dtensor(tensor)) return box;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    const Range range = local_range(mesh_of(tensor), placements_of(tensor), axis, tensor.size(axis));
    box.offsets[axis] = range.first;
    box.shape[axis] = range.length;
  }
  return box;
}

bool Tiling::is_disjoint() const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::set<std::pair<int64_t, int64_t>> ranges;
    for (const auto& [rank, box] : parts) ranges.emplace(box.offsets[axis], box.offsets[axis] + box.shape[axis]);
    const auto meet = [](const auto& earlier, const auto& later) { return later.first < earlier.second; };
    if (std::ranges::adjacent_find(ranges, meet) != ranges.end()) return false;
  }
  std::set<std::vector<int64_t>> corners;
  for (const Part& part : parts) corners.insert(part.box.offsets);
  return corners.size() == parts.size();
}

Index Index::read(const fs::path& folder) {
  const fs::path path = folder / kIndexName;
  std::error_code ignored;
  if (fs::exists(folder / kPyTorchIndexName, ignored)) {
    check<IoError>(
        fs::exists(path, ignored),
        "PyTorch has written the checkpoint in {}. Only Python's distributed.checkpoint.load reads that format",
        folder.native());
    fail<IoError>(
        "{} holds two checkpoints, Pullback's and PyTorch's. To load one, move the other's index away: {} or {}",
        folder.native(), kIndexName, kPyTorchIndexName);
  }
  const std::string text = io::read_file(path, io::kMostDescriptionBytes);
  io::check_json_nesting(text, path.native());
  try {
    return parse_index(Json::parse(text), path);
  } catch (const Json::exception& error) {
    fail<IoError>("{} is damaged: {}", path.native(), io::json_error_cause(error));
  }
}

void Index::write(const fs::path& folder) const {
  Json stored{
      {"format", kCheckpointFormat}, {"version", version},        {"generation", generation}, {"values", values},
      {"files", checksums},          {"tensors", Json::object()}, {"tilings", Json::array()}};
  for (const auto& [name, entry] : tensors) {
    Json& listed = stored["tensors"][name] = {{"tiling", entry.tiling}};
    if (entry.dtype) listed["dtype"] = to_string(*entry.dtype);
  }
  for (const Tiling& tiling : tilings) {
    Json parts = Json::array();
    for (const auto& [rank, box] : tiling.parts)
      parts.push_back({{"rank", rank}, {"offsets", box.offsets}, {"shape", box.shape}});
    stored["tilings"].push_back({{"shape", tiling.shape}, {"parts", std::move(parts)}});
  }
  const std::string checksum = index_checksum(stored);
  stored["checksum"] = checksum;
  const std::string text = stored.dump();
  check<IoError>(
      text.size() <= io::kMostDescriptionBytes,
      "its index would pass the limit of {} MiB; keep large values in tensors", io::kMostDescriptionBytes >> 20);
  io::replace_file(folder / kIndexName, text);
}

std::string part_file_name(int64_t generation, int64_t rank) {
  return fmt::format("part-{}-of-rank-{}.safetensors", generation, rank);
}

DType dtype_named(std::string_view name) {
  const auto* found = std::ranges::find_if(kAllDTypes, [&](DType each) { return to_string(each) == name; });
  check<IoError>(found != kAllDTypes.end(), "a checkpoint's index has the unknown dtype '{}'", name);
  return *found;
}

}  // namespace pullback::distributed::detail
