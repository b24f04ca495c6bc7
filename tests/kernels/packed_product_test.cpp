// Products with packed weights on every target, against sums in double over the unpacked weight.
#include "kernels/configurations.h"

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "pullback/base/half.h"
#include "pullback/kernels/head_loss.h"
#include "pullback/kernels/packed/packing.h"
#include "pullback/kernels/packed/product.h"

namespace pullback::kernels {
namespace {

using Floats = std::vector<float>;

constexpr WeightFormat kFormats[] = {
    WeightFormat::float32, WeightFormat::bfloat16, WeightFormat::float16, WeightFormat::int8, WeightFormat::int4};

Floats normal_floats(int64_t count) {
  static std::mt19937 engine(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(engine);
  return values;
}

class TestWeight {
 public:
  TestWeight(const PackedLayout& layout, const Floats& values)
      : layout_(layout), bytes_(layout.bytes()), values_(values.size()) {
    if (layout.format == WeightFormat::bfloat16) {
      pack<BFloat16>(values);
    } else if (layout.format == WeightFormat::float16) {
      pack<Float16>(values);
    } else {
      pack<float>(values);
    }
    std::vector<int64_t> rows(layout.outputs);
    std::iota(rows.begin(), rows.end(), 0);
    unpack_rows(matrix(), rows.data(), layout.outputs, values_.data());
  }

  PackedMatrix matrix() const { return {layout_, bytes_.data()}; }
  const Floats& values() const { return values_; }

  Floats multiply(const Floats& input, int64_t rows, bool transposed) const {
    Floats out(rows * (transposed ? layout_.inputs : layout_.outputs), NAN);
    multiply_packed(
        {.weight = matrix(), .transposed = transposed, .rows = rows, .input = input.data(), .out = out.data()});
    return out;
  }

  Floats expected(const Floats& input, int64_t rows, bool transposed) const {
    const int64_t n = layout_.outputs, k = layout_.inputs;
    return transposed ? product(input.data(), {values_.data(), k, 1}, rows, k, n)
                      : product(input.data(), {values_.data(), 1, k}, rows, n, k);
  }

  static Floats product(const float* a, Matrix<const float> b, int64_t m, int64_t n, int64_t k) {
    Floats out(m * n);
    for (int64_t i = 0; i < m * n; ++i) {
      double sum = 0;
      for (int64_t l = 0; l < k; ++l)
        sum += double{a[i / n * k + l]} * b.data[l * b.row_stride + i % n * b.column_stride];
      out[i] = static_cast<float>(sum);
    }
    return out;
  }

 private:
  template <class T>
  void pack(const Floats& values) {
    std::vector<T> elements(values.begin(), values.end());
    const int64_t strides[] = {layout_.inputs, 1};
    pack_matrix(layout_, {elements.data(), dtype_of<T>, strides}, bytes_.data());
  }

  PackedLayout layout_;
  std::vector<uint8_t> bytes_;
  Floats values_;
};

double relative_error(const Floats& actual, const Floats& expected) {
  double errors = 0, squares = 1e-300;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(double{actual[i]} - expected[i], 2);
    squares += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(errors / squares);
}

double tolerance(WeightFormat format) { return is_quantised(format) ? 0.025 : 2e-6; }

TEST(PackedProduct, MatchesTheUnpackedWeightWithEveryOptionalTerm) {
  struct Sizes {
    int64_t rows, outputs, inputs, rank;
  };
  for (const auto [rows, outputs, inputs, rank] :
       {Sizes{1, 70, 131, 3}, Sizes{53, 129, 65, 17}, Sizes{8, 9, 2120, 8}, Sizes{2, 2120, 9, 70}, Sizes{3, 5, 0, 2},
        Sizes{0, 5, 5, 2}}) {
    for (const WeightFormat format : kFormats) {
      const TestWeight weight({format, outputs, inputs}, normal_floats(outputs * inputs));
      for (const bool transposed : {false, true}) {
        const int64_t depth = transposed ? outputs : inputs, width = transposed ? inputs : outputs;
        const Floats input = normal_floats(rows * depth), bias = normal_floats(width),
                     before = normal_floats(rows * width);
        const Floats down = normal_floats(depth * rank), up = normal_floats(rank * width);
        const LowRankUpdate update{rank, {down.data(), 1, depth}, {up.data(), width, 1}, 0.125F};
        const Floats plain = weight.expected(input, rows, transposed);
        const Floats projected = TestWeight::product(input.data(), update.down, rows, rank, depth);
        Floats full = TestWeight::product(projected.data(), update.up, rows, width, rank);
        for (int64_t i = 0; i < std::ssize(full); ++i)
          full[i] = full[i] * update.scale + plain[i] + bias[i % width] + before[i];
        SCOPED_TRACE(testing::Message() << outputs << " by " << inputs << ", format " << static_cast<int>(format));
        for_each_configuration([&, rows = rows] {
          EXPECT_LT(relative_error(weight.multiply(input, rows, transposed), plain), tolerance(format));
          Floats out = before, scratch(projected.size());
          PackedProduct p{
              .weight = weight.matrix(),
              .transposed = transposed,
              .rows = rows,
              .input = input.data(),
              .out = out.data(),
              .bias = bias.data(),
              .accumulate = true,
              .update = update};
          p.update.projected = scratch.data();
          multiply_packed(p);
          EXPECT_LT(relative_error(out, full), tolerance(format));
        });
      }
    }
  }
}

TEST(PackedProduct, ARowHasTheSameBitsAloneAndBesideRowsThatAreNotFinite) {
  constexpr int64_t kRows = 9, kOutputs = 70, kInputs = 900;
  for (const WeightFormat format : kFormats) {
    const TestWeight weight({format, kOutputs, kInputs}, normal_floats(kOutputs * kInputs));
    for (const bool transposed : {false, true}) {
      const int64_t depth = transposed ? kOutputs : kInputs, width = transposed ? kInputs : kOutputs;
      Floats input = normal_floats(kRows * depth);
      input[depth + 3] = NAN;
      input[3 * depth - 1] = INFINITY;
      for_each_configuration([&] {
        const Floats out = weight.multiply(input, kRows, transposed);
        EXPECT_EQ(Floats(out.begin(), out.begin() + width), weight.multiply(input, 1, transposed));
        EXPECT_TRUE(std::none_of(&out[width], &out[3 * width], [](float x) { return std::isfinite(x); }));
      });
    }
  }
}

// The sums are largest when the input is a row or a column of the weight.
TEST(PackedProduct, IntegerSumsDoNotOverflowAtAnyMagnitude) {
  constexpr int64_t kSide = 128;
  Floats signs = normal_floats(kSide * kSide), pairs(kSide * kSide), alternating(kSide * kSide);
  for (int64_t i = 0; i < kSide * kSide; ++i) alternating[i] = i / kSide % 2 == 0 ? 1 : -1;
  for (float& value : signs) value = std::copysign(1.0F, value);
  for (int64_t i = 0; i < kSide * kSide; ++i) pairs[i] = i / kSide / 2 == i % kSide / 2 ? 1 : 0;
  for (const Floats& values : {alternating, signs, pairs, normal_floats(kSide * kSide)}) {
    for (const WeightFormat format : {WeightFormat::int8, WeightFormat::int4}) {
      const TestWeight weight({format, kSide, kSide}, values);
      EXPECT_LT(relative_error(weight.values(), values), format == WeightFormat::int8 ? 0.02 : 0.15);
      for (const bool transposed : {false, true}) {
        constexpr float kFactors[] = {1, -1, 1e-25F, 1e25F};
        for (const float factor : kFactors) {
          Floats input(kSide);
          for (int64_t i = 0; i < kSide; ++i) input[i] = factor * weight.values()[transposed ? i * kSide : i];
          const Floats expected = weight.expected(input, 1, transposed);
          for_each_configuration([&] {
            EXPECT_LT(relative_error(weight.multiply(input, 1, transposed), expected), 0.05);
          });
        }
      }
    }
  }
}

TEST(PackedProduct, HeadLossMatchesASoftmaxOverAllLogits) {
  constexpr int64_t kRows = 3, kWidth = 10, kClasses = 3100;
  constexpr float kCap = 9;
  const TestWeight head({WeightFormat::float32, kClasses, kWidth}, normal_floats(kClasses * kWidth));
  const Floats features = normal_floats(kRows * kWidth), logits = head.expected(features, kRows, false);
  const int64_t targets[kRows] = {kClasses - 1, -1, 7};
  Floats losses(kRows), errors(kRows * kClasses);
  for (const int64_t row : {0, 2}) {
    const auto score = [&](int64_t c) { return kCap * std::tanh(double{logits[row * kClasses + c]} / kCap); };
    double total = 0;
    for (int64_t c = 0; c < kClasses; ++c) total += std::exp(score(c));
    losses[row] = static_cast<float>(std::log(total) - score(targets[row]));
    for (int64_t c = 0; c < kClasses; ++c) {
      const double error = std::exp(score(c)) / total - (c == targets[row] ? 1 : 0);
      errors[row * kClasses + c] = static_cast<float>(error * (1 - std::pow(score(c) / kCap, 2)));
    }
  }
  const Floats slopes = head.expected(errors, kRows, true);
  for_each_configuration([&] {
    Floats actual_losses(kRows, NAN), actual_slopes(kRows * kWidth, NAN);
    double log_sums[kRows];
    head_loss({kRows, kWidth, kClasses, features.data(), head.matrix(), targets, -1, kCap}, actual_losses.data(),
              log_sums, actual_slopes.data());
    EXPECT_LT(relative_error(actual_losses, losses), 1e-5);
    EXPECT_LT(relative_error(actual_slopes, slopes), 1e-5);
  });
}

}  // namespace
}  // namespace pullback::kernels
