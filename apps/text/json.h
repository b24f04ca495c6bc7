// JSON files, and typed access to them with errors that name the file and the key.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pullback::apps {

using Json = nlohmann::json;

/// Errors call the text `name`.
Json parse_json(std::string_view text, std::string_view name);

/// `text` as a JSON string, with U+FFFD for bytes that are not UTF-8.
std::string json_string(std::string_view text);

/// A place in a document, which must outlive it. A missing key gives a view of null, as does any key of null.
class JsonView {
 public:
  JsonView(const Json& document, std::string file) : JsonView(document, std::move(file), "") {}

  JsonView operator[](std::string_view key) const;
  /// Of an array; none of null.
  std::vector<JsonView> elements() const;
  /// Of an object; none of null.
  std::vector<std::string> keys() const;

  const Json& raw() const { return *value_; }
  bool is_null() const { return value_->is_null(); }

  // Each returns `fallback` for null. Without one, null is an error.
  bool boolean(std::optional<bool> fallback = {}) const;
  int64_t integer(int64_t least, int64_t most, std::optional<int64_t> fallback = {}) const;
  double number(double least, double most, std::optional<double> fallback = {}) const;
  std::string string(std::optional<std::string_view> fallback = {}) const;

  /// Throws the ValueError "FILE: KEY is VALUE, but `complaint`".
  [[noreturn]] void reject(std::string_view complaint) const;

  /// Refuses a feature unless it is off: null, false, zero or empty.
  void require_off() const;

 private:
  JsonView(const Json& value, std::string file, std::string key)
      : value_(&value), file_(std::move(file)), key_(std::move(key)) {}

  const Json* value_;
  std::string file_;
  std::string key_;
};

}  // namespace pullback::apps
