// Standard output.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pullback::apps {

/// Writes a command's result to standard output, and flushes it. Throws IoError if that fails.
void print(std::string_view text);

/// Writes a message about progress to standard output. A failure is ignored, so that a run whose reader has gone away
/// still finishes and saves.
void inform(std::string_view text);

/// The terminal's number of columns. Empty if standard output is not a terminal that can redraw a line.
std::optional<int> terminal_width();

/// Formats a count with thousands separators, as in "1,234,567".
std::string with_commas(int64_t count);

}  // namespace pullback::apps
