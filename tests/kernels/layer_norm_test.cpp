#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/layer_norm.h"

namespace pullback::kernels {
namespace {

template <class T>
struct Normalisation {
  Normalisation(int64_t rows, int64_t width)
      : rows(rows),
        width(width),
        input(uniform_values<T>(rows * width, 99, 101)),
        weight(uniform_values<T>(width, 1, 2, 2)),
        bias(uniform_values<T>(width, -1, 1, 3)),
        grad(uniform_values<T>(rows * width, -1, 1, 4)),
        out(rows * width),
        means(rows),
        scales(rows) {}

  /// Returns the sum of `out` times `grad`.
  double forward() {
    layer_norm(rows, width, out.data(), means.data(), scales.data(), input.data(), weight.data(), bias.data(), 1e-5);
    return std::inner_product(out.begin(), out.end(), grad.begin(), 0.0);
  }

  /// The gradients of the input, the weight and the bias, end to end.
  std::vector<T> backward() {
    std::vector<T> all((rows + 2) * width, NAN);
    T* weight_grad = all.data() + rows * width;
    layer_norm_backward<T>(rows, width, {all.data(), weight_grad, weight_grad + width}, grad.data(), input.data(),
                           means.data(), scales.data(), weight.data());
    return all;
  }

  int64_t rows, width;
  std::vector<T> input, weight, bias, grad, out, means, scales;
};

TEST(LayerNorm, MatchesItsDefinitionFarFromZero) {
  for_each_configuration([] {
    Normalisation<float> norm(1, 77);
    norm.forward();
    const double mean = std::accumulate(norm.input.begin(), norm.input.end(), 0.0) / 77;
    double variance = 0;
    for (const float x : norm.input) variance += (x - mean) * (x - mean) / 77;
    for (int i = 0; i < 77; ++i) {
      ASSERT_NEAR(
          norm.out[i], (norm.input[i] - mean) / std::sqrt(variance + 1e-5) * norm.weight[i] + norm.bias[i], 1e-4);
    }
  });
}

TEST(LayerNorm, GradientsMatchFiniteDifferences) {
  Normalisation<double> norm(35, 11);
  std::vector<double> expected;
  for (std::vector<double>* array : {&norm.input, &norm.weight, &norm.bias}) {
    for (double& value : *array) {
      const double before = value;
      value = before + 1e-5;
      const double above = norm.forward();
      value = before - 1e-5;
      expected.push_back((above - norm.forward()) / 2e-5);
      value = before;
    }
  }
  norm.forward();
  for_each_configuration([&] { EXPECT_LE(largest_difference(norm.backward(), expected), 1e-6); });
}

TEST(LayerNorm, GradientsDoNotDependOnThreads) {
  Normalisation<float> norm(300, 131);
  norm.forward();
  std::vector<float> first;
  for_each_configuration([&] {
    if (num_threads() == 1) first = norm.backward();
    EXPECT_TRUE(norm.backward() == first);
  });
}

TEST(LayerNorm, ParameterGradientsOfNoRowsAreZero) {
  EXPECT_EQ(Normalisation<float>(0, 3).backward(), std::vector<float>(6, 0));
}

}  // namespace
}  // namespace pullback::kernels
