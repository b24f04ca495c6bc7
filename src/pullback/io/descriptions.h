// Bounds on the files that describe data and are read whole: indexes, configurations and vocabularies.
#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <string_view>

namespace pullback::io {

inline constexpr size_t kMostDescriptionBytes = size_t{256} << 20;
inline constexpr int kDeepestJson = 256;

/// Throws an IoError that calls the text `name` if its brackets nest deeper than `kDeepestJson`. It comes before
/// parsing, which allocates for each level, and makes it safe to copy, compare and print the document by recursion.
void check_json_nesting(std::string_view text, std::string_view name);

/// The JSON library's message, without its code and without its quotation, which may be long and not UTF-8.
std::string_view json_error_cause(const std::exception& error);

}  // namespace pullback::io
