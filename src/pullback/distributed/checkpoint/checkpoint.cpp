#include "pullback/distributed/checkpoint/checkpoint.h"

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "pullback/base/hash.h"
#include "pullback/core/thread_state.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/io/descriptions.h"
#include "pullback/io/file.h"
#include "pullback/io/safetensors_header.h"
#include "pullback/ops/creation/full.h"

namespace pullback::distributed {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using detail::Range;

constexpr std::string_view kIndexName = "checkpoint.json";
constexpr std::string_view kCheckpointFormat = "pullback-checkpoint";
constexpr int kCheckpointVersion = 2;  // Version 1 has only a checksum of each file's tensors.

std::string part_file(int64_t generation, int64_t rank) {
  return fmt::format("part-{}-of-rank-{}.safetensors", generation, rank);
}

/// The offsets of a tensor's local part within the global tensor, once any partial terms are reduced.
struct LocalPart {
  explicit LocalPart(const Tensor& tensor) : offsets(tensor.dim()) {
    if (!is_dtensor(tensor)) return;
    placements = detail::without_partials(placements_of(tensor));
    for (int64_t axis = 0; axis < tensor.dim(); ++axis)
      offsets[axis] = detail::local_range(mesh_of(tensor), placements, axis, tensor.size(axis)).first;
  }

  Placements placements;
  std::vector<int64_t> offsets;
};

std::vector<int64_t> sizes_of(const Tensor& tensor) { return {tensor.sizes().begin(), tensor.sizes().end()}; }

/// Runs `step`, and throws on every rank if it has thrown on any.
void on_all_or_none(Group group, FunctionRef<void()> step) {
  std::string error;
  try {
    step();
  } catch (const std::exception& caught) {
    error = fmt::format("rank {} could not save the checkpoint: {}", Group::world().rank(), caught.what());
  }
  for (const std::string& each : all_gather_bytes(error, group)) check<IoError>(each.empty(), "{}", each);
}

/// A generation number that no file in the folder has yet. Each save names its files by a new generation, so it
/// overwrites none that the committed index refers to.
int64_t next_generation(const fs::path& folder) {
  int64_t next = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("part-"))
      next = std::max<int64_t>(next, std::strtoll(name.c_str() + 5, nullptr, 10) % (INT64_MAX - 1) + 1);
  }
  return next;
}

void remove_other_generations(const fs::path& folder, int64_t generation) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = io::Replacement::target_of(entry.path()).value_or(entry.path()).filename();
    const bool is_part =
        name.starts_with("part-") && name.find("-of-rank-") != std::string::npos && name.ends_with(".safetensors");
    if (is_part && !name.starts_with(fmt::format("part-{}-", generation))) fs::remove(entry.path(), ignored);
  }
}

/// Whether this names an optimizer's moment by the position of its parameter, as "optimizer.3.exp_avg" does.
/// Ranks that train different parameters, as the stages of a pipeline do, use the same such names.
bool is_moment_by_position(std::string_view name) {
  constexpr auto kMoments =
      std::to_array<std::string_view>({"ax", "exp_avg", "momentum_buffer", "prev", "square_avg", "sum"});
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || std::ranges::count(kMoments, name.substr(dot + 1)) == 0) return false;
  const std::string_view owner = name.substr(0, dot), position = owner.substr(owner.rfind('.') + 1);
  return !position.empty() && position.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Builds the index of a checkpoint from each rank's offer, which is a JSON list of the parts and values that it has.
Json merge_offers(const std::vector<std::string>& offers) {
  Json index{{"format", kCheckpointFormat},
             {"version", kCheckpointVersion},
             {"values", Json::object()},
             {"tensors", Json::object()}};
  std::map<std::pair<std::string, Json>, Json> moments;  // The checksums of optimizer moments, by name and offsets.
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    const Json offer = Json::parse(offers[rank]);
    if (rank == 0) index["generation"] = offer["generation"];
    for (const auto& [name, value] : offer["values"].items()) index["values"].emplace(name, value);
    for (const auto& [name, own] : offer["tensors"].items()) {
      Json& entry = *index["tensors"].emplace(name, Json{{"shape", own["shape"]}, {"parts", Json::array()}}).first;
      check<ValueError>(
          entry["shape"] == own["shape"], "the ranks have tensors of different shapes under the name '{}'", name);
      check<ValueError>(
          !own.contains("moment") ||
              moments.try_emplace({name, own["offsets"]}, own["moment"]).first->second == own["moment"],
          "the ranks have different optimizer state under the name '{}', and only one could be saved; use "
          "get_optimizer_state_dict, or give each rank's optimizer a name of its own",
          name);
      // No file holds an empty tensor, so the index keeps its dtype.
      if (IntList(own["shape"].get<std::vector<int64_t>>()).contains(0)) entry["dtype"] = own["dtype"];
      const auto is_same = [&](const Json& part) { return part["offsets"] == own["offsets"]; };
      if (!own["empty"] && std::ranges::none_of(entry["parts"], is_same))
        entry["parts"].push_back({{"rank", rank}, {"offsets", own["offsets"]}, {"shape", own["local"]}});
    }
  }
  return index;
}

