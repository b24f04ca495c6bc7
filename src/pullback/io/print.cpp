#include "pullback/io/print.h"

#include <cmath>
#include <ostream>

namespace pullback {
namespace {

/// Stands among the positions of an axis for those that are left out.
constexpr int64_t kGap = -1;

/// One notation and one width for all the floating-point numbers that are shown.
class Notation {
 public:
  Notation(std::vector<double> numbers, const PrintOptions& options) : precision_(options.precision) {
    std::erase_if(numbers, [](double number) { return number == 0 || !std::isfinite(number); });
    whole_ = std::ranges::all_of(numbers, [](double number) { return number == std::trunc(number); });
    if (!numbers.empty()) {
      const auto [least, most] = std::ranges::minmax(numbers, {}, [](double number) { return std::abs(number); });
      scientific_ = std::abs(most / least) > 1000 || std::abs(most) > 1e8 || std::abs(least) < 1e-4;
    }
    scientific_ = options.scientific.value_or(scientific_);
    for (const double number : numbers) width_ = std::max(width_, text(number).size());
  }

  std::string text(double number) const {
    if (std::isnan(number)) return "nan";
    if (scientific_) return fmt::format("{:.{}e}", number, precision_);
    if (whole_) return fmt::format("{:.0f}{}", number, std::isinf(number) ? "" : ".");
    return fmt::format("{:.{}f}", number, precision_);
  }
  size_t width() const { return width_; }

 private:
  int precision_;
  bool whole_;
  bool scientific_ = false;
  size_t width_ = 1;
};

class ElementPrinter {
 public:
  ElementPrinter(const Tensor& tensor, const PrintOptions& options) : line_width_(options.line_width) {
    const int64_t edge = options.edge_items;
    std::vector<int64_t> offsets{0};
    for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
      const int64_t size = tensor.size(axis);
      const bool has_gap = tensor.numel() > options.threshold && size - edge > edge;
      std::vector<int64_t>& positions = shown_.emplace_back();
      for (int64_t at = 0; at < size; ++at) {
        const bool skips = has_gap && at == edge;
        positions.push_back(skips ? kGap : at);
        if (skips) at = size - edge - 1;
      }
      for (const int64_t outer : std::exchange(offsets, {})) {
        for (const int64_t at : positions) {
          if (at != kGap) offsets.push_back(outer + at * tensor.stride(axis));
        }
      }
    }
    visit_dtype(tensor.dtype(), [&]<class T>(T) { read(tensor.data<T>(), offsets, options); });
  }

  /// Appends the next block that spans the axes from `axis` on.
  void print(std::string& text, size_t axis, int64_t indent) {
    if (axis == shown_.size()) {
      text += fmt::format("{:>{}}", items_[next_item_++], width_);
      return;
    }
    const size_t inner_axes = shown_.size() - axis - 1;
    const size_t per_line =
        inner_axes > 0
            ? 1
            : std::max<int64_t>((line_width_ - indent) / static_cast<int64_t>(std::max(width_, line_share_) + 2), 1);
    const std::string line_break = std::string(std::max<size_t>(inner_axes, 1), '\n') + std::string(indent + 1, ' ');
    text += '[';
    for (size_t i = 0; i < shown_[axis].size(); ++i) {
      if (i > 0) text += i % per_line == 0 ? "," + line_break : ", ";
      if (shown_[axis][i] == kGap) {
        text += inner_axes > 0 ? "..." : " ...";
      } else {
        print(text, axis + 1, indent + 1);
      }
    }
    text += ']';
  }

 private:
  template <class T>
  void read(const T* data, const std::vector<int64_t>& offsets, const PrintOptions& options) {
    if constexpr (is_complex(dtype_of<T>)) {
      std::vector<double> reals, imags;
      for (const int64_t offset : offsets) {
        reals.push_back(data[offset].real());
        imags.push_back(data[offset].imag());
      }
      // Each part has its own notation, and only the real one is padded.
      const Notation of_real(reals, options), of_imag(imags, options);
      for (size_t i = 0; i < reals.size(); ++i) {
        const std::string imag = of_imag.text(imags[i]);
        items_.push_back(
            fmt::format("{:>{}}{}{}j", of_real.text(reals[i]), of_real.width(), imag[0] == '-' ? "" : "+", imag));
      }
      line_share_ = of_real.width() + of_imag.width() + 1;
    } else if constexpr (is_floating(dtype_of<T>)) {
      std::vector<double> numbers(offsets.size());
      std::ranges::transform(
          offsets, numbers.begin(), [&](int64_t offset) { return static_cast<double>(data[offset]); });
      const Notation notation(numbers, options);
      for (const double number : numbers) items_.push_back(notation.text(number));
      width_ = notation.width();
    } else {
      for (const int64_t offset : offsets) {
        if constexpr (std::is_same_v<T, bool>) {
          items_.emplace_back(reinterpret_cast<const uint8_t*>(data)[offset] != 0 ? "True" : "False");
        } else {
          items_.push_back(std::to_string(data[offset]));
        }
        width_ = std::max(width_, items_.back().size());
      }
    }
  }

  int64_t line_width_;
  std::vector<std::vector<int64_t>> shown_;  ///< The positions along each axis.
  std::vector<std::string> items_;           ///< In row-major order.
  size_t next_item_ = 0;
  size_t width_ = 1;
  size_t line_share_ = 0;  ///< The room that an item counts for in a line, if that is more than `width_`.
};

}  // namespace

std::string format_elements(const Tensor& tensor, const PrintOptions& options, int64_t indent) {
  check<ValueError>(options.precision >= 0 && options.edge_items >= 0 && indent >= 0,
                    "the precision, edge items and indent for printing must not be negative, got {}, {} and {}",
                    options.precision, options.edge_items, indent);
  if (tensor.numel() == 0) return "[]";
  std::string text;
  ElementPrinter(tensor, options).print(text, 0, indent);
  return text;
}

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  constexpr std::string_view kOpening = "tensor(";
  const bool has_memory = tensor.device() == Device::cpu && !tensor.impl()->wrapper;
  return fmt::format("{}{}, {} {})", kOpening, has_memory ? format_elements(tensor, {}, kOpening.size()) : "...",
                     tensor.dtype(), tensor.shape());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace pullback
