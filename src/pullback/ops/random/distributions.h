// Draws from distributions that are built on the uniform and the normal one. A null generator means the default one.
#pragma once

#include "pullback/core/generator.h"
#include "pullback/core/tensor.h"

namespace pullback {

/// One draw for each pair of a mean and a deviation. Its gradient in both is zero.
Tensor normal(const Operand& mean, const Operand& std, Generator* generator = nullptr);
Tensor poisson(const Tensor& rates, Generator* generator = nullptr);
/// Gamma(shape, 1). The gradient is that of the quantile which was drawn.
Tensor standard_gamma(const Tensor& shapes, Generator* generator = nullptr);
const Tensor& exponential_(const Tensor& target, double rate = 1, Generator* generator = nullptr);

const Tensor& cauchy_(const Tensor& target, double median = 0, double sigma = 1, Generator* generator = nullptr);
const Tensor& geometric_(const Tensor& target, double p, Generator* generator = nullptr);
const Tensor& log_normal_(const Tensor& target, double mean = 1, double std = 2, Generator* generator = nullptr);
/// Whole numbers in [low, high). Without `high`, up to the largest below which the dtype holds them all.
const Tensor& random_(const Tensor& target, int64_t low = 0, std::optional<int64_t> high = {},
                      Generator* generator = nullptr);

namespace detail {

/// Float64 draws at the rate 1, one for each element of `prototype`.
Tensor standard_exponential(const Tensor& prototype, Generator* generator);

}  // namespace detail
}  // namespace pullback