/// The checksum of an index, which must not have its "checksum" entry at this point.
std::string index_checksum(const Json& index) { return fmt::format("{:016x}", stable_hash(index.dump())); }

/// What one file holds of a tensor.
struct SavedPart {
  std::string file;
  std::vector<int64_t> offsets;
  std::vector<int64_t> shape;
};

int64_t count_in(const Json& number, const fs::path& folder) {
  check<IoError>(
      number.is_number_unsigned() && number.get<int64_t>() >= 0,
      "the checkpoint in {} is damaged: its sizes, offsets and ranks must be whole numbers from 0", folder.native());
  return number.get<int64_t>();
}

/// Parts are cells of a grid: along each axis, two of them have the same range or share no position.
bool are_disjoint(const std::vector<SavedPart>& parts, int64_t axes) {
  for (int64_t axis = 0; axis < axes; ++axis) {
    std::set<std::pair<int64_t, int64_t>> ranges;
    for (const SavedPart& part : parts) ranges.emplace(part.offsets[axis], part.offsets[axis] + part.shape[axis]);
    const auto meet = [](const auto& earlier, const auto& later) { return later.first < earlier.second; };
    if (std::ranges::adjacent_find(ranges, meet) != ranges.end()) return false;
  }
  std::set<std::vector<int64_t>> corners;
  for (const SavedPart& part : parts) corners.insert(part.offsets);
  return corners.size() == parts.size();
}

/// The saved parts of a tensor. Throws unless they lie within the global shape `whole` and do not overlap.
std::vector<SavedPart> saved_parts(const fs::path& folder, const Json& index, const std::string& name, IntList whole) {
  std::vector<SavedPart> parts;
  for (const Json& listed : index.at("tensors").at(name).at("parts")) {
    SavedPart part{part_file(count_in(index.at("generation"), folder), count_in(listed.at("rank"), folder))};
    for (const Json& offset : listed.at("offsets")) part.offsets.push_back(count_in(offset, folder));
    for (const Json& size : listed.at("shape")) part.shape.push_back(count_in(size, folder));
    bool inside = part.offsets.size() == whole.size() && part.shape.size() == whole.size();
    for (size_t axis = 0; inside && axis < whole.size(); ++axis)
      inside = part.offsets[axis] <= whole[axis] - part.shape[axis];
    check<IoError>(inside, "the checkpoint in {} is damaged: a part of '{}' lies outside it", folder.native(), name);
    parts.push_back(std::move(part));
  }
  check<IoError>(are_disjoint(parts, std::ssize(whole)), "the checkpoint in {} is damaged: parts of '{}' overlap",
                 folder.native(), name);
  return parts;
}

/// The overlap of a saved part with a local part, as ranges within each of the two.
struct PartTransfer {
  std::string name;
  std::vector<int64_t> saved_shape;
  std::vector<Range> from;
  std::vector<Range> to;
};

std::optional<PartTransfer> overlap(const std::string& name, const SavedPart& part, const Tensor& target) {
  const LocalPart own(target);
  const Tensor local = detail::part_of(target);
  PartTransfer transfer{name, part.shape};
  for (int64_t axis = 0; axis < target.dim(); ++axis) {
    const int64_t saved = part.offsets[axis], first = std::max(saved, own.offsets[axis]);
    const int64_t shared = std::min(saved + part.shape[axis], own.offsets[axis] + local.size(axis)) - first;
    if (shared <= 0) return std::nullopt;
    transfer.from.push_back({first - saved, shared});
    transfer.to.push_back({first - own.offsets[axis], shared});
  }
  return transfer;
}

void check_file_holds(const fs::path& file, const Json& index, const std::vector<PartTransfer>& transfers) {
  io::detail::SafetensorsHeader header = io::detail::load_safetensors_header(file);
  check<IoError>(
      index.at("version") == 1 ||
          index.at("files").at(file.filename().native()) == header.metadata[io::kFullChecksumKey],
      "{} is damaged or belongs to another checkpoint: it lacks the checksum that {} lists", file.native(), kIndexName);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& entry : header.entries) shapes[entry.name] = entry.shape;
  for (const PartTransfer& each : transfers) {
    check<IoError>(shapes.contains(each.name), "{} lacks its part of '{}'", file.native(), each.name);
    check<IoError>(shapes[each.name] == each.saved_shape, "{} has a part of '{}' of shape {}, but {} lists {}",
                   file.native(), each.name, ShapeRef(shapes[each.name]), kIndexName, ShapeRef(each.saved_shape));
  }
}

