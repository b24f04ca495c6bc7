#include "pullback/distributed/pipelining/csv.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "pullback/base/error.h"
#include "pullback/distributed/pipelining/verify.h"
#include "pullback/io/file.h"

namespace pullback::pipelining {
namespace {

/// Every valid cell is ASCII, so nothing more needs decoding: a no-break space becomes a blank, each line ending "\n",
/// and whatever else is not printable "?".
std::string to_ascii(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0');
  const bool wide = big_endian || bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == '\0');
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  const auto byte = [&](size_t at) { return at < bytes.size() ? static_cast<uint8_t>(bytes[at]) : 0xFF; };

  std::string text;
  int previous = 0;
  for (size_t at = 0; at < bytes.size(); at += wide ? 2 : 1) {
    int unit = !wide ? byte(at) : big_endian ? byte(at) << 8 | byte(at + 1) : byte(at + 1) << 8 | byte(at);
    if (!wide && unit == 0xC2 && byte(at + 1) == 0xA0) unit = byte(++at);
    if (unit == 0xA0 || unit == 0xFEFF) {
      text += ' ';
    } else if (unit == '\r' || unit == '\n') {
      if (unit == '\r' || previous != '\r') text += '\n';
    } else {
      text += unit == '\t' || (unit >= ' ' && unit <= '~') ? static_cast<char>(unit) : '?';
    }
    previous = unit;
  }
  return text;
}

/// Removes the text up to and with the first delimiter, and returns it without that.
std::string_view take_until(std::string_view& text, std::string_view delimiters) {
  const std::string_view taken = text.substr(0, text.find_first_of(delimiters));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// No action holds a delimiter, so quotes have nothing to protect.
std::string_view without_padding(std::string_view cell) {
  constexpr std::string_view kPadding = " \"'";
  cell.remove_prefix(std::min(cell.find_first_not_of(kPadding), cell.size()));
  return cell.substr(0, cell.find_last_not_of(kPadding) + 1);
}

/// Numbers too large for the type come out as its largest.
std::optional<uint32_t> parse_index(std::string_view digits) {
  uint32_t index = UINT32_MAX;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), index).ptr;
  if (digits.empty() || end != digits.data() + digits.size()) return std::nullopt;
  return index;
}

Action parse_cell(std::string_view cell, int row, int column) {
  const auto refuse = [&](std::string_view complaint) {
    constexpr size_t kMostShown = 32;
    fail<ValueError>("schedule: row {}, column {}: '{}{}' {}", row, column, cell.substr(0, kMostShown),
                     cell.size() > kMostShown ? "..." : "", complaint);
  };
  const size_t letter = std::min(cell.find_first_not_of("0123456789"), cell.size() - 1);
  const size_t pass = detail::kPassLetters.find(static_cast<char>(std::toupper(cell[letter])));
  const auto stage = parse_index(cell.substr(0, letter));
  const auto microbatch = parse_index(cell.substr(letter + 1));
  if (!stage || !microbatch || pass == std::string_view::npos) {
    refuse("is not an action; write a stage, F, B, I or W, and a microbatch, as in 0F1, with no headings or transfers");
  }
  if (*stage >= kMostStages) refuse(fmt::format("is past the limit on stages, which is {}", kMostStages));
  if (*microbatch >= kMostForwardPasses / (*stage + 1)) {
    refuse(fmt::format("is past the limit on stages times microbatches, which is {}", kMostForwardPasses));
  }
  return {static_cast<int>(*stage), static_cast<Pass>(pass), static_cast<int>(*microbatch)};
}

}  // namespace

Schedule schedule_from_csv(std::string_view text) {
  check<ValueError>(
      text.size() <= kMostCsvBytes, "schedule: the CSV is longer than the limit of {} MiB", kMostCsvBytes >> 20);
  const std::string ascii = to_ascii(text);
  std::string_view rest = ascii;
  Schedule schedule;
  for (int row = 1; !rest.empty(); ++row) {
    std::string_view line = take_until(rest, "\n");
    if (row == 1 && without_padding(line).starts_with("sep=")) continue;  // Excel's way to name the delimiter.
    std::vector<Action> list;
    for (int column = 1; !line.empty(); ++column) {
      const std::string_view cell = without_padding(take_until(line, ",;\t"));
      if (cell.empty()) continue;
      const Action& action = list.emplace_back(parse_cell(cell, row, column));
      schedule.stages = std::max(schedule.stages, action.stage + 1);
      schedule.microbatches = std::max(schedule.microbatches, action.microbatch + 1);
    }
    if (list.empty()) continue;
    check<ValueError>(schedule.ranks.size() < kMostRanks, "schedule: row {} is past the limit on ranks, which is {}",
                      row, kMostRanks);
    schedule.ranks.push_back(std::move(list));
  }
  check<ValueError>(!schedule.ranks.empty(), "schedule: the CSV has no actions");
  verify(schedule);
  return schedule;
}

Schedule load_schedule(const std::filesystem::path& path) {
  io::File file(path, io::File::Mode::read);
  std::string text;
  std::string block(1 << 16, '\0');
  // Stops just past the limit, as a pipe need not end.
  while (text.size() <= kMostCsvBytes) {
    const size_t count = file.read(std::as_writable_bytes(std::span(block)));
    text.append(block, 0, count);
    if (count < block.size()) break;
  }
  try {
    return schedule_from_csv(text);
  } catch (const ValueError& error) {
    fail<ValueError>("{}: {}", path.native(), error.what());
  }
}

std::string to_csv(const Schedule& schedule) {
  std::string text;
  for (const std::vector<Action>& list : schedule.ranks) {
    for (const Action& action : list) {
      if (&action != list.data()) text += ',';
      text += to_string(action);
    }
    text += '\n';
  }
  return text;
}

}  // namespace pullback::pipelining
