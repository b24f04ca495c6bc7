// Comparisons, logic, and tests for NaN and infinity. The results are bool.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor eq(const Operand& input, const Operand& other);
Tensor ne(const Operand& input, const Operand& other);
Tensor lt(const Operand& input, const Operand& other);
Tensor le(const Operand& input, const Operand& other);
Tensor gt(const Operand& input, const Operand& other);
Tensor ge(const Operand& input, const Operand& other);

Tensor logical_and(const Operand& input, const Operand& other);
Tensor logical_or(const Operand& input, const Operand& other);
Tensor logical_xor(const Operand& input, const Operand& other);
Tensor logical_not(const Tensor& input);

Tensor isnan(const Tensor& input);
Tensor isinf(const Tensor& input);
Tensor isfinite(const Tensor& input);
/// |input - other| <= atol + rtol * |other|, or equal.
Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);

bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false);
/// Whether the shapes and all the values are the same.
bool equal(const Tensor& input, const Tensor& other);

// Each takes a tensor on at least one side, so that numbers and sizes still compare as themselves.
#define PULLBACK_COMPARISON(symbol, function)                                                \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return function(a, b); } \
  inline Tensor operator symbol(const Tensor& a, Scalar b) { return function(a, b); }        \
  inline Tensor operator symbol(Scalar a, const Tensor& b) { return function(a, b); }
PULLBACK_COMPARISON(==, eq)
PULLBACK_COMPARISON(!=, ne)
PULLBACK_COMPARISON(<, lt)
PULLBACK_COMPARISON(<=, le)
PULLBACK_COMPARISON(>, gt)
PULLBACK_COMPARISON(>=, ge)
#undef PULLBACK_COMPARISON

}  // namespace pullback
