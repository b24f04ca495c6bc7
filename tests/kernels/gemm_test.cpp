#include "pullback/kernels/gemm/gemm.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "kernels/configurations.h"
#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/grid.h"
#include "pullback/kernels/gemm/parts.h"
#include "pullback/kernels/gemm/tasks.h"
#include "pullback/kernels/gemm/zeros.h"

namespace pullback::kernels {
namespace {

enum class Layout { rows, columns, padded_rows, padded_columns, scattered, one_row, one_column };
constexpr std::array kDenseLayouts = {Layout::rows, Layout::columns};
constexpr std::array kEveryLayout = {
    Layout::rows,      Layout::columns, Layout::padded_rows, Layout::padded_columns,
    Layout::scattered, Layout::one_row, Layout::one_column};

std::array<int64_t, 2> layout_strides(Layout layout, int64_t rows, int64_t columns) {
  switch (layout) {
    case Layout::rows: return {columns, 1};
    case Layout::columns: return {1, rows};
    case Layout::padded_rows: return {columns + 3, 1};
    case Layout::padded_columns: return {1, rows + 5};
    case Layout::scattered: return {2 * columns + 1, 2};
    case Layout::one_row: return {0, 1};
    case Layout::one_column: break;
  }
  return {1, 0};
}

/// Sums of products of these are exact in any order, so results can be compared for equality.
template <class T>
std::vector<T> small_integers(int64_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(static_cast<float>(random() % 15) - 7);
  return values;
}

template <class T, class B>
void naive_gemm(const Product<T, B>& p) {
  using Sum = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  for (int64_t i = 0; i < p.m; ++i) {
    for (int64_t j = 0; j < p.n; ++j) {
      Sum sum = p.bias != nullptr ? static_cast<Sum>(p.bias[j]) : 0;
      for (int64_t l = 0; l < p.k; ++l) {
        sum +=
            p.a.data[i * p.a.row_stride + l * p.a.column_stride] * p.b.data[l * p.b.row_stride + j * p.b.column_stride];
      }
      T& out = p.out[i * p.out_row_stride + j];
      out = static_cast<T>(p.accumulate ? out + sum : sum);
    }
  }
}

enum class Zeros { none, rows_of_a, all_of_a, columns_of_a, rows_of_b };

struct ProductCase {
  int64_t m;
  int64_t n;
  int64_t k;
  Layout a = Layout::rows;
  Layout b = Layout::rows;
  bool bias = false;
  bool accumulate = false;
  int64_t out_padding = 0;
  Zeros zeros = Zeros::none;
  bool infinite = false;
};

/// Operands are no longer than they must be, so that a sanitizer sees any read past their ends.
template <class T, class B = T>
void expect_naive_product(const ProductCase& c,
                          std::type_identity_t<void (*)(const Product<T, B>&)> multiply = gemm<T, B>) {
  SCOPED_TRACE(
      testing::Message() << c.m << " x " << c.n << " x " << c.k << ", layouts " << static_cast<int>(c.a) << " and "
                         << static_cast<int>(c.b) << ", bias " << c.bias << ", accumulate " << c.accumulate);
  const auto span = [](int64_t rows, int64_t columns, std::array<int64_t, 2> strides) {
    return rows * columns == 0 ? 0 : (rows - 1) * strides[0] + (columns - 1) * strides[1] + 1;
  };
  const auto a_strides = layout_strides(c.a, c.m, c.k);
  const auto b_strides = layout_strides(c.b, c.k, c.n);
  auto a = small_integers<T>(span(c.m, c.k, a_strides), 1);
  auto b = small_integers<B>(span(c.k, c.n, b_strides), 2);
  if (c.zeros != Zeros::none) {
    // Runs of many lengths, at both ends too. With `infinite`, the other factor of some is not finite.
    const auto is_zero = [](int64_t line) { return line % 37 < 9 || line % 11 == 10; };
    for (int64_t l = 0; l < c.k; ++l) {
      const bool is_spoilt = c.infinite && l == 4;
      for (int64_t i = 0; i < c.m; ++i) {
        T& element = a[i * a_strides[0] + l * a_strides[1]];
        if (c.zeros == Zeros::all_of_a || (c.zeros != Zeros::rows_of_b && is_zero(c.zeros == Zeros::rows_of_a ? i : l)))
          element = static_cast<T>(l % 2 == 0 ? 0.0F : -0.0F);
        if (c.zeros == Zeros::rows_of_b && is_spoilt && i == c.m - 1) element = static_cast<T>(INFINITY);
      }
      for (int64_t j = 0; j < c.n; ++j) {
        B& element = b[l * b_strides[0] + j * b_strides[1]];
        if (c.zeros == Zeros::rows_of_b && is_zero(l)) element = static_cast<B>(0.0F);
        if (c.zeros != Zeros::rows_of_b && is_spoilt && j == c.n - 1) element = static_cast<B>(INFINITY);
      }
    }
  }
  const auto bias = small_integers<T>(c.n, 3);
  const auto before = small_integers<T>(c.m * (c.n + c.out_padding), 4);

  std::vector<T> expected = before;
  Product<T, B> product = {
      .m = c.m,
      .n = c.n,
      .k = c.k,
      .a = {a.data(), a_strides[0], a_strides[1]},
      .b = {b.data(), b_strides[0], b_strides[1]},
      .out = expected.data(),
      .out_row_stride = c.n + c.out_padding,
      .bias = c.bias ? bias.data() : nullptr,
      .accumulate = c.accumulate};
  naive_gemm(product);
  for_each_configuration([&] {
    std::vector<T> actual = before;
    product.out = actual.data();
    multiply(product);
    const auto is_same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
    EXPECT_EQ(std::ranges::mismatch(actual, expected, is_same).in1 - actual.begin(), std::ssize(actual));
  });
}

template <class T>
class Gemm : public testing::Test {};
using GemmTypes = testing::Types<float, double, int64_t>;
TYPED_TEST_SUITE(Gemm, GemmTypes);

TYPED_TEST(Gemm, CoversEveryPartialTile) {
  for (int64_t m = 1; m <= 14; ++m) {
    for (const int64_t n : {1, 3, 4, 8, 9, 12, 16, 17, 24, 33, 48, 55, 64, 70}) {
      expect_naive_product<TypeParam>(
          {.m = m, .n = n, .k = 5, .bias = m % 2 == 0, .accumulate = m % 3 == 0, .out_padding = 1});
    }
  }
}

TYPED_TEST(Gemm, TakesAnyStrides) {
  for (const Layout a : kEveryLayout) {
    for (const Layout b : kEveryLayout) {
      for (const auto& [m, n, k] :
           {std::array{13, 35, 21}, {7, 16, 9}, {1, 27, 43}, {27, 1, 43}, {1, 1, 19}, {9, 11, 1}}) {
        expect_naive_product<TypeParam>({m, n, k, a, b});
      }
    }
  }
}

TYPED_TEST(Gemm, AddsBiasAndAccumulatesAtEverySizeIncludingZero) {
  for (const int64_t m : {0, 1, 7}) {
    for (const int64_t n : {0, 1, 21}) {
      for (const int64_t k : {0, 1, 10}) {
        for (int options = 0; options < 16; ++options) {
          expect_naive_product<TypeParam>(
              {.m = m,
               .n = n,
               .k = k,
               .b = kDenseLayouts[options & 1],
               .bias = (options & 2) != 0,
               .accumulate = (options & 4) != 0,
               .out_padding = options & 8});
        }
      }
    }
  }
}

TYPED_TEST(Gemm, SplitsOverBlocksAndThreads) {
  for (const auto& [m, n, k] :
       {std::array{37, 19, 1100},
        {5, 530, 300},
        {17, 300, 250},
        {1100, 7, 70},
        {1, 403, 301},
        {403, 1, 301},
        {9, 21, 9001}}) {
    for (const Layout a : kDenseLayouts) {
      for (const Layout b : kDenseLayouts) {
        expect_naive_product<TypeParam>({.m = m, .n = n, .k = k, .a = a, .b = b, .bias = n > 1, .accumulate = a == b});
      }
    }
  }
}

TYPED_TEST(Gemm, BatchesBroadcastTheirOperands) {
  using T = TypeParam;
  for (const int64_t size : {3, 66}) {
    const int64_t area = size * size;
    const auto a = small_integers<T>(5 * area, 1);
    const auto b = small_integers<T>(2 * area, 2);
    std::vector<T> expected(10 * area);
    const auto product = [&](int64_t i, int64_t j, T* out) {
      return Product<T>{
          size, size, size, {&a[i * area], size, 1}, {&b[j * area], 1, size}, out + (i + 5 * j) * area, size};
    };
    for (int64_t i = 0; i < 10; ++i) naive_gemm(product(i / 2, i % 2, expected.data()));

    const std::array<int64_t, 2> a_strides = {area, 0};
    const std::array<int64_t, 2> b_strides = {0, area};
    const std::array<int64_t, 2> out_strides = {area, 5 * area};
    const BatchStrides strides = {a_strides.data(), b_strides.data(), out_strides.data()};
    for_each_configuration([&] {
      std::vector<T> actual(10 * area);
      batched_gemm(product(0, 0, actual.data()), std::array<int64_t, 2>{5, 0}, strides);
      EXPECT_EQ(actual, std::vector<T>(10 * area));
      batched_gemm(product(0, 0, actual.data()), {}, strides);
      EXPECT_TRUE(std::equal(&actual[0], &actual[area], expected.begin()));
      batched_gemm(product(0, 0, actual.data()), std::array<int64_t, 2>{5, 2}, strides);
      EXPECT_EQ(actual, expected);
    });
  }
}

template <class T, class B = T>
void expect_zeros_to_change_nothing() {
  for (const Zeros zeros : {Zeros::rows_of_a, Zeros::all_of_a, Zeros::columns_of_a, Zeros::rows_of_b}) {
    const bool skips_rows = zeros == Zeros::rows_of_a || zeros == Zeros::all_of_a;
    for (int options = 0; options < 4; ++options) {
      // The last sizes have their sums split among threads.
      const auto [m, n, k] = options == 3 ? std::array{50, 49, 1700} : std::array{83, 131, 101};
      expect_naive_product<T, B>(
          {.m = m,
           .n = n,
           .k = k,
           .a = skips_rows ? Layout::padded_rows : Layout::padded_columns,
           .b = skips_rows && options == 0 ? Layout::columns : Layout::padded_rows,
           .bias = options != 1,
           .accumulate = std::is_floating_point_v<T> && options >= 2,
           .out_padding = 2,
           .zeros = zeros,
           .infinite = options % 2 == 1});
    }
  }
}

TEST(SkippedZeros, ChangeNoResultEvenBesideInfinities) {
  expect_zeros_to_change_nothing<float>();
  expect_zeros_to_change_nothing<double>();
  expect_zeros_to_change_nothing<float, BFloat16>();
  expect_zeros_to_change_nothing<Float16>();
}

TEST(SkippedZeros, AreFoundInRowsAndInTermsWhoseOtherFactorIsFinite) {
  constexpr int64_t kSide = 128;
  std::vector<float> a(kSide * kSide), b(kSide * kSide, 1);
  a[3 * kSide + 127] = a[9 * kSide] = 1e-42F;
  b[5 * kSide + 100] = NAN;
  const Matrix<const float> rows = {a.data(), kSide, 1}, other = {b.data(), kSide, 1};
  EXPECT_EQ(find_nonzero_parts<float>(Product<float>{kSide, kSide, kSide, rows, other}).rows, (std::vector{3, 9}));
  EXPECT_EQ(find_nonzero_parts<float>(Product<float>{kSide, kSide, kSide, transposed(rows), other}).terms,
            (std::vector{3, 5, 9}));
  EXPECT_TRUE(find_nonzero_parts<float>(Product<float>{kSide, kSide, kSide, other, rows}).rows.empty());
}

TEST(SkippedZeros, ReachTheEpilogueOnce) {
  constexpr int64_t kRows = 300, kSide = 70;
  std::vector<float> a(kRows * kSide), b(kSide * kSide, 1);
  std::fill(&a[40 * kSide], &a[200 * kSide], 1.0F);
  for_each_configuration([&] {
    std::vector<float> out(kRows * kSide, NAN);
    gemm_then<float>({kRows, kSide, kSide, {a.data(), kSide, 1}, {b.data(), kSide, 1}, out.data(), kSide},
                     [&](const ResultBlock& block) {
                       for (int64_t i = block.row; i < block.row + block.rows; ++i) {
                         for (int64_t j = block.column; j < block.column + block.columns; ++j) out[i * kSide + j] += 1;
                       }
                     });
    for (size_t i = 0; i < out.size(); ++i) ASSERT_EQ(out[i], 1 + kSide * a[i]);
  });
}

template <class H>
class HalfGemm : public testing::Test {};
using Halves = testing::Types<BFloat16, Float16>;
TYPED_TEST_SUITE(HalfGemm, Halves);

template <class H>
void multiply_widened(const Product<H>& product) {
  widened_gemm(product, {});
}

TYPED_TEST(HalfGemm, WidensOperandsOfAnyStrides) {
  for (const Layout a : kEveryLayout) {
    for (const Layout b : kEveryLayout) {
      expect_naive_product<TypeParam>({19, 37, 22, a, b, a == b});
      expect_naive_product<float, TypeParam>({19, 37, 22, a, b, a == b, a != b});
    }
  }
}

TYPED_TEST(HalfGemm, SplitsOverBlocks) {
  for (const auto& [m, n, k] : {std::array{67, 83, 1031}, {790, 65, 64}, {64, 1100, 65}, {1, 9, 0}}) {
    for (const Layout b : kDenseLayouts) {
      expect_naive_product<TypeParam>({.m = m, .n = n, .k = k, .a = b, .b = b, .bias = true},
                                      k > 0 ? multiply_widened<TypeParam> : gemm<TypeParam>);
    }
  }
}

/// Each error must be below bfloat16's rounding of the sum itself, plus that of the sum's terms.
void expect_bfloat16_accuracy(float (*a_scale)(int64_t, int64_t), float (*b_scale)(int64_t, int64_t)) {
  constexpr int64_t kRows = 70, kColumns = 90, kTerms = 333;
  std::minstd_rand random(1);
  std::normal_distribution<float> normal;
  std::vector<BFloat16> a(kRows * kTerms), b(kColumns * kTerms), out(kRows * kColumns);
  for (int64_t i = 0; i < std::ssize(a); ++i) a[i] = BFloat16(normal(random) * a_scale(i / kTerms, i % kTerms));
  for (int64_t i = 0; i < std::ssize(b); ++i) b[i] = BFloat16(normal(random) * b_scale(i / kTerms, i % kTerms));
  for_each_configuration([&] {
    multiply_widened<BFloat16>(
        {kRows, kColumns, kTerms, {a.data(), kTerms, 1}, {b.data(), 1, kTerms}, out.data(), kColumns});
    for (int64_t i = 0; i < kRows * kColumns; ++i) {
      double sum = 0, squares = 0;
      for (int64_t l = 0; l < kTerms; ++l) {
        const double term = static_cast<double>(a[i / kColumns * kTerms + l]) * b[i % kColumns * kTerms + l];
        sum += term;
        squares += term * term;
      }
      if (std::isfinite(sum)) {
        ASSERT_NEAR(out[i], sum, 0x1p-8 * (std::abs(sum) + std::sqrt(squares))) << i;
      } else {
        ASSERT_TRUE(std::isnan(sum) ? std::isnan(static_cast<float>(out[i])) : out[i] == sum) << i;
      }
    }
  });
}

TEST(FixedPointGemm, IsAsAccurateAsBfloat16WhateverTheRanges) {
  using Scale = float (*)(int64_t, int64_t);
  const std::array<Scale, 10> scales = {
      [](int64_t, int64_t) { return 1.0F; },
      [](int64_t line, int64_t) { return std::exp2(static_cast<float>(line - 45)); },
      [](int64_t, int64_t term) { return term == 7 ? 1e4F : 1.0F; },
      [](int64_t, int64_t term) { return term == 7 ? 0.0F : 1.0F; },
      [](int64_t, int64_t term) { return term % 2 == 0 ? 1e3F : 1e-3F; },
      [](int64_t, int64_t term) { return term % 2 == 1 ? 1e3F : 1e-3F; },
      [](int64_t line, int64_t term) { return line == term ? 1.0F : 0.0F; },
      [](int64_t line, int64_t term) { return term / 111 == line % 3 ? 1.0F : 0.0F; },
      [](int64_t line, int64_t) { return line % 5 == 0 ? 0.0F : 1e-15F; },
      [](int64_t line, int64_t term) { return line == 8 && term == 9 ? INFINITY : 1.0F; },
  };
  for (size_t i = 0; i < scales.size(); ++i) {
    for (size_t j = 0; j < scales.size(); ++j) {
      SCOPED_TRACE(testing::Message() << "scales " << i << " and " << j);
      expect_bfloat16_accuracy(scales[i], scales[j]);
    }
  }
}

TEST(FloatGemm, OverwritesNansInTheResult) {
  const std::vector<float> ones(400, 1);
  for (const int64_t m : {1, 19}) {
    for_each_configuration([&] {
      std::vector<float> out(m * 19, std::numeric_limits<float>::quiet_NaN());
      gemm<float>({m, 19, 5, {ones.data(), 5, 1}, {ones.data(), 19, 1}, out.data(), 19});
      EXPECT_EQ(out, std::vector<float>(m * 19, 5));
    });
  }
}

TEST(FloatGemm, IsRightWhicheverBackendALargeProductGets) {
  for (const Layout a : {Layout::columns, Layout::scattered}) {
    expect_naive_product<float>({.m = 190, .n = 210, .k = 220, .a = a, .bias = true, .accumulate = true});
  }
}

TEST(FloatGemm, OneDnnTakesRowAndColumnMajorOperands) {
  if (!HWY_ARCH_X86) GTEST_SKIP() << "oneDNN may have no fast kernel for this processor";
  const auto multiply = [](const Product<float>& product) { EXPECT_TRUE(onednn_gemm(product)); };
  for (const Layout a : {Layout::rows, Layout::padded_columns}) {
    for (const Layout b : {Layout::padded_rows, Layout::columns}) {
      for (int options = 0; options < 4; ++options) {
        expect_naive_product<float>({23, 37, 18, a, b, (options & 1) != 0, (options & 2) != 0, options}, multiply);
      }
    }
  }
}

TEST(FloatGemm, GivesTheSameBitsWhicheverThreadTakesACell) {
  constexpr int64_t kSize = 600;
  constexpr int64_t kDepth = 200;
  std::vector<float> values = small_integers<float>(kSize * kDepth, 1);
  for (float& value : values) value /= 3;
  const auto multiply = [&] {
    std::vector<float> out(kSize * kSize);
    gemm<float>({kSize, kSize, kDepth, {values.data(), kDepth, 1}, {values.data(), 1, kDepth}, out.data(), kSize});
    return out;
  };
  for_each_configuration([&] { EXPECT_EQ(multiply(), multiply()); });
}

TEST(ResultGrid, GivesEachThreadOneShortCellOrSeveralLongOnes) {
  const auto cells = [](const GridProblem& problem, int threads) {
    const ResultGrid grid = choose_result_grid(problem, threads);
    return count_steps(problem.m, grid.cell_rows) * count_steps(problem.n, grid.cell_columns);
  };
  for (const int threads : {2, 3, 8, 64}) {
    EXPECT_EQ(cells({384, 384, 16, 16, false}, threads), threads);
    EXPECT_EQ(cells({1, 3072, 768, 16, false}, threads), threads);
    EXPECT_GT(cells({8192, 8192, 8192, 16, false}, threads), 2 * threads);
  }
}

TEST(ResultGrid, SplitsTheSumsOfASmallResultAmongManyThreads) {
  const ResultGrid grid = choose_result_grid({16, 64, 65536, 64, true, true}, 32);
  EXPECT_GE(count_steps(65536, grid.cell_terms), 16);
  EXPECT_EQ(choose_result_grid({2048, 2048, 512, 64, true, true}, 32).cell_terms, 512);
}

TEST(TaskClaims, CoverEveryTaskOnce) {
  for (const int64_t count : {0, 1, 2, 100}) {
    for_each_configuration([&] {
      std::vector<int> visits(count);
      share_tasks(count, 3, [&](TaskClaims& tasks) {
        while (const auto task = tasks.next()) ++visits[*task];
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    });
  }
}

TEST(IntegerGemm, WrapsAroundOnOverflow) {
  const int64_t a = std::numeric_limits<int64_t>::max();
  const int64_t b = 2;
  int64_t out = 0;
  gemm<int64_t>({1, 1, 1, {&a, 1, 1}, {&b, 1, 1}, &out, 1});
  EXPECT_EQ(out, -2);
}

}  // namespace
}  // namespace pullback::kernels
