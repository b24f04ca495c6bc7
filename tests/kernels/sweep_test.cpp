#include "pullback/kernels/recurrent/sweep.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/configurations.h"

namespace pullback::kernels {
namespace {

struct SweepCase {
  RecurrentCell cell;
  std::vector<int64_t> sizes;
  int64_t width;
  int64_t outputs = width;
  bool backwards = false;

  int64_t rows() const { return std::reduce(sizes.begin(), sizes.end()); }
  int64_t wide() const { return gates_of(cell) * width; }
  bool is_lstm() const { return cell == RecurrentCell::lstm; }
};

using Values = std::vector<double>;
enum SweepOperand : uint8_t { kSums, kHidden, kCell, kWeight, kBias, kProjection, kOperands };
template <class T>
using SweepArrays = std::array<std::vector<T>, kOperands>;

Values drawn_values(int64_t count, unsigned seed, double most = 1) {
  std::minstd_rand random(seed);
  std::uniform_real_distribution<double> uniform(-most, most);
  Values values(count);
  for (double& value : values) value = uniform(random);
  return values;
}

SweepArrays<double> drawn_operands(const SweepCase& c, unsigned seed) {
  const double small = 1 / std::sqrt(c.width);
  return {drawn_values(c.rows() * c.wide(), seed + 1),
          drawn_values(c.sizes[0] * c.outputs, seed + 2),
          drawn_values(c.is_lstm() ? c.sizes[0] * c.width : 0, seed + 3),
          drawn_values(c.wide() * c.outputs, seed + 4, small),
          drawn_values(c.cell == RecurrentCell::gru ? c.wide() : 0, seed + 5),
          drawn_values(c.outputs != c.width ? c.outputs * c.width : 0, seed + 6, small)};
}

/// The hidden state after each row's step, followed by the last cell state, straight from the definitions.
Values naive_sweep(const SweepCase& c, SweepArrays<double> in) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const int64_t steps = std::ssize(c.sizes), width = c.width;
  Values out(c.rows() * c.outputs), h(c.wide()), inner(width);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = c.backwards ? steps - 1 - i : i;
    for (int64_t s = 0; s < c.sizes[t]; ++s) {
      const int64_t row = std::reduce(c.sizes.begin(), c.sizes.begin() + t, s);
      double* const hidden = &in[kHidden][s * c.outputs];
      const double* const x = &in[kSums][row * c.wide()];
      for (int64_t j = 0; j < c.wide(); ++j)
        h[j] = std::inner_product(
            hidden, hidden + c.outputs, &in[kWeight][j * c.outputs], in[kBias].empty() ? 0 : in[kBias][j]);
      for (int64_t j = 0; j < width; ++j) {
        const auto sum = [&](int64_t gate) { return x[gate * width + j] + h[gate * width + j]; };
        if (c.is_lstm()) {
          double& cell = in[kCell][s * width + j];
          cell = sigmoid(sum(1)) * cell + sigmoid(sum(0)) * std::tanh(sum(2));
          inner[j] = sigmoid(sum(3)) * std::tanh(cell);
        } else if (c.cell == RecurrentCell::gru) {
          const double fresh = std::tanh(x[2 * width + j] + sigmoid(sum(0)) * h[2 * width + j]);
          inner[j] = std::lerp(fresh, hidden[j], sigmoid(sum(1)));
        } else {
          inner[j] = c.cell == RecurrentCell::tanh ? std::tanh(sum(0)) : std::max(sum(0), 0.0);
        }
      }
      for (int64_t j = 0; j < c.outputs; ++j) {
        out[row * c.outputs + j] = hidden[j] =
            c.outputs == width ? inner[j]
                               : std::inner_product(inner.begin(), inner.end(), &in[kProjection][j * width], 0.0);
      }
    }
  }
  out.insert(out.end(), in[kCell].begin(), in[kCell].end());
  return out;
}

