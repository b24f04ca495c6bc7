// Shorthand for tests of tensors.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "pullback/pullback.h"
#include "support/error_message.h"

namespace pullback::test {

using Numbers = std::vector<double>;

inline Tensor leaf(const Numbers& values) { return tensor(values).requires_grad_(); }
inline Numbers numbers(const Tensor& values) { return values.to_vector<double>(); }

inline Tensor random_doubles(ShapeRef shape) {
  static Generator generator(1);
  return randn(shape, {.dtype = DType::float64}, &generator);
}

inline testing::AssertionResult near(const Tensor& actual, const Tensor& expected, double tolerance = 1e-9) {
  if (actual.shape() == expected.shape() && allclose(actual, expected, tolerance, tolerance))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << testing::PrintToString(numbers(actual)) << " is not near "
                                     << testing::PrintToString(numbers(expected));
}

}  // namespace pullback::test
