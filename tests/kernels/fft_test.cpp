#include "pullback/kernels/fft/fft.h"

#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <thread>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/fft/plan.h"

namespace pullback::kernels {
namespace {

using Bin = std::complex<double>;
using Bins = std::vector<Bin>;

constexpr FourierKind kFourierKinds[] = {
    FourierKind::complex, FourierKind::real_to_half, FourierKind::real_to_whole, FourierKind::half_to_real};

/// Strides that order the axes as `order` does, outermost first, with `gap` between neighbouring elements.
Point strides_in_order(const Point& shape, const Point& order, int64_t gap = 1) {
  Point strides(shape.size());
  for (size_t i = order.size(); i-- > 0; gap *= shape[order[i]]) strides[order[i]] = gap;
  return strides;
}

Point row_major(const Point& shape) {
  Point order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  return strides_in_order(shape, order);
}

int64_t offset_of(const Point& point, const Point& strides) {
  return std::inner_product(point.begin(), point.end(), strides.begin(), int64_t{0});
}

/// The definition of the transform, along one axis of a row-major array.
Bins naive_transform(const Bins& values, const Point& shape, int64_t axis, bool inverse) {
  const int64_t n = shape[axis], stride = row_major(shape)[axis];
  std::vector<long double> cosines(n), sines(n);
  for (int64_t j = 0; j < n; ++j) {
    cosines[j] = std::cos(2 * std::numbers::pi_v<long double> * j / n);
    sines[j] = std::sin(2 * std::numbers::pi_v<long double> * j / n) * (inverse ? 1 : -1);
  }
  Bins result(values.size());
  const long double *cosine = cosines.data(), *sine = sines.data();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t k = i / stride % n;
    const auto* z = reinterpret_cast<const double*>(&values[i - k * stride]);
    long double real = 0, imag = 0;
    for (int64_t j = 0, turn = 0; j < n; ++j, z += 2 * stride, turn = (turn + k) % n) {
      real += z[0] * cosine[turn] - z[1] * sine[turn];
      imag += z[0] * sine[turn] + z[1] * cosine[turn];
    }
    result[i] = {static_cast<double>(real), static_cast<double>(imag)};
  }
  return result;
}

/// A transform with random input, and the result that the definition gives.
struct FourierCase {
  FourierKind kind;
  Point shape;
  Point axes;
  Point input_order = {};  ///< Row-major if it is empty.
  int64_t input_gap = 1;
  bool inverse = false;
  bool folded = false;

  Point half_shape() const {
    Point half = shape;
    half[axes.back()] = half[axes.back()] / 2 + 1;
    return half;
  }
  bool has_real_input() const { return kind == FourierKind::real_to_half || kind == FourierKind::real_to_whole; }
  Point input_shape() const { return kind == FourierKind::half_to_real ? half_shape() : shape; }
  Point output_shape() const { return kind == FourierKind::real_to_half ? half_shape() : shape; }

  /// The number of bins of the whole spectrum that a bin of the half spectrum stands for.
  double multiplicity(const Point& point) const { return 2 * point[axes.back()] % shape[axes.back()] == 0 ? 1 : 2; }

  /// The elements of the input in a row-major array of the signal's shape, and zeros elsewhere.
  Bins random_input() const {
    const Point strides = row_major(shape);
    Bins values(strides[0] * shape[0]);
    const std::vector<float> numbers = uniform_values<float>(2 * std::ssize(values), -1, 1);
    for_each_point(input_shape(), [&](const Point& point) {
      const int64_t i = offset_of(point, strides);
      values[i] = {numbers[2 * i], has_real_input() ? 0 : numbers[2 * i + 1]};
    });
    return values;
  }

  /// The numbers of the contiguous result.
  std::vector<double> expected(Bins values) const {
    const Point strides = row_major(shape);
    if (kind == FourierKind::half_to_real && !folded) {
      for_each_point(
          half_shape(), [&](const Point& point) { values[offset_of(point, strides)] *= multiplicity(point); });
    }
    for (const int64_t axis : axes) values = naive_transform(values, shape, axis, inverse);
    std::vector<double> numbers;
    for_each_point(output_shape(), [&](const Point& point) {
      const double factor = kind == FourierKind::real_to_half && folded ? multiplicity(point) : 1;
      const Bin value = values[offset_of(point, strides)] * factor * kScale;
      numbers.push_back(value.real());
      if (kind != FourierKind::half_to_real) numbers.push_back(value.imag());
    });
    return numbers;
  }

  template <class T>
  void check_as(const Bins& values, const std::vector<double>& wanted) const {
    const Point strides = row_major(shape), out_strides = row_major(output_shape());
    const Point in_strides =
        input_order.empty() ? row_major(input_shape()) : strides_in_order(input_shape(), input_order, input_gap);
    std::vector<T> in;
    const int64_t width = has_real_input() ? 1 : 2;
    for_each_point(input_shape(), [&](const Point& point) {
      const int64_t place = offset_of(point, in_strides) * width;
      if (std::ssize(in) < place + width) in.resize(place + width, NAN);
      in[place] = static_cast<T>(values[offset_of(point, strides)].real());
      if (width == 2) in[place + 1] = static_cast<T>(values[offset_of(point, strides)].imag());
    });
    in.shrink_to_fit();
    for_each_configuration([&] {
      if (num_threads() == 2) return;
      std::vector<T> out(wanted.size(), NAN);
      fourier_transform<T>(
          {kind, shape, axes, in.data(), in_strides.data(), out.data(), out_strides.data(), inverse, folded, kScale});
      double error = 0, size = 0;
      for (size_t i = 0; i < out.size(); ++i) {
        error += (out[i] - wanted[i]) * (out[i] - wanted[i]);
        size += wanted[i] * wanted[i];
      }
      ASSERT_LE(std::sqrt(error / size), 5 * std::numeric_limits<T>::epsilon())
          << "kind " << static_cast<int>(kind) << " of shape " << testing::PrintToString(shape) << " over "
          << testing::PrintToString(axes) << " in " << sizeof(T) << " bytes";
    });
  }

