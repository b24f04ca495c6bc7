// The rewriting of text before it is split into words.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/config/json.h"

namespace pullback::apps {

class Normalizer {
 public:
  /// Leaves text as it is.
  Normalizer() = default;
  /// Reads the `normalizer` of tokenizer.json.
  explicit Normalizer(const JsonView& description) { add_steps(description); }

  /// The result views either `text` or `storage`.
  std::string_view apply(std::string_view text, std::string& storage) const;

 private:
  void add_steps(const JsonView& description);

  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace pullback::apps
