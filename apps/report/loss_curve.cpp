#include "apps/report/loss_curve.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "apps/report/console.h"
#include "pullback/pullback.h"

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
  bool marks_points;
  std::vector<CurvePoint> points;
};

/// Maps values onto pixels, with ticks at round numbers.
struct Axis {
  double low;
  double high;
  int low_pixel;
  int high_pixel;

  double pixel(double value) const { return low_pixel + (value - low) / (high - low) * (high_pixel - low_pixel); }

  /// At most nine values, which are at least `least_gap` apart.
  std::vector<double> ticks(double least_gap) const {
    return io::axis_ticks(low, high, std::max((high - low) / 8, least_gap));
  }
};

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

void draw_axes(io::SvgPicture& picture, const Axis& steps, const Axis& losses) {
  const auto draw_grid_line = [&](const std::string& path) {
    picture.add("path", {{"d", path}, {"stroke", "#e5e5e5"}});
  };
  for (const double step : steps.ticks(1)) {
    draw_grid_line(fmt::format("M{:.1f} {}V{}", steps.pixel(step), kPlotTop, kPlotBottom));
    picture.add_text(steps.pixel(step), kPlotBottom + 18, with_commas(std::llround(step)), {{"text-anchor", "middle"}});
  }
  for (const double loss : losses.ticks(0)) {
    draw_grid_line(fmt::format("M{} {:.1f}H{}", kPlotLeft, losses.pixel(loss), kPlotRight));
    picture.add_text(kPlotLeft - 8, losses.pixel(loss) + 4, fmt::format("{:g}", loss), {{"text-anchor", "end"}});
  }
  picture.add_text((kPlotLeft + kPlotRight) / 2.0, kPlotBottom + 42, "step", {{"text-anchor", "middle"}});
  picture.add_text(-(kPlotTop + kPlotBottom) / 2.0, 20, "loss (nats per token)",
                   {{"text-anchor", "middle"}, {"transform", "rotate(-90)"}});
}

void draw_curve(io::SvgPicture& picture, const Curve& curve, const Axis& steps, const Axis& losses, double legend_x) {
  std::string corners;
  for (const CurvePoint& point : curve.points) {
    const double x = steps.pixel(point.step);
    const double y = losses.pixel(point.loss);
    corners += fmt::format("{:.1f},{:.1f} ", x, y);
    if (curve.marks_points) picture.add("circle", {{"cx", x}, {"cy", y}, {"r", 3}, {"fill", curve.colour}});
  }
  picture.add("polyline", {{"points", corners}, {"fill", "none"}, {"stroke", curve.colour}, {"stroke-width", 1.5}});
  const std::string legend = fmt::format("{} {:.4g}", curve.name, curve.points.back().loss);
  picture.add_text(legend_x, kPlotTop - 10, legend, {{"fill", curve.colour}});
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

  io::SvgPicture picture(kPictureWidth, kPictureHeight, title, {{"font-size", 13}});
  picture.add_text(kPlotLeft, 26, title, {{"font-size", 16}});
  draw_axes(picture, step_axis, losses);
  double legend_x = kPlotLeft;
  for (const Curve& curve : curves) {
    if (curve.points.empty()) continue;
    draw_curve(picture, curve, step_axis, losses, legend_x);
    legend_x += 140;
  }
  return picture.document();
}

}  // namespace pullback::apps
