#include "pullback/io/safetensors_header.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "pullback/io/descriptions.h"

namespace pullback::io::detail {
namespace {

using nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";

std::string dtype_code(DType dtype) {
  if (dtype == DType::boolean) return "BOOL";
  if (dtype == DType::bfloat16) return "BF16";
  if (is_complex(dtype)) return fmt::format("C{}", 8 * item_size(dtype));
  return fmt::format("{}{}", is_floating(dtype) ? 'F' : is_signed(dtype) ? 'I' : 'U', 8 * item_size(dtype));
}

/// The members of the top object. Plain parsing would keep the last of two equal keys, which the format forbids.
std::map<std::string, json> parse_members(std::string_view text, const std::string& path) {
  using Event = json::parse_event_t;
  std::map<std::string, json> members;
  json* member = nullptr;
  std::set<std::string> inner_keys;
  const auto visit = [&](int depth, Event event, json& value) {
    // The format has no object within a member, and the parser would take quadratic time over a list of them.
    check<IoError>(
        depth <= (event == Event::object_start ? 1 : 3), "{} is damaged: its header is nested too deeply", path);
    if (event == Event::key) {
      const auto& key = value.get_ref<const std::string&>();
      check<IoError>(depth == 1 ? !members.contains(key) : inner_keys.insert(key).second,
                     "{} is damaged: its header has the key {} twice", path, key);
      if (depth == 1) {
        member = &members[key];
        inner_keys.clear();
      }
    } else if (depth == 1 && event != Event::object_start && event != Event::array_start) {
      // Leaving it in the top object would make the parser search that after each member, in quadratic time.
      *member = value;
      return false;
    }
    return true;
  };
  check<IoError>(text.starts_with('{') && !json::parse(text, visit, false).is_discarded(),
                 "{} is damaged: its header is not a JSON object", path);
  return members;
}

bool is_list_of_sizes(const json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](const json& size) {
           return size.is_number_unsigned() && size.get<uint64_t>() <= std::numeric_limits<int64_t>::max();
         });
}

SafetensorsHeader::Entry parse_entry(const std::string& name, json& fields, const std::string& path) {
  check<IoError>(fields.is_object() && fields["dtype"].is_string() && is_list_of_sizes(fields["shape"]) &&
                     is_list_of_sizes(fields["data_offsets"]) && fields["data_offsets"].size() == 2,
                 "{} is damaged: the tensor {} needs a dtype, a shape and two data_offsets", path, name);
  const auto code = fields["dtype"].get<std::string>();
  const auto* known = std::ranges::find(kAllDTypes, code, dtype_code);
  check<IoError>(known != kAllDTypes.end(), "{}: the tensor {} has the dtype {}, which Pullback does not support", path,
                 name, code);
  SafetensorsHeader::Entry entry{
      .name = name,
      .dtype = *known,
      .shape = fields["shape"].get<std::vector<int64_t>>(),
      .begin = fields["data_offsets"][0].get<uint64_t>(),
      .end = fields["data_offsets"][1].get<uint64_t>()};

  // An empty tensor still has strides, so its other sizes must not overflow either.
  int64_t bytes = item_size(entry.dtype);
  bool too_large = entry.shape.size() > kMostAxes;
  for (const int64_t size : entry.shape) too_large |= __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes);
  check<IoError>(!too_large, "{} is damaged: the shape of the tensor {} is too large", path, name);
  if (std::ranges::count(entry.shape, 0) > 0) bytes = 0;
  check<IoError>(entry.end == entry.begin + bytes,
                 "{} is damaged: the tensor {} needs {} bytes for its shape {}, but has the range [{}, {})", path, name,
                 bytes, ShapeRef(entry.shape), entry.begin, entry.end);
  return entry;
}

bool maps_to_strings(const json& object) {
  return object.is_object() && std::all_of(object.begin(), object.end(), [](const json& v) { return v.is_string(); });
}

}  // namespace

SafetensorsHeader header_for(const StateDict& tensors, const Metadata& metadata) {
  SafetensorsHeader header{.metadata = metadata};
  for (const auto& [name, tensor] : tensors)
    header.entries.push_back({name, tensor.dtype(), {tensor.sizes().begin(), tensor.sizes().end()}});
  // With the widest elements first, each tensor is aligned for its dtype.
  std::ranges::stable_sort(header.entries, std::greater(), [](const auto& entry) { return item_size(entry.dtype); });
  uint64_t offset = 0;
  for (auto& entry : header.entries) {
    entry.begin = offset;
    entry.end = offset += tensors.at(entry.name).numel() * item_size(entry.dtype);
  }
  return header;
}

SafetensorsHeader parse_safetensors_header(std::string_view text, const std::string& path) {
  SafetensorsHeader header;
  for (auto& [name, value] : parse_members(text, path)) {
    if (name != kMetadataKey) {
      header.entries.push_back(parse_entry(name, value, path));
    } else if (!value.is_null()) {
      check<IoError>(maps_to_strings(value), "{} is damaged: its {} must hold only strings", path, kMetadataKey);
      header.metadata = value.get<Metadata>();
    }
  }
  std::ranges::sort(header.entries, {}, [](const auto& entry) { return std::pair(entry.begin, entry.end); });
  uint64_t covered = 0;
  for (const auto& entry : header.entries) {
    check<IoError>(
        entry.begin == covered, "{} is damaged: the tensor {} starts at {}, but the data before it ends at {}", path,
        entry.name, entry.begin, covered);
    covered = entry.end;
  }
  return header;
}

std::string format_safetensors_header(const SafetensorsHeader& header, const std::string& path) {
  json members = json::object();
  if (!header.metadata.empty()) members[kMetadataKey] = header.metadata;
  for (const auto& [name, dtype, shape, begin, end] : header.entries) {
    check<IoError>(name != kMetadataKey, "cannot write {}: the format reserves the name {}", path, name);
    members[name] = {{"dtype", dtype_code(dtype)}, {"shape", shape}, {"data_offsets", {begin, end}}};
  }
  try {
    std::string text = members.dump();
    return text.append(-text.size() % 8, ' ');  // Readers that map the file then find every element aligned.
  } catch (const json::type_error&) {
    fail<IoError>("cannot write {}: names and metadata must be UTF-8", path);
  }
}

std::map<std::string, std::string> parse_shard_index(std::string_view text, const std::string& path) {
  check_json_nesting(text, path);
  json index = json::parse(text, nullptr, false);
  check<IoError>(index.is_object() && maps_to_strings(index["weight_map"]),
                 "{} is damaged: it must be JSON with a weight_map from tensors to files", path);
  auto files = index["weight_map"].get<std::map<std::string, std::string>>();
  for (const auto& [tensor, file] : files) {
    const bool is_name = !file.empty() && file != "." && file != ".." && file.find('/') == std::string::npos &&
                         file.find('\0') == std::string::npos;
    check<IoError>(is_name, "{} is damaged: the file {} is not in its folder", path, file);
  }
  return files;
}

}  // namespace pullback::io::detail
