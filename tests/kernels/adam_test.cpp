#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/kernels/adam.h"

namespace pullback::kernels {
namespace {

struct AdamState {
  explicit AdamState(int64_t count)
      : weight(uniform_values<double>(count, -1, 1, 1)),
        grad(uniform_values<double>(count, -1, 1, 2)),
        mean(uniform_values<double>(count, -1, 1, 3)),
        square(uniform_values<double>(count, 0, 1, 4)),
        largest(uniform_values<double>(count, 0, 1, 5)) {}

  AdamArrays<double> arrays(int64_t step, bool amsgrad) {
    return {std::ssize(weight),
            step,
            weight.data(),
            grad.data(),
            mean.data(),
            square.data(),
            amsgrad ? largest.data() : nullptr};
  }

  std::vector<double> weight, grad, mean, square, largest;
};

void textbook_adam(const AdamSettings& s, const AdamArrays<double>& a) {
  for (int64_t i = 0; i < a.count; ++i) {
    const double grad = (s.maximize ? -a.grad[i] : a.grad[i]) + (s.decoupled ? 0 : s.weight_decay * a.weight[i]);
    if (s.decoupled) a.weight[i] -= s.learning_rate * s.weight_decay * a.weight[i];
    a.mean[i] = s.beta1 * a.mean[i] + (1 - s.beta1) * grad;
    double square = a.square_mean[i] = s.beta2 * a.square_mean[i] + (1 - s.beta2) * grad * grad;
    if (a.largest_square_mean != nullptr)
      square = a.largest_square_mean[i] = std::max(a.largest_square_mean[i], square);
    a.weight[i] -= s.learning_rate * a.mean[i] / (1 - std::pow(s.beta1, a.step)) /
                   (std::sqrt(square / (1 - std::pow(s.beta2, a.step))) + s.eps);
  }
}

TEST(Adam, MatchesTheTextbookUpdate) {
  const std::vector<AdamState> before = {AdamState(3), AdamState(0), AdamState(13001), AdamState(65)};
  for (const bool variant : {false, true}) {
    const AdamSettings settings{0.1, 0.9, 0.99, 1e-3, 0.2, !variant, variant};
    std::vector<AdamState> expected = before;
    for (int i = 0; i < 4; ++i) textbook_adam(settings, expected[i].arrays(i + 1, variant));
    for_each_configuration([&] {
      std::vector<AdamState> states = before;
      std::vector<AdamArrays<double>> arrays(4);
      for (int i = 0; i < 4; ++i) arrays[i] = states[i].arrays(i + 1, variant);
      adam<double>(settings, arrays);
      for (int i = 0; i < 4; ++i) {
        for (const auto array : {&AdamState::weight, &AdamState::mean, &AdamState::square, &AdamState::largest}) {
          EXPECT_LE(largest_difference(states[i].*array, expected[i].*array), 1e-13);
        }
      }
    });
  }
}

}  // namespace
}  // namespace pullback::kernels
