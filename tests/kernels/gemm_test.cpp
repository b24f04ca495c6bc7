#include "pullback/kernels/gemm/gemm.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>
#include <random>
#include <vector>

#include "kernels/configurations.h"
#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/grid.h"
#include "pullback/kernels/gemm/parts.h"
#include "pullback/kernels/gemm/tasks.h"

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
  for (T& value : values) value = static_cast<T>(static_cast<int>(random() % 15) - 7);
  return values;
}

template <class T>
void naive_gemm(const Product<T>& p) {
  for (int64_t i = 0; i < p.m; ++i) {
    for (int64_t j = 0; j < p.n; ++j) {
      T sum = p.bias != nullptr ? p.bias[j] : 0;
      for (int64_t l = 0; l < p.k; ++l) {
        sum +=
            p.a.data[i * p.a.row_stride + l * p.a.column_stride] * p.b.data[l * p.b.row_stride + j * p.b.column_stride];
      }
      T& out = p.out[i * p.out_row_stride + j];
      out = p.accumulate ? out + sum : sum;
    }
  }
}

struct ProductCase {
  int64_t m;
  int64_t n;
  int64_t k;
  Layout a = Layout::rows;
  Layout b = Layout::rows;
  bool bias = false;
  bool accumulate = false;
  int64_t out_padding = 0;
};

/// Operands are no longer than they must be, so that a sanitizer sees any read past their ends.
template <class T>
void expect_naive_product(const ProductCase& c, void (*multiply)(const Product<T>&) = gemm<T>) {
  SCOPED_TRACE(
      testing::Message() << c.m << " x " << c.n << " x " << c.k << ", layouts " << static_cast<int>(c.a) << " and "
                         << static_cast<int>(c.b) << ", bias " << c.bias << ", accumulate " << c.accumulate);
  const auto span = [](int64_t rows, int64_t columns, std::array<int64_t, 2> strides) {
    return rows * columns == 0 ? 0 : (rows - 1) * strides[0] + (columns - 1) * strides[1] + 1;
  };
  const auto a_strides = layout_strides(c.a, c.m, c.k);
  const auto b_strides = layout_strides(c.b, c.k, c.n);
  const auto a = small_integers<T>(span(c.m, c.k, a_strides), 1);
  const auto b = small_integers<T>(span(c.k, c.n, b_strides), 2);
  const auto bias = small_integers<T>(c.n, 3);
  const auto before = small_integers<T>(c.m * (c.n + c.out_padding), 4);

  std::vector<T> expected = before;
  Product<T> product = {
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
    EXPECT_EQ(actual, expected);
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
       {std::array{37, 19, 1100}, {5, 530, 300}, {17, 300, 250}, {1100, 7, 70}, {1, 403, 301}, {403, 1, 301}}) {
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
    highway_gemm<float>(
        {kSize, kSize, kDepth, {values.data(), kDepth, 1}, {values.data(), 1, kDepth}, out.data(), kSize},
        num_threads());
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