Tensor narrowed(Tensor tensor, const std::vector<Range>& ranges) {
  for (size_t axis = 0; axis < ranges.size(); ++axis)
    tensor = tensor.narrow(static_cast<int64_t>(axis), ranges[axis].first, ranges[axis].length);
  return tensor;
}

void fill_from_parts(const fs::path& folder, const Json& index, const StateDict& tensors) {
  const NoGrad no_grad;
  std::map<std::string, std::vector<PartTransfer>> needs;
  for (const auto& [name, target] : tensors) {
    check<ValueError>(
        index.at("tensors").contains(name), "the checkpoint in {} has no tensor '{}'", folder.string(), name);
    const Json& entry = index.at("tensors").at(name);
    check<ValueError>(entry.at("shape") == sizes_of(target), "'{}' has the shape {} in the checkpoint, but {} here",
                      name, entry.at("shape").dump(), target.shape());
    check<ValueError>(!is_dtensor(target) || !detail::has_partial(placements_of(target)),
                      "'{}' is partial, and cannot be loaded into", name);
    int64_t covered = 0;
    for (const SavedPart& part : saved_parts(folder, index, name, target.sizes())) {
      auto transfer = overlap(name, part, target);
      if (!transfer) continue;
      covered += narrowed(detail::part_of(target), transfer->to).numel();
      needs[part.file].push_back(std::move(*transfer));
    }
    check<IoError>(
        covered == detail::part_of(target).numel(), "the checkpoint in {} lacks a part of '{}'", folder.string(), name);
  }
  for (const auto& [file, transfers] : needs) check_file_holds(folder / file, index, transfers);
  for (const auto& [file, transfers] : needs) {
    const io::Safetensors parts = io::load_safetensors(folder / file);
    io::check_checksum(parts, folder / file);
    for (const PartTransfer& each : transfers)
      narrowed(detail::part_of(tensors.at(each.name)), each.to).copy_(narrowed(parts.tensors.at(each.name), each.from));
  }
}

/// The dtype that the index lists for an empty tensor. Version 1 lists none, and gets float32.
DType dtype_of_empty(const Json& entry) {
  const std::string name = entry.value("dtype", "float32");
  const auto* found = std::ranges::find_if(kAllDTypes, [&](DType each) { return to_string(each) == name; });
  check<IoError>(found != kAllDTypes.end(), "a checkpoint's index has the unknown dtype '{}'", name);
  return *found;
}

/// Whether `name` starts with `prefix` followed by a parameter's position.
bool is_optimizer_state(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.find_first_of("0123456789", prefix.size()) == prefix.size();
}

/// Reads and verifies the index, and calls `use` with it. If `use` looks up a missing entry, the index is reported as
/// damaged.
void with_index(const fs::path& folder, FunctionRef<void(const Json&)> use) {
  const fs::path path = folder / kIndexName;
  const std::string text = io::read_file(path, io::kMostDescriptionBytes);
  io::check_json_nesting(text, path.native());
  try {
    Json index = Json::parse(text);
    check<IoError>(index.at("format") == kCheckpointFormat, "{} is not the index of a checkpoint", path.string());
    const Json version = index.at("version");
    check<IoError>(version == 1 || version == kCheckpointVersion,
                   "{} has version {}, but this Pullback reads only versions 1 to {}", path.string(), version.dump(),
                   kCheckpointVersion);
    if (version != 1 || index.contains("checksum")) {
      const Json stated = index.at("checksum");
      index.erase("checksum");
      check<IoError>(stated == index_checksum(index), "{} is damaged: it does not match its checksum", path.string());
    }
    use(index);
  } catch (const Json::exception& error) {
    fail<IoError>("{} is damaged: {}", path.string(), io::json_error_cause(error));
  }
}

}  // namespace

