#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/base/error.h"
#include "pullback/kernels/pointwise/pointwise.h"

namespace pullback::kernels {
namespace {

constexpr int kDenseSweep = 5000;

template <class F, class T>
std::vector<T> evaluate_all(const std::vector<T>& values) {
  std::vector<T> results(values.size());
  const void* input = values.data();
  pointwise_contiguous(pointwise_kernel<F>(), dtype_of<T>, std::ssize(values), results.data(), &input);
  return results;
}

template <class F, class T, class... Rest>
T evaluate(T first, Rest... rest) {
  const std::array<T, F::kArity> values = {first, static_cast<T>(rest)...};
  std::array<const void*, F::kArity> inputs;
  for (int i = 0; i < F::kArity; ++i) inputs[i] = &values[i];
  T result;
  pointwise_contiguous(pointwise_kernel<F>(), dtype_of<T>, 1, &result, inputs.data());
  return result;
}

/// The special values, points in every binade, the edges of exp, and a dense sweep of where functions bend.
template <class T>
std::vector<T> whole_domain() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {
      0, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (int exponent = Limits::min_exponent - Limits::digits; exponent < Limits::max_exponent; ++exponent) {
    values.push_back(std::ldexp(T{1.37F}, exponent));
  }
  for (const double end : {1.0, 12.0, 110.0, 760.0, 2e5}) {
    for (const T value : uniform_values<T>(500, 0, end)) values.push_back(value);
  }
  for (int i = 1; i < 100; ++i) values.push_back(static_cast<T>(i * std::numbers::pi / 2));
  for (int i = 1; i < 10; ++i) values.push_back(static_cast<T>(i) / 2);
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

/// Infinite unless NaN, infinities and the sign of zero are right.
template <class T>
long double error_in_ulp(T actual, long double exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(actual)) return std::isnan(rounded) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(rounded) != std::signbit(actual)) return INFINITY;
  if (actual == rounded) return 0;
  if (std::isinf(rounded)) return INFINITY;
  return std::abs(actual - exact) / (std::nextafter(std::abs(rounded), T{INFINITY}) - std::abs(rounded));
}

template <class F, class T>
void expect_accurate_as(long double (*exact)(long double), double ulp) {
  const std::vector<T> values = whole_domain<T>();
  const std::vector<T> results = evaluate_all<F>(values);
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_LE(error_in_ulp(results[i], exact(values[i])), ulp) << __PRETTY_FUNCTION__ << " at " << values[i];
  }
}

template <class F>
void expect_accurate(long double (*exact)(long double), double ulp) {
  expect_accurate_as<F, float>(exact, ulp);
  expect_accurate_as<F, double>(exact, ulp);
}

TEST(Formulas, AreAccurateOverTheirWholeDomain) {
  for_each_configuration([] {
    if (num_threads() > 1) return;
    expect_accurate<scalar::Exp>(std::exp, 1.5);
    expect_accurate<scalar::Expm1>(std::expm1, 4);
    expect_accurate<scalar::Log>(std::log, 1.5);
    expect_accurate<scalar::Log1p>(std::log1p, 2);
    expect_accurate<scalar::Sin>(std::sin, 2.5);
    expect_accurate<scalar::Cos>(std::cos, 2.5);
    expect_accurate<scalar::Tan>(std::tan, 2);
    expect_accurate<scalar::Asin>(std::asin, 2.5);
    expect_accurate<scalar::Acos>(std::acos, 2);
    expect_accurate<scalar::Atan>(std::atan, 2);
    expect_accurate<scalar::Log2>(std::log2, 1);
    expect_accurate<scalar::Log10>(std::log10, 2);
    expect_accurate<scalar::Sinh>(std::sinh, 2);
    expect_accurate<scalar::Cosh>(std::cosh, 2);
    expect_accurate<scalar::Tanh>(std::tanh, 4);
    expect_accurate<scalar::Erf>(std::erf, 2);
    expect_accurate<scalar::Floor>(std::floor, 0);
    expect_accurate<scalar::Ceil>(std::ceil, 0);
    expect_accurate<scalar::Trunc>(std::trunc, 0);
    expect_accurate<scalar::Round>(std::nearbyint, 0);
  });
}

