#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "kernels/configurations.h"
#include "kernels/test_array.h"
#include "pullback/base/error.h"
#include "pullback/kernels/softmax.h"
#include "pullback/kernels/softmax_columns.h"

namespace pullback::kernels {
namespace {

template <class T>
void expect_softmax_family(int64_t rows, int64_t width, double tolerance) {
  const int64_t count = rows * width;
  std::vector<T> logits = uniform_values<T>(count, 10, 20);
  if (width > 1) logits[1] = -INFINITY;
  const std::vector<T> grad = uniform_values<T>(count, -1, 1, 2);
  std::vector<int64_t> targets(rows, width - 1);
  targets[1] = -100;

  std::vector<double> probabilities(count), logs(count), softmax_grad(count), log_grad(count), loss_grad(count),
      losses(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t begin = row * width;
    long double total = 0, grad_total = 0, expectation = 0;
    for (int64_t i = begin; i < begin + width; ++i) total += std::exp(double{logits[i]});
    for (int64_t i = begin; i < begin + width; ++i) {
      logs[i] = logits[i] - std::log(total);
      probabilities[i] = std::exp(logs[i]);
      grad_total += grad[i];
      expectation += grad[i] * probabilities[i];
    }
    for (int64_t i = begin; i < begin + width; ++i) {
      softmax_grad[i] = probabilities[i] * (grad[i] - expectation);
      log_grad[i] = grad[i] - probabilities[i] * grad_total;
      if (row != 1) loss_grad[i] = (probabilities[i] - (i == begin + targets[row] ? 1 : 0)) * grad[row];
    }
    if (row != 1) losses[row] = -logs[begin + targets[row]];
  }

  for_each_configuration([&] {
    std::vector<T> out(count), input_grad(count), row_losses(rows), log_sums(rows);
    for (const bool log : {false, true}) {
      softmax(log, rows, width, out.data(), logits.data());
      softmax_backward(log, rows, width, input_grad.data(), grad.data(), out.data());
      EXPECT_LE(largest_difference(out, log ? logs : probabilities), tolerance);
      EXPECT_LE(largest_difference(input_grad, log ? log_grad : softmax_grad), tolerance);
    }
    cross_entropy(rows, width, row_losses.data(), log_sums.data(), logits.data(), targets.data(), -100);
    cross_entropy_backward(
        rows, width, input_grad.data(), grad.data(), logits.data(), log_sums.data(), targets.data(), -100);
    EXPECT_LE(largest_difference(row_losses, losses), tolerance);
    EXPECT_LE(largest_difference(input_grad, loss_grad), tolerance);
  });
}

TEST(Softmax, MatchesItsDefinitionAtAnyWidth) {
  for (const int64_t width : {1, 7, 10, 65, 5003}) {
    expect_softmax_family<float>(3, width, 3e-6);
    expect_softmax_family<double>(3, width, 1e-14);
  }
}

TEST(Softmax, OfColumnsMatchesItsDefinition) {
  for (const ColumnShape shape : {ColumnShape{2, 3, 5}, {3, 131, 37}, {1, 7, 531}, {1, 600, 70}}) {
    const int64_t count = shape.matrices * shape.rows * shape.columns, size = shape.rows * shape.columns;
    std::vector<float> logits = uniform_values<float>(count, 10, 20);
    logits[1] = -INFINITY;
    const std::vector<float> grad = uniform_values<float>(count, -1, 1, 2);
    std::vector<double> totals(shape.matrices * shape.columns), grad_totals = totals, expectations = totals;
    const auto line = [&](int64_t i) { return i / size * shape.columns + i % shape.columns; };
    for (int64_t i = 0; i < count; ++i) {
      totals[line(i)] += std::exp(double{logits[i]});
      grad_totals[line(i)] += grad[i];
      expectations[line(i)] += grad[i] * std::exp(double{logits[i]});
    }
    for (const bool log : {false, true}) {
      std::vector<double> expected(count), expected_grad(count);
      for (int64_t i = 0; i < count; ++i) {
        const double p = std::exp(double{logits[i]}) / totals[line(i)];
        expected[i] = log ? std::log(p) : p;
        expected_grad[i] =
            log ? grad[i] - p * grad_totals[line(i)] : p * (grad[i] - expectations[line(i)] / totals[line(i)]);
      }
      for_each_configuration([&] {
        std::vector<float> out(count), input_grad(count);
        softmax_columns(log, shape, out.data(), logits.data());
        softmax_columns_backward(log, shape, input_grad.data(), grad.data(), out.data());
        EXPECT_LE(largest_difference(out, expected), 3e-6);
        EXPECT_LE(largest_difference(input_grad, expected_grad), 3e-6);
      });
    }
  }
}

TEST(Softmax, SurvivesHugeLogitsAndSpreadsNan) {
  for_each_configuration([] {
    const std::vector<float> logits = {1e30F, 1e30F, 0, NAN, -INFINITY, -INFINITY};
    std::vector<float> out(6);
    softmax(true, 3, 2, out.data(), logits.data());
    EXPECT_FLOAT_EQ(out[0], std::log(0.5F));
    EXPECT_TRUE(std::isnan(out[2]));
    EXPECT_TRUE(std::isnan(out[4]));
  });
}

TEST(CrossEntropy, RejectsATargetOutOfBounds) {
  const std::vector<float> logits(3);
  float loss = 0;
  float log_sum = 0;
  for (const int64_t target : {-1, 3})
    EXPECT_THROW(cross_entropy(1, 3, &loss, &log_sum, logits.data(), &target, -100), IndexError);
}

}  // namespace
}  // namespace pullback::kernels
