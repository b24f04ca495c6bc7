// Means, variances and standard deviations. Each reduces `axes`, or every axis if the list is empty.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor mean(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Divides by the count less `correction`.
Tensor var(const Tensor& input, IntList axes = {}, double correction = 1, bool keepdim = false);
/// The gradient is 0 where the deviation is.
Tensor stddev(const Tensor& input, IntList axes = {}, double correction = 1, bool keepdim = false);

Tensor nanmean(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
std::pair<Tensor, Tensor> var_mean(const Tensor& input, IntList axes = {}, double correction = 1, bool keepdim = false);
std::pair<Tensor, Tensor> std_mean(const Tensor& input, IntList axes = {}, double correction = 1, bool keepdim = false);

}  // namespace pullback
