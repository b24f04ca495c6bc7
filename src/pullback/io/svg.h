// Writing charts as SVG. All text and attribute values are escaped here, so a user's text can never become markup.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace pullback::io {

/// A picture on a white ground, in which later elements cover earlier ones. Positions are pixels from the top left.
class SvgPicture {
 public:
  struct Attribute {
    Attribute(std::string_view name, std::string_view text);
    /// The number is written to a tenth of a pixel.
    Attribute(std::string_view name, double number);

    std::string_view name;
    std::string markup;  ///< The value, escaped.
  };
  using Attributes = std::initializer_list<Attribute>;

  /// `title` is the name that a viewer shows, and is not drawn. Every element inherits the `defaults`.
  SvgPicture(int width, int height, std::string_view title, Attributes defaults);

  /// Adds an element that has no content, such as a "path" or a "circle".
  void add(std::string_view element, Attributes attributes);
  void add_rectangle(double x, double y, double width, double height, std::string_view colour);
  /// `text` may be any bytes; it is shown as `printable` shows it.
  void add_text(double x, double y, std::string_view text, Attributes attributes = {});

  std::string document() const { return markup_ + "</svg>\n"; }

 private:
  std::string markup_;
};

/// The values from `low` to `high` at which an axis gets its ticks. They are the multiples of the smallest number that
/// is 1, 2 or 5 times a power of ten and is at least `least_gap`, which must be positive.
std::vector<double> axis_ticks(double low, double high, double least_gap);

}  // namespace pullback::io
