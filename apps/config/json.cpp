#include "apps/config/json.h"

#include <cmath>

#include "pullback/pullback.h"

namespace pullback::apps {

Json parse_json(std::string_view text, std::string_view name) {
  io::check_json_nesting(text, name);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    fail<ValueError>("{} is not valid JSON: {}", name, io::json_error_cause(error));
  }
}

JsonView JsonView::operator[](std::string_view key) const {
  static const Json kNull;
  if (!is_null() && !value_->is_object()) reject("must be an object");
  const auto found = value_->find(key);
  return {found == value_->end() ? kNull : *found, file_, fmt::format("{}{}{}", key_, key_.empty() ? "" : ".", key)};
}

std::vector<JsonView> JsonView::elements() const {
  if (!is_null() && !value_->is_array()) reject("must be a list");
  std::vector<JsonView> views;
  for (const Json& element : *value_) views.push_back({element, file_, fmt::format("{}[{}]", key_, views.size())});
  return views;
}

std::vector<std::string> JsonView::keys() const {
  if (!is_null() && !value_->is_object()) reject("must be an object");
  std::vector<std::string> names;
  for (const auto& member : value_->items()) names.push_back(member.key());
  return names;
}

bool JsonView::boolean(std::optional<bool> fallback) const {
  if (is_null() && fallback) return *fallback;
  if (!value_->is_boolean()) reject("must be true or false");
  return value_->get<bool>();
}

int64_t JsonView::integer(int64_t least, int64_t most, std::optional<int64_t> fallback) const {
  if (is_null() && fallback) return *fallback;
  // Every integer and every double is exact as a long double.
  const long double value = value_->is_number() ? value_->get<long double>() : NAN;
  if (value != std::floor(value) || value < least || value > most) {
    reject(fmt::format("must be a whole number from {} to {}", least, most));
  }
  return static_cast<int64_t>(value);
}

double JsonView::number(double least, double most, std::optional<double> fallback) const {
  if (is_null() && fallback) return *fallback;
  if (!value_->is_number() || *value_ < least || *value_ > most) {
    reject(fmt::format("must be a number from {} to {}", least, most));
  }
  return value_->get<double>();
}

std::string JsonView::string(std::optional<std::string_view> fallback) const {
  if (is_null() && fallback) return std::string(*fallback);
  if (!value_->is_string()) reject("must be a string");
  return value_->get<std::string>();
}

void JsonView::reject(std::string_view complaint) const {
  const std::string value =
      is_null()             ? "missing"
      : value_->is_object() ? "an object"
      : value_->is_array()  ? "a list"
                            : value_->dump();
  fail<ValueError>("{}: {} is {:.80}, but {}", file_, key_.empty() ? "the top level" : key_, value, complaint);
}

void JsonView::require_off() const {
  const Json& value = *value_;
  const bool off = value.is_string() ? string().empty() : value.empty() || value == false || value == 0;
  if (!off) reject("Pullback does not support that");
}

}  // namespace pullback::apps