void save_checkpoint(const fs::path& folder, const StateDict& tensors, const io::Metadata& values, Group group) {
  const NoGrad no_grad;
  Json offer{{"values", values}, {"tensors", Json::object()}};
  StateDict parts;
  for (const auto& [name, tensor] : tensors) {
    const LocalPart own(tensor);
    const Tensor& local = parts[name] =
        is_dtensor(tensor) ? detail::part_of(tensor, mesh_of(tensor), own.placements) : tensor;
    offer["tensors"][name] = {
        {"shape", sizes_of(tensor)},
        {"dtype", to_string(tensor.dtype())},
        {"offsets", own.offsets},
        {"local", sizes_of(local)},
        {"empty", local.numel() == 0}};
    if (group.size() > 1 && local.numel() > 0 && local.device() == Device::cpu && local.layout() == Layout::strided &&
        is_moment_by_position(name))
      offer["tensors"][name]["moment"] = io::checksum_of({{name, local}});
  }
  std::string offer_text;
  on_all_or_none(group, [&] {
    if (group.rank() == 0) {
      fs::create_directories(folder);
      offer["generation"] = next_generation(folder);
    }
    offer_text = offer.dump();  // It refuses names and values that are not UTF-8.
  });
  Json index = merge_offers(all_gather_bytes(offer_text, group));
  std::erase_if(parts, [&](const auto& entry) {
    return std::ranges::none_of(
        index["tensors"][entry.first]["parts"], [&](const Json& part) { return part["rank"] == group.rank(); });
  });
  std::string own_checksum;
  on_all_or_none(group, [&] {
    if (parts.empty()) return;
    const io::Metadata metadata = io::with_full_checksum(parts, {{"format", "pt"}});
    io::save_safetensors(folder / part_file(index["generation"], group.rank()), parts, metadata);
    own_checksum = metadata.at(io::kFullChecksumKey);
  });
  const std::vector<std::string> checksums = all_gather_bytes(own_checksum, group);
  on_all_or_none(group, [&] {
    if (group.rank() != 0) return;
    Json& files = index["files"] = Json::object();
    for (int rank = 0; rank < group.size(); ++rank) {
      if (!checksums[rank].empty()) files[part_file(index["generation"], rank)] = checksums[rank];
    }
    const std::string checksum = index_checksum(index);
    index["checksum"] = checksum;
    const std::string text = index.dump();
    check<IoError>(
        text.size() <= io::kMostDescriptionBytes,
        "its index would pass the limit of {} MiB; keep large values in tensors", io::kMostDescriptionBytes >> 20);
    io::replace_file(folder / kIndexName, text);
    remove_other_generations(folder, index["generation"]);
  });
}

io::Metadata load_checkpoint(const fs::path& folder, const StateDict& tensors) {
  io::Metadata values;
  with_index(folder, [&](const Json& index) {
    values = index.at("values").get<io::Metadata>();
    fill_from_parts(folder, index, tensors);
  });
  return values;
}

StateDict checkpoint_tensors(const fs::path& folder) {
  StateDict tensors;
  with_index(folder, [&](const Json& index) {
    std::map<std::string, std::map<std::string, DType>> dtypes_by_file;
    for (const auto& [name, entry] : index.at("tensors").items()) {
      std::vector<int64_t> shape;
      for (const Json& size : entry.at("shape")) shape.push_back(count_in(size, folder));
      DType dtype = dtype_of_empty(entry);
      if (const std::vector<SavedPart> parts = saved_parts(folder, index, name, shape); !parts.empty()) {
        auto& dtypes = dtypes_by_file[parts[0].file];
        if (dtypes.empty()) {
          for (const auto& each : io::detail::load_safetensors_header(folder / parts[0].file).entries)
            dtypes[each.name] = each.dtype;
        }
        check<IoError>(dtypes.contains(name), "{} lacks its part of '{}'", (folder / parts[0].file).native(), name);
        dtype = dtypes[name];
      }
      tensors[name] = empty(shape, {dtype, Device::meta});
    }
  });
  return tensors;
}

bool holds_checkpoint(const fs::path& folder) { return fs::exists(folder / kIndexName); }

void load_optimizer_checkpoint(const fs::path& folder, optim::Optimizer& optimizer, const std::string& prefix) {
  StateDict state = optimizer.blank_state_dict();
  const bool keeps_state = !state.empty();
  with_index(folder, [&](const Json& index) {
    // Without a prefix, the optimizer's tensors cannot be told from the others, so extra ones are not an error.
    for (const auto& [name, entry] : index.at("tensors").items()) {
      check<ValueError>(
          !keeps_state || prefix.empty() || !is_optimizer_state(name, prefix) ||
              state.contains(name.substr(prefix.size())),
          "the checkpoint in {} has '{}', for which this optimizer has no place; give it the parameters "
          "and options of the one that was saved",
          folder.native(), name);
    }
    std::erase_if(state, [&](const auto& entry) { return !index.at("tensors").contains(prefix + entry.first); });
    check<ValueError>(
        !keeps_state || !state.empty(), "the checkpoint in {} has no state of this optimizer under the prefix '{}'",
        folder.native(), prefix);
    StateDict targets;
    for (const auto& [name, tensor] : state) targets[prefix + name] = tensor;
    fill_from_parts(folder, index, targets);
  });
  optimizer.load_state_dict(state);
}

}  // namespace pullback::distributed
