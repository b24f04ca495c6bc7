// The config folder reads the small files that configure a model, a tokenizer or a run.
//
// `read_config_text` gives a file's text, the JSON library parses it, and a `JsonView` takes typed values out of the
// document. People edit these files by hand, so a view remembers its file and its keys, and every error names both.
// The folder uses only the library.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pullback::apps {

using Json = nlohmann::json;
/// Keeps the keys in the order in which they were added, for lines that people read.
using OrderedJson = nlohmann::ordered_json;

/// `name` is what an error calls the text, usually the path of its file.
Json parse_json(std::string_view text, std::string_view name);

/// A value in a document, with the keys that lead to it. The document must outlive the view. Looking up a missing key
/// gives a view of null, and so does looking up any key in null.
class JsonView {
 public:
  JsonView(const Json& document, std::string file) : JsonView(document, std::move(file), "") {}

  JsonView operator[](std::string_view key) const;
  /// The elements of an array. Null counts as an empty array.
  std::vector<JsonView> elements() const;
  /// The keys of an object. Null counts as an empty object.
  std::vector<std::string> keys() const;

  const Json& raw() const { return *value_; }
  bool is_null() const { return value_->is_null(); }

  // Each of these returns `fallback` if the value is null, and throws if it is null and there is no fallback.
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
