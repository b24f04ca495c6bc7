// Ops that count, or weigh, the values in each of a set of bins.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor bincount(const Tensor& input, const Tensor& weights = {}, int64_t least = 0);
/// Counts in equal bins. Bounds that are equal stand for the extremes of the input.
Tensor histc(const Tensor& input, int64_t bins = 100, double least = 0, double most = 0);
/// `ranges`, if defined, holds a lower and an upper bound for each coordinate.
Tensors histogram_edges(const Tensor& input, IntList bins, const Tensor& ranges = {});
/// Counts the points in the last axis of `input`. Each bin holds its lower edge, and the last its upper one too.
Tensor histogramdd(const Tensor& input, TensorList edges, const Tensor& weights = {}, bool density = false);

}  // namespace pullback