template <class F>
void expect_accurate_doubles(long double (*exact)(long double), double ulp, double low, double high) {
  const std::vector<double> values = uniform_values<double>(kDenseSweep, low, high);
  const std::vector<double> results = evaluate_all<F>(values);
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_LE(error_in_ulp(results[i], exact(values[i])), ulp) << __PRETTY_FUNCTION__ << " at " << values[i];
  }
}

TEST(Formulas, OfDoublesAreAccurateWhereTheirReductionsCancel) {
  for_each_configuration([] {
    if (num_threads() > 1) return;
    for (const double reach : {1e-9, 0.01, 0.9}) {
      expect_accurate_doubles<scalar::Log>(std::log, 1.5, 1 - reach, 1 + reach);
      expect_accurate_doubles<scalar::Log2>(std::log2, 1, 1 - reach, 1 + reach);
      expect_accurate_doubles<scalar::Log10>(std::log10, 2, 1 - reach, 1 + reach);
      expect_accurate_doubles<scalar::Log1p>(std::log1p, 2, -reach, reach);
    }
    for (const double end : {7.0, 1e5, 2e9}) {
      expect_accurate_doubles<scalar::Sin>(std::sin, 1.5, -end, end);
      expect_accurate_doubles<scalar::Cos>(std::cos, 1.5, -end, end);
      expect_accurate_doubles<scalar::Tan>(std::tan, 1.5, -end, end);
    }
    for (const auto& [low, high] : {std::pair{-3.0, 3.0}, {-700.0, 700.0}, {709.0, 711.0}}) {
      expect_accurate_doubles<scalar::Sinh>(std::sinh, 2, low, high);
      expect_accurate_doubles<scalar::Cosh>(std::cosh, 2, low, high);
    }
    expect_accurate_doubles<scalar::Expm1>(std::expm1, 2.5, -2, 2);
    expect_accurate_doubles<scalar::Expm1>(std::expm1, 2.5, 709, 711);
    expect_accurate_doubles<scalar::Tanh>(std::tanh, 2.5, -3, 3);
    expect_accurate_doubles<scalar::Atan>(std::atan, 2, -3, 3);
    expect_accurate_doubles<scalar::Asin>(std::asin, 2.5, -1, 1);
    expect_accurate_doubles<scalar::Acos>(std::acos, 2, -1, 1);
    expect_accurate_doubles<scalar::Erf>(std::erf, 2, 0, 3);
    // These doubles lie unusually near a multiple of pi / 2.
    for (const double x : {0x1.6c6cbc45dc8dep+5, 0x1.39c6fd67805a7p+18, 0x1.b951f1572eba5p+23, 411557987.0}) {
      EXPECT_LE(error_in_ulp(evaluate<scalar::Sin>(x), std::sin(static_cast<long double>(x))), 1) << x;
      EXPECT_LE(error_in_ulp(evaluate<scalar::Cos>(x), std::cos(static_cast<long double>(x))), 1) << x;
    }
  });
}

TEST(Formulas, PowersOfDoublesAreAccurateUpToOverflowAndUnderflow) {
  const auto expect_power = [](double a, double b, double ulp) {
    ASSERT_LE(error_in_ulp(evaluate<scalar::Pow>(a, b), std::pow(static_cast<long double>(a), b)), ulp)
        << a << " ^ " << b;
  };
  const std::vector<double> edges = {
      0,         -0.0,   1,      -1,    2,      3,    4,          -5,       0.5,       -1.7,
      1 + 1e-15, 5e-324, 1e-310, 1e308, -1e308, 5001, 0x1p53 - 1, INFINITY, -INFINITY, NAN};
  const std::vector<double> logarithms = uniform_values<double>(kDenseSweep, -750, 715);
  for_each_configuration([&] {
    if (num_threads() > 1) return;
    for (const double a : edges) {
      for (const double b : edges) expect_power(a, b, 1.5);
    }
    for (const double end : {1.5, 1e4}) {
      const std::vector<double> bases = uniform_values<double>(kDenseSweep, 0.6, end);
      for (int i = 0; i < kDenseSweep; ++i)
        expect_power(bases[i], logarithms[i * 7 % kDenseSweep] / std::log(bases[i]), 1.5);
    }
  });
}

