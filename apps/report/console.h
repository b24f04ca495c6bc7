// Standard output.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pullback::apps {

/// Writes and flushes, or throws IoError.
void print(std::string_view text);

/// Writes and flushes, or drops the text: a report that nobody can read is no reason to lose the work that it is about.
void inform(std::string_view text);

/// The columns of the terminal, unless standard output goes elsewhere or the terminal cannot redraw a line.
std::optional<int> terminal_width();

/// Valid UTF-8 in which U+FFFD replaces the control characters that a terminal would obey, other than tab and newline.
std::string printable(std::string_view bytes);

/// "1,234,567"
std::string with_commas(int64_t count);

}  // namespace pullback::apps
