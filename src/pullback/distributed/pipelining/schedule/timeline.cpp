#include "pullback/distributed/pipelining/schedule/timeline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "pullback/base/error.h"
#include "pullback/io/svg.h"

namespace pullback::pipelining {
namespace {

// The picture's width, and the edges of the plot within it.
constexpr int kPictureWidth = 1100;
constexpr int kPlotLeft = 80;
constexpr int kPlotRight = 1076;
constexpr int kPlotTop = 68;
constexpr int kMostRows = 64;
constexpr std::string_view kIdleColour = "#eceef1";
constexpr std::string_view kTextColour = "#222";

struct PassStyle {
  std::string_view name;
  std::string_view dark;
  std::string_view light;  ///< For every second stage of a rank.
};

/// In the order of `Pass`, in colours that the colour-blind can tell apart.
constexpr std::array kPassStyles = {
    PassStyle{"forward", "#0072b2", "#9ccdec"}, PassStyle{"backward", "#a34a7f", "#e8bcd5"},
    PassStyle{"input half", "#c85200", "#f7c39a"}, PassStyle{"weight half", "#008561", "#9bdcc5"}};

const PassStyle& style_of(Pass pass) { return kPassStyles[static_cast<size_t>(pass)]; }

struct TimeSpan {
  double start;
  double length;  ///< Never 0.