TEST(Formulas, AnglesOfDoublesAreAccurateInEveryQuadrant) {
  const std::array values = {0.0, -0.0, 1.0, -1.0, 0.3, -1.7, 77.0, 5e-324, -1e308, HUGE_VAL, -HUGE_VAL, std::nan("")};
  for_each_configuration([&] {
    for (const double y : values) {
      for (const double x : values) {
        const long double exact = std::atan2(static_cast<long double>(y), x);
        EXPECT_LE(error_in_ulp(evaluate<scalar::Atan2>(y, x), exact), 2.5) << y << ", " << x;
      }
    }
  });
}

TEST(Formulas, GeluOfDoublesKeepsItsDigitsInTheTail) {
  for_each_configuration([] {
    for (const double x : uniform_values<double>(500, -37, 9)) {
      const long double exact = x * std::erfc(-x / std::sqrt(2.0L)) / 2;
      ASSERT_LE(error_in_ulp(evaluate<scalar::Gelu>(x), exact), 8 + 2 * x * x) << x;
    }
  });
}

/// Checks the activation against its definition, and its gradient against finite differences of that.
template <class Forward, class Backward>
void expect_activation(double (*exact)(double)) {
  for (const float x : uniform_values<float>(200, -9, 9)) {
    const double slope = (exact(x + 1e-5) - exact(x - 1e-5)) / 2e-5;
    ASSERT_NEAR(evaluate<Forward>(x), exact(x), 1e-5 * std::abs(exact(x)) + 1e-15) << x;
    ASSERT_NEAR(evaluate<Forward>(double{x}), exact(x), 1e-14) << x;
    ASSERT_NEAR(evaluate<Backward>(2.0F, x), 2 * slope, 5e-6) << x;
  }
}

TEST(Formulas, ActivationsFollowTheirDefinitions) {
  for_each_configuration([] {
    expect_activation<scalar::Silu, scalar::SiluBackward>([](double x) { return x / (1 + std::exp(-x)); });
    expect_activation<scalar::Gelu, scalar::GeluBackward>([](double x) {
      return x * std::erfc(-x / std::sqrt(2)) / 2;
    });
    expect_activation<scalar::GeluTanh, scalar::GeluTanhBackward>([](double x) {
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    });
  });
}

TEST(Formulas, OfTwoOperandsAgreeWithLibm) {
  const std::array values = {0.0F, -0.0F, 1.0F,   -1.0F,  2.0F,  3.0F,   4.0F,    -5.0F,    0.5F,      -1.7F,
                             2.3F, 77.0F, 1.001F, 1e-42F, 3e38F, -3e38F, 5001.0F, INFINITY, -INFINITY, NAN};
  for_each_configuration([&] {
    for (const float a : values) {
      for (const float b : values) {
        EXPECT_LE(error_in_ulp(evaluate<scalar::Pow>(a, b), std::pow(a, double{b})), 2) << a << " ^ " << b;
        EXPECT_LE(error_in_ulp(evaluate<scalar::Atan2>(a, b), std::atan2(a, double{b})), 2.5) << a << ", " << b;
      }
    }
  });
}

TEST(Formulas, PowersAndLogarithmsOfRoundNumbersAreExact) {
  for_each_configuration([] {
    for (int n = 0, power = 1; n < 9; ++n, power *= 9) {
      EXPECT_EQ(evaluate<scalar::Log10>(std::pow(10.0F, static_cast<float>(n))), n);
      EXPECT_EQ(evaluate<scalar::Log2>(std::ldexp(1.0F, -13 * n)), -13 * n);
      EXPECT_EQ(evaluate<scalar::Pow>(9.0F, n), static_cast<float>(power));
    }
    double power = 1;
    for (int n = 0; n <= 22; ++n, power *= 10) {
      EXPECT_EQ(evaluate<scalar::Log10>(power), n);
      EXPECT_EQ(evaluate<scalar::Log2>(std::ldexp(1.0, -48 * n)), -48 * n);
      EXPECT_EQ(evaluate<scalar::Pow>(10.0, n), power);
      EXPECT_EQ(evaluate<scalar::Pow>(0.5, 48 * n), std::ldexp(1.0, -48 * n));
      EXPECT_EQ(evaluate<scalar::Pow>(n * n * 1.0, 0.5), n);
    }
  });
}

