#include "pullback/distributed/pipelining/schedule/csv.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "pullback/base/error.h"
#include "pullback/distributed/pipelining/schedule/verify.h"
#include "pullback/io/file.h"
#include "pullback/io/text.h"

namespace pullback::pipelining {
namespace {

/// Removes the text up to and with the first delimiter, and returns it without that.
std::string_view take_until(std::string_view& text, std::string_view delimiters) {
  const std::string_view taken = text.substr(0, text.find_first_of(delimiters));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// Removes blanks and quotes from both ends of a cell. No action holds a delimiter, so quotes have nothing to protect.
std::string_view without_padding(std::string_view cell) {
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (const std::string_view padding : {" ", "\"", "'", "\u00A0", "\uFEFF"}) {
      if (cell.starts_with(padding)) cell.remove_prefix(padding.size());
      if (cell.ends_with(padding)) cell.remove_suffix(padding.size());
    }
  }
  return cell;
}

std::string decode_csv(std::string_view bytes) {
  try {
    return io::decode_text(bytes, "the CSV");
  } catch (const ValueError& error) {
    fail<ValueError>("schedule: {}; save it as UTF-8", error.what());
  }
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
    fail<ValueError>("schedule: row {}, column {}: '{}{}' {}", row, column, io::printable(cell.substr(0, kMostShown)),
                     cell.size() > kMostShown ? "..." : "", complaint);
  };
  const size_t letter = std::min(cell.find_first_not_of("0123456789"), cell.size() - 1);
  const size_t pass = detail::kPassLetters.find(static_cast<char>(std::toupper(static_cast<uint8_t>(cell[letter]))));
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
  const std::string decoded = decode_csv(text);
  std::string_view rest = decoded;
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
  const std::string text = io::read_file(path, kMostCsvBytes);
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
