#include "pullback/core/op/signature.h"

#include <array>
#include <charconv>

namespace pullback::detail {
namespace {

ParamType param_type_named(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"Tensor", "Operand", "Tensor[]", "Tensor![]", "Scalar", "bool", "int", "int[]", "float", "str", "Axis", "Axis[]",
       "Shape", "DType", "Device", "MemoryFormat", "Generator"});
  const auto* found = std::ranges::find(kNames, name);
  check(found != kNames.end(), "unknown parameter type {}", name);
  return static_cast<ParamType>(found - kNames.begin());
}

template <class T>
bool parse_whole(std::string_view text, T& value) {
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, value).ptr == end;  // NOLINT(bugprone-suspicious-stringview-data-usage)
}

Arg parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text.starts_with('\'')) return text.substr(1, text.size() - 2);
  if (int64_t integer = 0; parse_whole(text, integer)) return integer;
  double real = 0;
  check(parse_whole(text, real), "unknown default value {}", text);
  return real;
}

/// Removes and returns what precedes `separator`, or everything.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const size_t end = text.find(separator);
  const std::string_view head = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + separator.size());
  return head;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  const bool present = text.ends_with(suffix);
  if (present) text.remove_suffix(suffix.size());
  return present;
}

}  // namespace

std::vector<Param> parse_signature(std::string_view text) {
  std::vector<Param> params;
  bool keyword_only = false;
  while (!text.empty()) {
    std::string_view item = take_until(text, ", ");
    if (item == "*") {
      keyword_only = true;
      continue;
    }
    Param& param = params.emplace_back();
    param.type_name = take_until(item, " ");
    param.variadic = take_suffix(param.type_name, "...");
    param.optional = take_suffix(param.type_name, "?");
    param.type = param_type_named(param.type_name);
    param.keyword_only = keyword_only;
    param.name = take_until(item, "=");
    if (!item.empty()) param.default_value.emplace(parse_default(item));
  }
  return params;
}

}  // namespace pullback::detail