  double pixel(double time) const { return kPlotLeft + (time - start) / length * (kPlotRight - kPlotLeft); }
};

TimeSpan span_of(const Timeline& timeline) {
  double first = INFINITY, last = -INFINITY;
  for (const std::vector<TimedAction>& row : timeline) {
    for (const auto& [action, start, end] : row) {
      check<ValueError>(
          std::isfinite(end - start) && end >= start, "timeline: {} cannot run from {} to {}", action, start, end);
      first = std::min(first, start);
      last = std::max(last, end);
    }
  }
  return {first <= last ? first : 0, std::isnormal(last - first) ? last - first : 1};
}

/// The rank's stages, in ascending order.
std::vector<int> stages_in(const std::vector<TimedAction>& row) {
  std::vector<int> stages;
  for (const TimedAction& timed : row) {
    const auto place = std::ranges::lower_bound(stages, timed.action.stage);
    if (place == stages.end() || *place != timed.action.stage) stages.insert(place, timed.action.stage);
  }
  return stages;
}

void draw_legend(io::SvgPicture& picture, const Timeline& timeline) {
  std::array<bool, kPassStyles.size()> occurs{};
  bool shaded = false;
  for (const std::vector<TimedAction>& row : timeline) {
    for (const TimedAction& timed : row) {
      occurs[static_cast<size_t>(timed.action.pass)] = true;
      shaded |= timed.action.stage != row[0].action.stage;
    }
  }
  double x = kPlotLeft;
  const auto add = [&](std::string_view name, std::string_view colour) {
    picture.add_rectangle(x, kPlotTop - 26, 14, 14, colour);
    picture.add_text(x + 20, kPlotTop - 15, name, {{"text-anchor", "start"}});
    x += 44 + 6.5 * static_cast<double>(name.size());
  };
  for (size_t pass = 0; pass < occurs.size(); ++pass) {
    if (occurs[pass]) add(kPassStyles[pass].name, kPassStyles[pass].dark);
  }
  add("idle", kIdleColour);
  const std::string_view note =
      shaded ? "numbers are microbatches; a rank's stages alternate dark and light" : "numbers are microbatches";
  picture.add_text(kPlotRight, kPlotTop - 15, note, {{"text-anchor", "end"}, {"fill", "#666"}});
}

void draw_row(io::SvgPicture& picture, const std::vector<TimedAction>& row, size_t rank, const TimeSpan& span, int top,
              int height) {
  constexpr double kDigitWidth = 7.5;
  const double baseline = top + height / 2.0 + 4;
  const std::vector<int> stages = stages_in(row);
  picture.add_rectangle(kPlotLeft, top, kPlotRight - kPlotLeft, height, kIdleColour);
  picture.add_text(kPlotLeft - 8, baseline, fmt::format("rank {}", rank), {{"text-anchor", "end"}});
  double drawn_to = 0;
  for (const auto& [action, start, end] : row) {
    const double right = span.pixel(end);
    if (right < drawn_to + 1) continue;
    const double left = std::min(span.pixel(start), right - 1);
    const double width = right - left > 4 ? right - left - 1 : right - left;  // A seam, where there is room.
    const bool light = (std::ranges::lower_bound(stages, action.stage) - stages.begin()) % 2 == 1;
    picture.add_rectangle(left, top, width, height, light ? style_of(action.pass).light : style_of(action.pass).dark);
    const std::string label = std::to_string(action.microbatch);
    const bool fits = width >= kDigitWidth * static_cast<double>(label.size());
    if (fits) picture.add_text(left + width / 2, baseline, label, {{"fill", light ? kTextColour : "#fff"}});
    drawn_to = right;
  }
}

void draw_time_axis(io::SvgPicture& picture, const TimeSpan& span, int y) {
  picture.add_text((kPlotLeft + kPlotRight) / 2.0, y + 36, "time");
  std::string path = fmt::format("M{} {}H{}", kPlotLeft, y, kPlotRight);
  for (const double time : io::axis_ticks(0, span.length, span.length / 16)) {
    const double x = span.pixel(span.start + time);
    path += fmt::format("M{:.1f} {}v4", x, y);
    picture.add_text(x, y + 18, fmt::format("{:g}", time));
  }
  picture.add("path", {{"d", path}, {"stroke", "#888"}});
}

}  // namespace

double duration_of(const Timeline& timeline) { return span_of(timeline).length; }

std::string to_svg(const Timeline& timeline, std::string_view title) {
  const TimeSpan span = span_of(timeline);
  const int rows = static_cast<int>(std::min<size_t>(timeline.size(), kMostRows));
  const int pitch = rows <= 16 ? 32 : 18;
  const int bottom = kPlotTop + rows * pitch;
  io::SvgPicture picture(
      kPictureWidth, bottom + 48, title, {{"font-size", 12}, {"text-anchor", "middle"}, {"fill", kTextColour}});
  picture.add_text(kPlotLeft, 26, title, {{"text-anchor", "start"}, {"font-size", 16}});
  draw_legend(picture, timeline);
  for (int row = 0; row < rows; ++row) {
    const size_t rank = row * (timeline.size() - 1) / std::max(rows - 1, 1);
    draw_row(picture, timeline[rank], rank, span, kPlotTop + row * pitch, pitch - 3);
  }
  draw_time_axis(picture, span, bottom + 1);
  return picture.document();
}

std::string to_perfetto(const Timeline& timeline) {
  using Json = nlohmann::json;
  const double origin = span_of(timeline).start;
  // The format counts microseconds. Rounding the ends, and not the lengths, keeps passes that touch from overlapping.
  const auto nanoseconds = [&](double time) { return std::round((time - origin) * 1e9); };
  Json events = Json::array();
  for (size_t rank = 0; rank < timeline.size(); ++rank) {
    events.push_back(
        {{"name", "thread_name"},
         {"ph", "M"},
         {"pid", 1},
         {"tid", rank + 1},
         {"args", {{"name", fmt::format("rank {}", rank)}}}});
    for (const auto& [action, start, end] : timeline[rank]) {
      events.push_back(
          {{"name", to_string(action)},
           {"cat", style_of(action.pass).name},
           {"ph", "X"},
           {"pid", 1},
           {"tid", rank + 1},
           {"ts", nanoseconds(start) / 1000},
           {"dur", (nanoseconds(end) - nanoseconds(start)) / 1000},
           {"args", {{"stage", action.stage}, {"microbatch", action.microbatch}}}});
    }
  }
  return Json{{"traceEvents", std::move(events)}}.dump() + '\n';
}

}  // namespace pullback::pipelining
