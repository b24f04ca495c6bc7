#include "pullback/ops/nn/recurrent/recurrent.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/activation/relu.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/nn/dropout/dropout.h"
#include "pullback/ops/nn/recurrent/lstm_primitives.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/autocast.h"

namespace pullback {
namespace {

using namespace detail;

/// The input's share of the gates. Only a GRU needs its two biases apart.
Tensor input_gates(Cell cell, const Tensor& input, const CellWeights& weights) {
  const bool joined = cell != Cell::gru && weights.hidden_bias.defined();
  return linear(input, weights.input, joined ? weights.input_bias + weights.hidden_bias : weights.input_bias);
}

RecurrentState advanced(Cell cell, const Tensor& from_input, const RecurrentState& state, const CellWeights& weights) {
  if (cell == Cell::gru) {
    const SymInt width = state.hidden.shape(1);
    const Tensors x = split_with_sizes(from_input, {2 * width, width}, 1);
    const Tensors h =
        split_with_sizes(linear(state.hidden, weights.hidden, weights.hidden_bias), {2 * width, width}, 1);
    const Tensors gates = chunk(sigmoid(x[0] + h[0]), 2, 1);
    const Tensor fresh = tanh(x[1] + gates[0] * h[1]);
    return {fresh + gates[1] * (state.hidden - fresh)};
  }
  const Tensor sums = from_input + linear(state.hidden, weights.hidden);
  if (cell != Cell::lstm) return {cell == Cell::tanh ? tanh(sums) : relu(sums)};
  const auto [hidden, memory] = lstm_state_after(sums, state.cell);
  return {weights.projection.defined() ? linear(hidden, weights.projection) : hidden, memory};
}

/// The state, or zeros, with `leading` sizes before its width.
RecurrentState checked_state(Cell cell, const Tensor& input, const RecurrentState& state, const CellWeights& weights,
                             ShapeRef leading) {
  const Tensor &recurring = weights.hidden, &projection = weights.projection;
  check(
      weights.input.dim() == 2 && recurring.dim() == 2 && weights.input.shape(0) == recurring.shape(0) &&
          recurring.shape(0) > 0 &&
          recurring.shape(0) == gate_count(cell) * (projection.defined() ? projection.shape(-1) : recurring.shape(1)) &&
          weights.input_bias.defined() == weights.hidden_bias.defined(),
      "recurrent: weights of shapes {} and {} do not fit {} gate(s)", weights.input.shape(), recurring.shape(),
      gate_count(cell));
  check(input.shape(-1) == weights.input.shape(1), "input.size(-1) must be equal to input_size. Expected {}, got {}",
        weights.input.shape(1), input.shape(-1));
  const auto checked = [&](const Tensor& given, SymInt width) {
    Shape shape = leading.copy();
    shape.push_back(width);
    if (!given.defined()) return new_zeros(input, shape);
    check(given.shape() == shape, "Expected hidden size {}, got {}", shape, given.shape());
    return given;
  };
  return {checked(state.hidden, recurring.shape(1)),
          cell == Cell::lstm ? checked(state.cell, recurring.shape(0) / 4) : Tensor()};
}

/// Runs all the steps of an LSTM as one op. Half dtypes are computed in float32.
RecurrentResult fused_sweep(const Tensor& gates, const RecurrentState& state, const Tensor& weight, bool backwards) {
  const Autocast off(std::nullopt);
  const DType wide = compute_dtype(gates.dtype()), dtype = gates.dtype();
  for (const Tensor* each : {&state.hidden, &state.cell, &weight}) {
    check(is_inexact(dtype) && compute_dtype(each->dtype()) == wide,
          "LSTM: the input is {}, but a state or weight is {}", dtype, each->dtype());
  }
  const Tensors results = lstm_sweep_op.results(
      (backwards ? flip(gates, 0) : gates).to(wide), state.hidden.to(wide), state.cell.to(wide), weight.to(wide));
  const Tensor outputs = results[0].to(dtype);
  return {backwards ? flip(outputs, 0) : outputs, {outputs[-1], results[1].to(dtype)}};
}

/// One layer in one direction. All steps share one product with the input weights.
RecurrentResult swept(Cell cell, const Tensor& input, RecurrentState state, const CellWeights& weights,
                      IntList batch_sizes, bool backwards) {
  const Tensor gates = input_gates(cell, input, weights);
  if (cell == Cell::lstm && batch_sizes.empty() && !weights.projection.defined())
    return fused_sweep(gates, state, weights.hidden, backwards);
  const Tensors steps = batch_sizes.empty() ? unbind(gates) : split_with_sizes(gates, batch_sizes);
  const SymInt batch = state.hidden.shape(0);
  Tensors outputs(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const size_t t = backwards ? steps.size() - 1 - i : i;
    const SymInt active = steps[t].shape(0);
    // A sequence that has ended, or has yet to start, keeps its state.
    const auto head = [&](const Tensor& all) {
      return all.defined() && active != batch ? all.narrow(0, 0, active) : all;
    };
    const auto merged = [&](const Tensor& fresh, const Tensor& all) {
      return all.defined() && active != batch ? cat({fresh, all.narrow(0, active, batch - active)}) : fresh;
    };
    const RecurrentState next = advanced(cell, steps[t], {head(state.hidden), head(state.cell)}, weights);
    outputs[t] = next.hidden;
    state = {merged(next.hidden, state.hidden), merged(next.cell, state.cell)};
  }
  return {batch_sizes.empty() ? stack(outputs) : cat(outputs), state};
}

Cell cell_named(std::string_view mode) {
  if (mode == "LSTM") return Cell::lstm;
  if (mode == "GRU") return Cell::gru;
  check<ValueError>(mode == "RNN_TANH" || mode == "RNN_RELU", "unrecognized RNN mode: {}", mode);
  return mode == "RNN_TANH" ? Cell::tanh : Cell::relu;
}

Tensors recurrent_by_name(const Tensor& input, const Tensor& hidden, const Tensor& cell, TensorList flat,
                          std::string_view mode, bool bias, bool projection, bool bidirectional, double dropout,
                          IntList batch_sizes) {
  const size_t each = 2 + (bias ? 2 : 0) + (projection ? 1 : 0);
  check(flat.size() % each == 0, "recurrent: got {} weights, but each layer has {}", flat.size(), each);
  std::vector<CellWeights> weights;
  for (size_t i = 0; i < flat.size(); i += each) {
    weights.push_back({flat[i], flat[i + 1], bias ? flat[i + 2] : Tensor(), bias ? flat[i + 3] : Tensor(),
                       projection ? flat[i + each - 1] : Tensor()});
  }
  const auto [output, state] = recurrent(
      cell_named(mode), input, {hidden, cell}, weights,
      {bidirectional, dropout, {batch_sizes.begin(), batch_sizes.end()}});
  return state.cell.defined() ? Tensors{output, state.hidden, state.cell} : Tensors{output, state.hidden};
}

const Op recurrent_composites[] = {
    composite<recurrent_by_name>(
        "_recurrent",
        "Tensor input, Tensor? hidden, Tensor? cell, Tensor[] weights, str mode, bool bias, "
        "bool projection, bool bidirectional, float dropout, int[]? batch_sizes"),
    composite(
        "_recurrent_step",
        "Tensor input, Tensor? hidden, Tensor? cell, Tensor w_ih, Tensor w_hh, Tensor? b_ih, Tensor? b_hh, str mode",
        [](const Tensor& input, const Tensor& hidden, const Tensor& cell, const Tensor& w_ih, const Tensor& w_hh,
           const Tensor& b_ih, const Tensor& b_hh, std::string_view mode) {
          const RecurrentState next = recurrent_step(cell_named(mode), input, {hidden, cell}, {w_ih, w_hh, b_ih, b_hh});
          return next.cell.defined() ? Tensors{next.hidden, next.cell} : Tensors{next.hidden};
        }),
};

}  // namespace

RecurrentState recurrent_step(Cell cell, const Tensor& input, const RecurrentState& state, const CellWeights& weights) {
  check<ValueError>(input.dim() == 2, "recurrent_step: expected [batch, inputs], got shape {}", input.shape());
  const RecurrentState start = checked_state(cell, input, state, weights, input.shape(0));
  return advanced(cell, input_gates(cell, input, weights), start, weights);
}

RecurrentResult recurrent(Cell cell, const Tensor& input, const RecurrentState& state, ListRef<CellWeights> weights,
                          const RecurrentOptions& options) {
  const std::vector<int64_t>& sizes = options.batch_sizes;
  const int64_t directions = options.bidirectional ? 2 : 1, count = std::ssize(weights);
  check(count > 0 && count % directions == 0, "recurrent: {} sets of weights do not make layers of {} direction(s)",
        count, directions);
  check(input.dim() == (sizes.empty() ? 3 : 2) && input.shape(0) > 0,
        "recurrent: expected a sequence of at least one step, got shape {}", input.shape());
  check(std::ranges::is_sorted(sizes, std::greater{}), "recurrent: the batch sizes {} must not grow", ShapeRef(sizes));
  const RecurrentState start =
      checked_state(cell, input, state, weights[0], {count, sizes.empty() ? input.shape(1) : sizes[0]});
  Tensor x = input;
  Tensors hiddens, cells;
  for (int64_t first = 0; first < count; first += directions) {
    if (first > 0) x = dropout(x, options.dropout);
    Tensors outputs;
    for (int64_t i = first; i < first + directions; ++i) {
      const RecurrentState own = checked_state(
          cell, x, {start.hidden[i], cell == Cell::lstm ? start.cell[i] : Tensor()}, weights[i], start.hidden.shape(1));
      const auto [output, last] = swept(cell, x, own, weights[i], sizes, i > first);
      outputs.push_back(output);
      hiddens.push_back(last.hidden);
      cells.push_back(last.cell);
    }
    x = directions == 1 ? outputs[0] : cat(outputs, -1);
  }
  return {x, {stack(hiddens), cell == Cell::lstm ? stack(cells) : Tensor()}};
}

}  // namespace pullback
