#include "pullback/nn/layers.h"

#include <cmath>

#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/dropout/dropout.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/nn/norm/layer_norm.h"
#include "pullback/ops/random/rand.h"

namespace pullback::nn {

Linear::Linear(int64_t inputs, int64_t outputs, const LinearOptions& options) {
  const double bound = inputs > 0 ? 1 / std::sqrt(inputs) : 0;
  weight = uniform_(empty({outputs, inputs}, options.tensors), -bound, bound).requires_grad_();
  if (options.bias) bias = uniform_(empty({outputs}, options.tensors), -bound, bound).requires_grad_();
}

Tensor Linear::operator()(const Tensor& input) const { return linear(input, weight, bias); }

Embedding::Embedding(int64_t count, int64_t width, const EmbeddingOptions& options)
    : weight(randn({count, width}, options.tensors)), padding_index(options.padding_index) {
  if (padding_index) weight[*padding_index].zero_();
  weight.requires_grad_();
}

Tensor Embedding::operator()(const Tensor& ids) const { return embedding(ids, weight, padding_index); }

LayerNorm::LayerNorm(ShapeRef shape, const LayerNormOptions& options)
    : weight(ones(shape, options.tensors).requires_grad_()), eps(options.eps) {
  if (options.bias) bias = zeros(shape, options.tensors).requires_grad_();
}

Tensor LayerNorm::operator()(const Tensor& input) const { return layer_norm(input, weight.shape(), weight, bias, eps); }

Tensor Dropout::operator()(const Tensor& input) const { return dropout(input, probability, is_training()); }

}  // namespace pullback::nn
