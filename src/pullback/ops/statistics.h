// Means, deviations and norms over `axes`, or over every axis if the list is empty.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor mean(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Divides by the count less `correction`.
Tensor var(const Tensor& input, IntList axes = {}, double correction = 1, bool keepdim = false);
/// The gradient is 0 where the deviation is.
Tensor stddev(const Tensor& input, IntList axes = {}, double correction = 1, bool keepdim = false);
/// The gradient is 0 where the norm is.
Tensor vector_norm(const Tensor& input, double order = 2, IntList axes = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});
Tensor logsumexp(const Tensor& input, IntList axes = {}, bool keepdim = false);

}  // namespace pullback
