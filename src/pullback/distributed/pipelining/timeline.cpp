#include "pullback/distributed/pipelining/timeline.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "pullback/base/error.h"

namespace pullback::pipelining {
namespace {

// The picture's width, and the edges of the plot within it.
constexpr int kPictureWidth = 1100;
constexpr int kPlotLeft = 80;
constexpr int kPlotRight = 1076;
constexpr int kPlotTop = 68;
constexpr int kMostRows = 64;
constexpr std::string_view kIdleColour = "#eceef1";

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

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      default: escaped += static_cast<uint8_t>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped;
}

std::string svg_box(double x, double y, double width, double height, std::string_view colour) {
  return fmt::format("<rect x='{:.1f}' y='{:g}' width='{:.1f}' height='{:g}' fill='{}'/>", x, y, width, height, colour);
}

std::string svg_text(double x, double y, std::string_view text, std::string_view more = "") {
  return fmt::format("<text x='{:.1f}' y='{:g}'{}>{}</text>\n", x, y, more, text);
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

std::string svg_legend(const Timeline& timeline) {
  std::array<bool, kPassStyles.size()> occurs{};
  bool shaded = false;
  for (const std::vector<TimedAction>& row : timeline) {
    for (const TimedAction& timed : row) {
      occurs[static_cast<size_t>(timed.action.pass)] = true;
      shaded |= timed.action.stage != row[0].action.stage;
    }
  }
  std::string svg;
  double x = kPlotLeft;
  const auto add = [&](std::string_view name, std::string_view colour) {
    svg += svg_box(x, kPlotTop - 26, 14, 14, colour) + svg_text(x + 20, kPlotTop - 15, name, " text-anchor='start'");
    x += 44 + 6.5 * static_cast<double>(name.size());
  };
  for (size_t pass = 0; pass < occurs.size(); ++pass) {
    if (occurs[pass]) add(kPassStyles[pass].name, kPassStyles[pass].dark);
  }
  add("idle", kIdleColour);
  const std::string_view note =
      shaded ? "numbers are microbatches; a rank's stages alternate dark and light" : "numbers are microbatches";
  return svg + svg_text(kPlotRight, kPlotTop - 15, note, " text-anchor='end' fill='#666'");
}

std::string svg_row(const std::vector<TimedAction>& row, size_t rank, const TimeSpan& span, int top, int height) {
  constexpr double kDigitWidth = 7.5;
  const double baseline = top + height / 2.0 + 4;
  const std::vector<int> stages = stages_in(row);
  std::string svg = svg_box(kPlotLeft, top, kPlotRight - kPlotLeft, height, kIdleColour) +
                    svg_text(kPlotLeft - 8, baseline, fmt::format("rank {}", rank), " text-anchor='end'");
  double drawn_to = 0;
  for (const auto& [action, start, end] : row) {
    const double right = span.pixel(end);
    if (right < drawn_to + 1) continue;
    const double left = std::min(span.pixel(start), right - 1);
    const double width = right - left > 4 ? right - left - 1 : right - left;  // A seam, where there is room.
    const bool light = (std::ranges::lower_bound(stages, action.stage) - stages.begin()) % 2 == 1;
    svg += svg_box(left, top, width, height, light ? style_of(action.pass).light : style_of(action.pass).dark);
    const std::string label = std::to_string(action.microbatch);
    const bool fits = width >= kDigitWidth * static_cast<double>(label.size());
    svg += fits ? svg_text(left + width / 2, baseline, label, light ? "" : " fill='#fff'") : "\n";
    drawn_to = right;
  }
  return svg;
}

/// Its ticks are at multiples of 1, 2 or 5 times a power of ten.
std::string svg_time_axis(const TimeSpan& span, int y) {
  const double least = span.length / 16;
  const double power = std::pow(10, std::floor(std::log10(least)));
  const double gap = power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
  std::string svg = svg_text((kPlotLeft + kPlotRight) / 2.0, y + 36, "time");
  std::string path = fmt::format("M{} {}H{}", kPlotLeft, y, kPlotRight);
  for (int i = 0; i * gap <= span.length; ++i) {
    const double x = span.pixel(span.start + i * gap);
    path += fmt::format("M{:.1f} {}v4", x, y);
    svg += svg_text(x, y + 18, fmt::format("{:g}", i * gap));
  }
  return svg + fmt::format("<path d='{}' stroke='#888'/>\n", path);
}

}  // namespace

double duration_of(const Timeline& timeline) { return span_of(timeline).length; }

std::string to_svg(const Timeline& timeline, std::string_view title) {
  const TimeSpan span = span_of(timeline);
  const int rows = static_cast<int>(std::min<size_t>(timeline.size(), kMostRows));
  const int pitch = rows <= 16 ? 32 : 18;
  const int bottom = kPlotTop + rows * pitch;
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' font-family='sans-serif' font-size='12' "
      "text-anchor='middle' fill='#222'>\n<title>{}</title>\n<rect width='100%' height='100%' fill='white'/>\n",
      kPictureWidth, bottom + 48, xml_text(title));
  svg += svg_text(kPlotLeft, 26, xml_text(title), " text-anchor='start' font-size='16'") + svg_legend(timeline);
  for (int row = 0; row < rows; ++row) {
    const size_t rank = row * (timeline.size() - 1) / std::max(rows - 1, 1);
    svg += svg_row(timeline[rank], rank, span, kPlotTop + row * pitch, pitch - 3);
  }
  return svg + svg_time_axis(span, bottom + 1) + "</svg>\n";
}

std::string to_perfetto(const Timeline& timeline) {
  constexpr double kMicroseconds = 1e6;
  const double origin = span_of(timeline).start;
  // Rounding the ends, and not the lengths, keeps passes that touch from overlapping.
  const auto stamp = [&](double time) { return std::round((time - origin) * kMicroseconds * 1000) / 1000; };
  std::string json = R"({"traceEvents":[)";
  for (size_t rank = 0; rank < timeline.size(); ++rank) {
    json += rank == 0 ? "\n" : ",\n";
    json += fmt::format(
        R"({{"name":"thread_name","ph":"M","pid":1,"tid":{},"args":{{"name":"rank {}"}}}})", rank + 1, rank);
    for (const auto& [action, start, end] : timeline[rank]) {
      json += ",\n";
      json += fmt::format(
          R"({{"name":"{}","cat":"{}","ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f},)"
          R"("args":{{"stage":{},"microbatch":{}}}}})",
          action, style_of(action.pass).name, rank + 1, stamp(start), stamp(end) - stamp(start), action.stage,
          action.microbatch);
    }
  }
  return json + "\n]}\n";
}

}  // namespace pullback::pipelining