  void check() const {
    const Bins values = random_input();
    const std::vector<double> wanted = expected(values);
    check_as<float>(values, wanted);
    check_as<double>(values, wanted);
  }

  static constexpr double kScale = 0.75;
};

TEST(Fourier, FollowsTheDefinitionAtEveryShortLength) {
  for (int64_t n = 1; n <= 80; ++n) {
    for (const FourierKind kind : kFourierKinds) {
      const bool folded = n % 3 == 0 && kind != FourierKind::real_to_whole;
      FourierCase{.kind = kind, .shape = {n < 20 ? 19 : 9, n}, .axes = {1}, .inverse = n % 4 < 2, .folded = folded}
          .check();
    }
  }
}

TEST(Fourier, FollowsTheDefinitionOnLoneLines) {
  for (const int64_t n : {16, 63, 64, 71, 121, 128, 134, 142, 243, 257, 400, 512, 514, 625, 686, 1001, 1009, 2048}) {
    for (const FourierKind kind : kFourierKinds) {
      const bool folded = kind != FourierKind::real_to_whole;
      FourierCase{.kind = kind, .shape = {n}, .axes = {0}}.check();
      if (n < 1000) FourierCase{kind, {n, 2}, {0}, {1, 0}, 3, true, folded}.check();
    }
  }
}

TEST(Fourier, TakesAnyAxesAndStrides) {
  for (const FourierKind kind : kFourierKinds) {
    for (const Point& axes : {Point{0}, {1}, {2}, {0, 1}, {2, 0}, {1, 2}, {2, 0, 1}}) {
      FourierCase{kind, {6, 5, 18}, axes}.check();
      FourierCase{kind, {17, 4, 3}, axes, {2, 1, 0}, 1, true}.check();
      FourierCase{kind, {3, 10, 7}, axes, {1, 0, 2}, 2}.check();
    }
    FourierCase{kind, {73, 20}, {0}}.check();
    FourierCase{kind, {640, 9}, {0}}.check();
    FourierCase{kind, {70, 32, 32}, {1, 2}}.check();
  }
}

std::vector<double> transform_line(FourierKind kind, const std::vector<double>& in, int64_t n, bool inverse) {
  const int64_t axis = 0, stride = 1;
  std::vector<double> out(kind == FourierKind::half_to_real ? n : 2 * (n / 2 + 1));
  fourier_transform<double>({kind, {&n, 1}, {&axis, 1}, in.data(), &stride, out.data(), &stride, inverse});
  return out;
}

TEST(Fourier, LongLinesHaveTheSpectrumOfTheirImpulseAndComeBack) {
  for (const int64_t n : {1 << 17, 65537, 2 * 40009, 100000}) {
    std::vector<double> impulse(n), on_one_thread;
    impulse[12345] = 1;
    const std::vector<double> noise = uniform_values<double>(n, -1, 1);
    for_each_configuration([&] {
      const std::vector<double> spectrum = transform_line(FourierKind::real_to_half, noise, n, false);
      if (num_threads() > 1) {
        ASSERT_TRUE(spectrum == on_one_thread);
        return;
      }
      on_one_thread = spectrum;
      const std::vector<double> back = transform_line(FourierKind::half_to_real, spectrum, n, true);
      for (int64_t j = 0; j < n; j += 7) ASSERT_NEAR(back[j] / n, noise[j], 1e-14);
      const std::vector<double> wave = transform_line(FourierKind::real_to_half, impulse, n, false);
      for (int64_t k = 0; k <= n / 2; k += 7) {
        const Bin wanted = std::polar(1.0, -2 * std::numbers::pi * (k * 12345 % n) / n);
        ASSERT_LT(std::abs(Bin(wave[2 * k], wave[2 * k + 1]) - wanted), 1e-14) << n << " at " << k;
      }
    });
  }
}

TEST(Fourier, KeepsANanWithinItsLine) {
  for (const int64_t n : {12, 15, 79}) {
    const Point shape = {5, n}, axes = {1}, in_strides = {n, 1}, out_strides = {n / 2 + 1, 1};
    std::vector<float> in(5 * n, 1), out(10 * out_strides[0]);
    in[2 * n + 3] = NAN;
    fourier_transform<float>(
        {FourierKind::real_to_half, shape, axes, in.data(), in_strides.data(), out.data(), out_strides.data()});
    for (int64_t line = 0; line < 5; ++line) EXPECT_EQ(std::isnan(out[2 * line * out_strides[0]]), line == 2);
  }
}

TEST(FourierPlans, AreReusedUntilManyOthersHaveBeenMade) {
  const std::weak_ptr first = fourier_plan<float>(FourierKind::complex, 5000, 0);
  EXPECT_EQ(fourier_plan<float>(FourierKind::complex, 5000, 0), first.lock());
  for (int64_t n = 1; n <= 64; ++n) fourier_plan<float>(FourierKind::complex, n, 0);
  EXPECT_TRUE(first.expired());
}

TEST(FourierPlans, ServeManyThreadsAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([] {
      for (int64_t n = 1; n < 200; ++n) {
        EXPECT_NEAR(transform_line(FourierKind::real_to_half, std::vector<double>(n, 1), n, false)[0], n, 1e-11);
      }
    });
  }
}

}  // namespace
}  // namespace pullback::kernels