TEST(Formulas, SinesPeakAtExactlyOne) {
  for_each_configuration([] {
    EXPECT_EQ(evaluate<scalar::Cos>(0.0F), 1);
    for (const float y : evaluate_all<scalar::Sin>(uniform_values<float>(10000, 1.5704, 1.5712))) ASSERT_LE(y, 1);
  });
}

TEST(Formulas, FmodIsExact) {
  std::vector<float> a = whole_domain<float>();
  for (int i = 0; i < 500; ++i) a.push_back(0.1F * static_cast<float>(i * i));
  for_each_configuration([&] {
    if (num_threads() > 1) return;
    for (const float divisor : {0.1F, -3.0F, 1e-42F, 3e38F, 0.0F, INFINITY}) {
      const std::vector<float> b(a.size(), divisor);
      std::vector<float> rests(a.size());
      const std::array<const void*, 2> inputs = {a.data(), b.data()};
      pointwise_contiguous(
          pointwise_kernel<scalar::Fmod>(), DType::float32, std::ssize(a), rests.data(), inputs.data());
      for (size_t i = 0; i < a.size(); ++i) ASSERT_EQ(error_in_ulp(rests[i], std::fmod(a[i], divisor)), 0) << a[i];
    }
  });
}

TEST(Formulas, TreatNanAsPyTorchDoes) {
  for_each_configuration([] {
    EXPECT_TRUE(std::isnan(evaluate<scalar::Maximum>(NAN, 1)));
    EXPECT_TRUE(std::isnan(evaluate<scalar::Minimum>(1.0F, NAN)));
    EXPECT_TRUE(std::isnan(evaluate<scalar::Clamp>(1.0F, NAN, 2)));
    EXPECT_TRUE(std::isnan(evaluate<scalar::Relu>(NAN)));
    EXPECT_EQ(evaluate<scalar::NotEqual>(NAN, NAN), 1);
    EXPECT_EQ(evaluate<scalar::Where>(NAN, 2, 3), 2);
    EXPECT_EQ(evaluate<scalar::Sign>(NAN), 0);
  });
}

TEST(Formulas, DivideAsPythonDoes) {
  EXPECT_EQ(evaluate<scalar::FloorDivide>(int64_t{-1}, 2), -1);
  EXPECT_EQ(evaluate<scalar::TruncDivide>(int64_t{-7}, 2), -3);
  EXPECT_EQ(evaluate<scalar::Remainder>(int64_t{7}, -2), -1);
  EXPECT_EQ(evaluate<scalar::FloorDivide>(1.0, 0.1), 9);
  EXPECT_EQ(evaluate<scalar::FloorDivide>(-1.0, INFINITY), -1);
  EXPECT_EQ(evaluate<scalar::FloorDivide>(-1.0, 0), -INFINITY);
  EXPECT_TRUE(std::signbit(evaluate<scalar::FloorDivide>(0.0, -3)));
  EXPECT_THROW(evaluate<scalar::Remainder>(int64_t{1}, 0), Error);
}

TEST(Formulas, IntegersWrap) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  EXPECT_EQ(evaluate<scalar::FloorDivide>(kLowest, -1), kLowest);
  EXPECT_EQ(evaluate<scalar::Abs>(kLowest), kLowest);
  EXPECT_EQ(evaluate<scalar::Pow>(int64_t{2}, 63), kLowest);
  EXPECT_EQ(evaluate<scalar::Pow>(int64_t{-1}, -3), -1);
  EXPECT_EQ(evaluate<scalar::Pow>(int64_t{2}, -1), 0);
}

TEST(Formulas, DoNotDependOnPositionOrThreads) {
  const std::vector<float> values = uniform_values<float>(20003, -5, 5);
  for_each_configuration([&] {
    const std::vector<float> results = evaluate_all<scalar::Gelu>(values);
    for (size_t i = 0; i < values.size(); i += 73) ASSERT_EQ(results[i], evaluate<scalar::Gelu>(values[i]));
  });
}

}  // namespace
}  // namespace pullback::kernels
