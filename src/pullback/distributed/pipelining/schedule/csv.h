// Schedules as PyTorch's compute-only CSV: a row for each rank, with cells like 0F1, 1I0, 1W0 and 2B3.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

inline constexpr size_t kMostCsvBytes = size_t{256} << 20;

/// Reads and verifies a schedule. The text is UTF-8, unless a byte-order mark says otherwise. Commas, semicolons or
/// tabs separate its cells. Quotes, blanks, letter case, and empty cells and rows are ignored. A bad cell is a
/// ValueError with its row and column, which count from 1 as in a spreadsheet. The limits are `kMostCsvBytes` and those
/// of `check_size`.
Schedule schedule_from_csv(std::string_view text);

/// The same for a file or a pipe, whose path the errors name.
Schedule load_schedule(const std::filesystem::path& path);

std::string to_csv(const Schedule& schedule);

}  // namespace pullback::pipelining
