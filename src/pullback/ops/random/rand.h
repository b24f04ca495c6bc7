// Uniform and normal random tensors, and draws of integers. A null generator means the default one.
#pragma once

#include "pullback/core/generator.h"
#include "pullback/core/tensor.h"

namespace pullback {

/// Uniform in [0, 1).
Tensor rand(ShapeRef shape, TensorOptions options = {}, Generator* generator = nullptr);
Tensor randn(ShapeRef shape, TensorOptions options = {}, Generator* generator = nullptr);
/// Uniform in [low, high); int64 unless another dtype is given.
Tensor randint(int64_t low, int64_t high, ShapeRef shape, TensorOptions options = {}, Generator* generator = nullptr);
Tensor randperm(SymInt count, TensorOptions options = {}, Generator* generator = nullptr);

/// Ones with the given probabilities, and zeros elsewhere.
Tensor bernoulli(const Tensor& probabilities, Generator* generator = nullptr);
/// Draws positions from each row of non-negative weights.
Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement = false, Generator* generator = nullptr);

const Tensor& uniform_(const Tensor& target, double low = 0, double high = 1, Generator* generator = nullptr);
const Tensor& normal_(const Tensor& target, double mean = 0, double std = 1, Generator* generator = nullptr);

Tensor rand_like(const Tensor& prototype, TensorOptions options = {}, Generator* generator = nullptr);
Tensor randn_like(const Tensor& prototype, TensorOptions options = {}, Generator* generator = nullptr);
Tensor randint_like(const Tensor& prototype, int64_t low, int64_t high, TensorOptions options = {},
                    Generator* generator = nullptr);

namespace detail {

/// A bool tensor shaped like `prototype`, in which each element is true with the given probability.
Tensor bernoulli_mask(const Tensor& prototype, double probability, Generator* generator);

}  // namespace detail
}  // namespace pullback
