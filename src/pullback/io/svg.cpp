#include "pullback/io/svg.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdint>

#include "pullback/io/text.h"

namespace pullback::io {
namespace {

std::string escaped(std::string_view bytes) {
  std::string markup;
  for (const char byte : printable(bytes)) {
    switch (byte) {
      case '&': markup += "&amp;"; break;
      case '<': markup += "&lt;"; break;
      case '>': markup += "&gt;"; break;
      case '\'': markup += "&apos;"; break;
      default: markup += byte;
    }
  }
  return markup;
}

std::string formatted(SvgPicture::Attributes attributes) {
  std::string markup;
  for (const auto& [name, value] : attributes) markup += fmt::format(" {}='{}'", name, value);
  return markup;
}

}  // namespace

SvgPicture::Attribute::Attribute(std::string_view name, std::string_view text) : name(name), markup(escaped(text)) {}

SvgPicture::Attribute::Attribute(std::string_view name, double number)
    : name(name), markup(fmt::format("{}", std::round(10 * number) / 10)) {}

SvgPicture::SvgPicture(int width, int height, std::string_view title, Attributes defaults)
    : markup_(fmt::format("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' "
                          "font-family='sans-serif'{}>\n<title>{}</title>\n",
                          width, height, formatted(defaults), escaped(title))) {
  add_rectangle(0, 0, width, height, "white");
}

void SvgPicture::add(std::string_view element, Attributes attributes) {
  markup_ += fmt::format("<{}{}/>\n", element, formatted(attributes));
}

void SvgPicture::add_rectangle(double x, double y, double width, double height, std::string_view colour) {
  add("rect", {{"x", x}, {"y", y}, {"width", width}, {"height", height}, {"fill", colour}});
}

void SvgPicture::add_text(double x, double y, std::string_view text, Attributes attributes) {
  markup_ +=
      fmt::format("<text{}{}>{}</text>\n", formatted({{"x", x}, {"y", y}}), formatted(attributes), escaped(text));
}

std::vector<double> axis_ticks(double low, double high, double least_gap) {
  const double power = std::pow(10, std::floor(std::log10(least_gap)));
  const double gap = power * (least_gap <= power ? 1 : least_gap <= 2 * power ? 2 : least_gap <= 5 * power ? 5 : 10);
  std::vector<double> ticks;
  for (auto i = static_cast<int64_t>(std::ceil(low / gap)); i * gap <= high; ++i) ticks.push_back(i * gap);
  return ticks;
}

}  // namespace pullback::io
