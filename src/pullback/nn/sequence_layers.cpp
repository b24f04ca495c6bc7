#include "pullback/nn/sequence_layers.h"

#include <cmath>

#include "pullback/nn/init.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/nn/attention/multi_head.h"
#include "pullback/ops/nn/recurrent/recurrent.h"

namespace pullback::nn {

Rnn::Rnn(Cell cell, int64_t inputs, int64_t width, const RnnOptions& options) : cell(cell), options(options) {
  check<ValueError>(width > 0 && options.layers > 0,
                    "Rnn: expected a positive width and number of layers, got {} and {}", width, options.layers);
  const int64_t directions = options.bidirectional ? 2 : 1, sums = gate_count(cell) * width;
  const double bound = 1 / std::sqrt(width);
  const auto drawn = [&](ShapeRef shape) -> Tensor {
    return init::uniform_(empty(shape, options.tensors), -bound, bound).requires_grad_();
  };
  for (int64_t i = 0; i < options.layers * directions; ++i) {
    weights.push_back({drawn({sums, i < directions ? inputs : directions * width}), drawn({sums, width}), drawn({sums}),
                       drawn({sums})});
  }
}

RecurrentResult Rnn::operator()(const Tensor& input, const RecurrentState& state) const {
  return recurrent(cell, input, state, weights, {options.bidirectional, is_training() ? options.dropout : 0});
}

Members Rnn::members() const {
  const size_t directions = options.bidirectional ? 2 : 1;
  Members all;
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string place = fmt::format("_l{}{}", i / directions, i % directions == 0 ? "" : "_reverse");
    all.emplace_back("weight_ih" + place, weights[i].input);
    all.emplace_back("weight_hh" + place, weights[i].hidden);
    all.emplace_back("bias_ih" + place, weights[i].input_bias);
    all.emplace_back("bias_hh" + place, weights[i].hidden_bias);
  }
  return all;
}

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options)
    : input_weight(init::xavier_uniform_(empty({3 * width, width}, options.tensors)).requires_grad_()),
      input_bias(zeros({3 * width}, options.tensors).requires_grad_()),
      output(width, width, {.tensors = options.tensors}),
      heads(heads) {
  check<ValueError>(
      heads > 0 && width % heads == 0, "MultiheadAttention: cannot cut a width of {} into {} heads", width, heads);
  init::constant_(output.bias, 0);
}

MultiHeadResult MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                               MultiHeadOptions options) const {
  if (!is_training()) options.dropout = 0;
  return multi_head_attention(
      query, key, value, heads, {input_weight, input_bias, output.weight, output.bias}, options);
}

}  // namespace pullback::nn
