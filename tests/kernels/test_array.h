// Strided arrays of any dtype that tests read and write one element at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

using Point = std::vector<int64_t>;

/// Visits the points in row-major order.
template <class Body>
void for_each_point(const Point& shape, const Body& body) {
  if (std::ranges::count(shape, 0) > 0) return;
  for (Point point(shape.size(), 0);;) {
    body(point);
    size_t axis = shape.size();
    while (axis > 0 && ++point[axis - 1] == shape[axis - 1]) point[--axis] = 0;
    if (axis == 0) return;
  }
}

/// Starts out full of small integers, which every dtype holds and sums exactly. It has no room past its last element,
/// so a sanitizer sees any overrun.
class TestArray {
 public:
  TestArray(DType dtype, const Point& shape, Point strides, unsigned seed = 1)
      : dtype_(dtype), strides_(std::move(strides)) {
    int64_t count = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) count += std::max<int64_t>(shape[axis] - 1, 0) * strides_[axis];
    bytes_.resize(count * item_size(dtype));
    std::minstd_rand engine(seed);
    for (int64_t i = 0; i < count; ++i) set(i, static_cast<double>(engine() % 10));
  }

  int64_t offset(const Point& point) const {
    return std::inner_product(point.begin(), point.end(), strides_.begin(), int64_t{0});
  }

  double get(int64_t offset) const {
    return visit_dtype(dtype_, [&]<class T>(T value) {
      std::memcpy(&value, &bytes_[offset * sizeof(T)], sizeof(T));
      if constexpr (is_complex(dtype_of<T>)) {
        return static_cast<double>(value.real());
      } else {
        return static_cast<double>(value);
      }
    });
  }

  void set(int64_t offset, double value) {
    visit_dtype(dtype_, [&]<class T>(T) {
      const auto converted = static_cast<T>(value);
      std::memcpy(&bytes_[offset * sizeof(T)], &converted, sizeof(T));
    });
  }

  double operator[](const Point& point) const { return get(offset(point)); }
  Strided strided() { return {bytes_.data(), dtype_, strides_.data()}; }

  /// Compares the gaps between elements too.
  bool operator==(const TestArray&) const = default;

 private:
  DType dtype_;
  Point strides_;
  std::vector<std::byte> bytes_;
};

/// Strides that put the axes in memory in `order`, outermost first, with `gap` unused elements after each row. An axis
/// that is left out gets stride 0.
inline Point strides_in_order(const Point& shape, const Point& order, int64_t gap = 0) {
  Point strides(shape.size(), 0);
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0; gap = 0) {
    strides[order[i]] = stride;
    stride = stride * std::max<int64_t>(shape[order[i]], 1) + gap;
  }
  return strides;
}

template <class T>
std::vector<T> uniform_values(int64_t count, double low, double high, unsigned seed = 1) {
  std::minstd_rand engine(seed);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(low + (high - low) * (static_cast<double>(engine()) / 0x1p31));
  return values;
}

/// The largest difference between two arrays, or NaN if any is.
template <class A, class B>
double largest_difference(const std::vector<A>& a, const std::vector<B>& b) {
  double largest = 0;
  for (size_t i = 0; i < a.size() && !std::isnan(largest); ++i) {
    if (a[i] != b[i]) largest = std::max(std::abs(static_cast<double>(a[i] - b[i])), largest);
  }
  return largest;
}

}  // namespace pullback::kernels
