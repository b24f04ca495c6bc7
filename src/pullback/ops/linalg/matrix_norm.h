// The norms of matrices, and condition numbers.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback::linalg {

// No `axes` means the last two.

/// The largest or smallest sum of magnitudes in a column (±1) or a row (±inf), or singular value (±2).
Tensor matrix_norm(const Tensor& a, double order, IntList axes = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});
/// Frobenius's norm, "fro", or the sum of the singular values, "nuc".
Tensor matrix_norm(const Tensor& a, std::string_view order = "fro", IntList axes = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

/// The norm of `a` times that of its inverse. Only for the orders ±2 need `a` not be square.
Tensor cond(const Tensor& a, double order = 2);
Tensor cond(const Tensor& a, std::string_view order);

/// `matrix_norm` if there are an order and two axes, and otherwise `vector_norm`.
Tensor norm(const Tensor& input, std::optional<double> order = {}, IntList axes = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

}  // namespace pullback::linalg