template <class T>
void expect_naive_sweep(const SweepCase& c) {
  SCOPED_TRACE(testing::Message() << gates_of(c.cell) << " gates of width " << c.width << ", " << c.sizes.size()
                                  << " steps of " << c.sizes[0] << ", backwards " << c.backwards);
  const SweepArrays<double> exact = drawn_operands(c, 0), directions = drawn_operands(c, 10);
  const Values expected = naive_sweep(c, exact), upstream = drawn_values(std::ssize(expected), 20);
  SweepArrays<T> in;
  std::array<double, kOperands> slopes = {};
  for (size_t i = 0; i < kOperands; ++i) {
    in[i].assign(exact[i].begin(), exact[i].end());
    for (const double step : {1e-7, -1e-7}) {
      SweepArrays<double> moved = exact;
      for (size_t j = 0; j < moved[i].size(); ++j) moved[i][j] += step * directions[i][j];
      if (!moved[i].empty())
        slopes[i] +=
            std::inner_product(upstream.begin(), upstream.end(), naive_sweep(c, moved).begin(), 0.0) / (2 * step);
    }
  }

  const int64_t batch = c.sizes[0], rows = c.rows();
  const auto data = [](std::vector<T>& array) { return array.empty() ? nullptr : array.data(); };
  for_each_configuration([&] {
    std::vector<T> out(rows * c.outputs), gates(rows * c.wide()), hiddens((rows + batch) * c.outputs);
    std::vector<T> cells(gates_of(c.cell) > 1 ? (rows + (c.is_lstm() ? batch : 0)) * c.width : 0);
    const auto problem = [&]<class Record>(Record*) {
      return Sweep<T, Record>{
          c.cell,          std::ssize(c.sizes),
          batch,           c.width,
          c.outputs,       c.sizes,
          c.backwards,     data(in[kWeight]),
          data(in[kBias]), data(in[kProjection]),
          data(gates),     data(hiddens),
          data(cells)};
    };
    sweep<T>(problem(gates.data()), data(in[kSums]), data(in[kHidden]), data(in[kCell]), out.data());
    out.insert(out.end(), cells.end() - std::ssize(in[kCell]), cells.end());
    double error = 0;
    for (size_t i = 0; i < out.size(); ++i) error += std::abs(out[i] - expected[i]);
    EXPECT_LT(error / out.size(), 10 * std::numeric_limits<T>::epsilon());

    const std::vector<T> grad(upstream.begin(), upstream.begin() + rows * c.outputs);
    SweepArrays<T> grads = in;
    grads[kCell].assign(upstream.begin() + rows * c.outputs, upstream.end());
    sweep_backward<T>(problem(grad.data()), grad.data(),
                      {data(grads[0]), data(grads[1]), data(grads[2]), data(grads[3]), data(grads[4]), data(grads[5])});
    for (size_t i = 0; i < kOperands; ++i)
      EXPECT_NEAR(std::inner_product(grads[i].begin(), grads[i].end(), directions[i].begin(), 0.0), slopes[i], 1e-3)
          << i;
  });
}

template <class T>
class SweepKernel : public testing::Test {};
using SweepTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(SweepKernel, SweepTypes);

constexpr RecurrentCell kCells[] = {RecurrentCell::tanh, RecurrentCell::relu, RecurrentCell::lstm, RecurrentCell::gru};

TYPED_TEST(SweepKernel, MatchesTheDefinitionAtRaggedSizes) {
  for (const RecurrentCell cell : kCells) {
    for (const bool backwards : {false, true}) {
      expect_naive_sweep<TypeParam>({cell, {1, 1, 1}, 1, 1, backwards});
      expect_naive_sweep<TypeParam>({cell, {3, 2}, 19, 19, backwards});
      expect_naive_sweep<TypeParam>({cell, {53, 50, 7, 7, 1}, 21, 21, backwards});
    }
  }
}

TYPED_TEST(SweepKernel, ProjectsAnLstm) {
  for (const bool backwards : {false, true}) {
    expect_naive_sweep<TypeParam>({RecurrentCell::lstm, {2}, 9, 4, backwards});
    expect_naive_sweep<TypeParam>({RecurrentCell::lstm, {9, 8, 3, 3}, 70, 17, backwards});
  }
}

TYPED_TEST(SweepKernel, SharesTheStepsOfAWideLayerAmongThreads) {
  expect_naive_sweep<TypeParam>({RecurrentCell::lstm, {5, 4, 1}, 190});
  expect_naive_sweep<TypeParam>({RecurrentCell::gru, {5, 4, 1}, 215, 215, true});
}

}  // namespace
}  // namespace pullback::kernels
