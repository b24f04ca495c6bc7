#include "apps/report/loss_curve.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "apps/report/console.h"
#include "apps/text/utf8.h"

namespace pullback::apps {
namespace {

// The picture's size, and the edges of the plot within it.
constexpr int kPictureWidth = 800;
constexpr int kPictureHeight = 450;
constexpr int kPlotLeft = 70;
constexpr int kPlotRight = 770;
constexpr int kPlotTop = 60;
constexpr int kPlotBottom = 395;

struct CurvePoint {
  double step;
  double loss;
};

struct Curve {
  std::string_view name;
  std::string_view colour;
  bool dotted;
  std::vector<CurvePoint> points;
};

/// Maps values onto pixels, with ticks at round numbers.
struct Axis {
  double low;
  double high;
  int low_pixel;
  int high_pixel;

  double pixel(double value) const { return low_pixel + (value - low) / (high - low) * (high_pixel - low_pixel); }

  /// At most nine multiples of 1, 2 or 5 times a power of ten, and at least `finest` apart.
  std::vector<double> ticks(double finest) const {
    const double least = std::max((high - low) / 8, finest);
    const double power = std::pow(10, std::floor(std::log10(least)));
    const double gap = power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
    std::vector<double> values;
    for (auto i = static_cast<int64_t>(std::ceil(low / gap)); i * gap <= high; ++i) values.push_back(i * gap);
    return values;
  }
};

std::string escape_xml(std::string_view bytes) {
  std::string escaped;
  for (const char c : printable(bytes)) {
    escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string_view(&c, 1);
    // XML also forbids U+FFFE and U+FFFF.
    if (escaped.ends_with("\xEF\xBF\xBE") || escaped.ends_with("\xEF\xBF\xBF")) {
      escaped.replace(escaped.size() - 3, 3, kReplacementCharacter);
    }
  }
  return escaped;
}

/// Averages runs of neighbours, so that no more points are left than the plot can show.
std::vector<CurvePoint> thinned(const std::vector<CurvePoint>& points) {
  constexpr size_t kMostPoints = (kPlotRight - kPlotLeft) / 2;
  const size_t run = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<CurvePoint> means;
  for (size_t first = 0; first < points.size(); first += run) {
    const size_t count = std::min(run, points.size() - first);
    CurvePoint& mean = means.emplace_back();
    for (const CurvePoint& point : std::span(points).subspan(first, count)) {
      mean.step += point.step / count;
      mean.loss += point.loss / count;
    }
  }
  return means;
}

Axis loss_axis(std::span<const Curve> curves) {
  double low = INFINITY;
  double high = 0;
  for (const Curve& curve : curves) {
    for (const CurvePoint& point : curve.points) {
      low = std::min(low, point.loss);
      high = std::max(high, point.loss);
    }
  }
  low = std::min(low, high);
  const double margin = 0.05 * std::max(high - low, 0.01 * (high + 1));
  return {low - margin, high + margin, kPlotBottom, kPlotTop};
}

std::string draw_label(double x, double y, std::string_view anchor, std::string_view text, std::string_view more = "") {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'{}>{}</text>\n", x, y, anchor, more, text);
}

std::string draw_axes(const Axis& steps, const Axis& losses) {
  std::string svg;
  for (const double step : steps.ticks(1)) {
    svg += fmt::format("<path d='M{:.1f} {}V{}' stroke='#e5e5e5'/>\n", steps.pixel(step), kPlotTop, kPlotBottom);
    svg += draw_label(steps.pixel(step), kPlotBottom + 18, "middle", with_commas(std::llround(step)));
  }
  for (const double loss : losses.ticks(0)) {
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#e5e5e5'/>\n", kPlotLeft, losses.pixel(loss), kPlotRight);
    svg += draw_label(kPlotLeft - 8, losses.pixel(loss) + 4, "end", fmt::format("{:g}", loss));
  }
  return svg + draw_label((kPlotLeft + kPlotRight) / 2.0, kPlotBottom + 42, "middle", "step") +
         draw_label(-(kPlotTop + kPlotBottom) / 2.0, 20, "middle", "loss (nats per token)", " transform='rotate(-90)'");
}

std::string draw_curve(const Curve& curve, const Axis& steps, const Axis& losses, double legend_x) {
  std::string corners;
  std::string dots;
  for (const CurvePoint& point : curve.points) {
    const double x = steps.pixel(point.step);
    const double y = losses.pixel(point.loss);
    corners += fmt::format("{:.1f},{:.1f} ", x, y);
    if (curve.dotted) dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3'/>\n", x, y);
  }
  const std::string legend = fmt::format("{} {:.4g}", curve.name, curve.points.back().loss);
  return fmt::format(
      "<g fill='{0}'>\n<polyline points='{1}' fill='none' stroke='{0}' stroke-width='1.5'/>\n{2}{3}</g>\n",
      curve.colour, corners, dots, draw_label(legend_x, kPlotTop - 10, "start", legend));
}

}  // namespace

std::string draw_loss_curve(std::span<const StepRecord> records, int64_t steps, std::string_view title) {
  std::vector<CurvePoint> training;
  std::vector<CurvePoint> validation;
  for (const StepRecord& record : records) {
    const auto step = static_cast<double>(record.step);
    if (record.update) training.push_back({step, record.update->loss});
    if (record.validation_loss) validation.push_back({step, *record.validation_loss});
  }
  const Curve curves[] = {
      {"training", "#0072b2", false, thinned(training)}, {"validation", "#d55e00", true, thinned(validation)}};
  const Axis step_axis{0, std::max(1.0, static_cast<double>(steps)), kPlotLeft, kPlotRight};
  const Axis losses = loss_axis(curves);

  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' font-family='sans-serif' font-size='13'>\n"
      "<title>{}</title>\n<rect width='100%' height='100%' fill='white'/>\n",
      kPictureWidth, kPictureHeight, escape_xml(title));
  svg += draw_label(kPlotLeft, 26, "start", escape_xml(title), " font-size='16'") + draw_axes(step_axis, losses);
  double legend_x = kPlotLeft;
  for (const Curve& curve : curves) {
    if (curve.points.empty()) continue;
    svg += draw_curve(curve, step_axis, losses, legend_x);
    legend_x += 140;
  }
  return svg + "</svg>\n";
}

}  // namespace pullback::apps
