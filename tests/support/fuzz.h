// Seeded mutation fuzzing. PULLBACK_FUZZ_ROUNDS sets the number of inputs that each parser gets.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <string>
#include <string_view>

#include "pullback/base/error.h"

namespace pullback::test {

/// Damages text. Most changes replace a value and keep the syntax, so that they reach the checks behind it.
class Mutator {
 public:
  std::string operator()(std::string text) {
    do {
      change(text);
    } while (below(3) == 0);
    return text;
  }

 private:
  static constexpr auto kValues = std::to_array<std::string_view>(
      {"0",
       "1",
       "2",
       "3",
       "-1",
       "0.5",
       "1e300",
       "1e999",
       "65536",
       "2147483648",
       "4611686018427387904",
       "9223372036854775807",
       "-9223372036854775808",
       "18446744073709551615",
       "null",
       "true",
       "[]",
       "{}",
       "[0]",
       "\"\"",
       "\"..\"",
       "\"../x\"",
       R"("\u0000")"});

  size_t below(size_t count) { return random_() % count; }

  /// The first number, word or quotation at or after a random place.
  std::pair<size_t, size_t> some_value(const std::string& text) {
    constexpr std::string_view kSeparators = "[]{}:,; \n";
    const size_t inside = std::min(text.find_first_not_of(kSeparators, below(text.size() + 1)), text.size());
    const size_t start = inside == text.size() ? inside : text.find_last_of(kSeparators, inside) + 1;
    return {start, std::min(text.find_first_of(kSeparators, inside), text.size()) - start};
  }

  void change(std::string& text) {
    const size_t at = below(text.size() + 1);
    const auto [start, length] = some_value(text);
    const auto [other, other_length] = some_value(text);
    switch (below(16)) {
      case 0: text.resize(at); break;
      case 1: text.erase(at, 1 + below(8)); break;
      case 2: text.replace(at, 1, 1, static_cast<char>(below(256))); break;
      case 3: text.insert(at, text.substr(other, 1 + below(40))); break;
      case 4: text.replace(at, 1, text.substr(below(text.size() + 1), 1)); break;
      case 5: text.erase(start, length + 1); break;
      case 6: text.insert(start, text.substr(start, length + 1)); break;
      case 7: {
        const size_t depth = size_t{1} << below(17);
        text.replace(start, length, std::string(depth, '[') + std::string(depth, ']'));
        break;
      }
      case 8:
      case 9:
      case 10: text.replace(start, length, text.substr(other, other_length)); break;
      default: text.replace(start, length, kValues[below(kValues.size())]);
    }
  }

  std::mt19937_64 random_{1};
};

/// `parse` must accept `sample`, and for each mutation of it return or throw one of Pullback's errors.
template <class Parse>
void fuzz(const std::string& sample, const Parse& parse) {
  parse(sample);
  const char* setting = std::getenv("PULLBACK_FUZZ_ROUNDS");
  const int64_t rounds = setting == nullptr ? 2000 : std::strtoll(setting, nullptr, 10);
  Mutator mutate;
  int64_t refused = 0;
  for (int64_t round = 0; round < rounds; ++round) {
    const std::string input = mutate(sample);
    try {
      parse(input);
    } catch (const std::exception& error) {
      const bool is_refusal =
          dynamic_cast<const Error*>(&error) != nullptr && dynamic_cast<const OutOfMemoryError*>(&error) == nullptr;
      ASSERT_TRUE(is_refusal) << error.what() << " in round " << round << " for "
                              << testing::PrintToString(input.substr(0, 4000));
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace pullback::test
