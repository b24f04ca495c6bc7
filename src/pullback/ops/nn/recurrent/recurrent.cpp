#include "pullback/ops/nn/recurrent/recurrent.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/dropout/dropout.h"
#include "pullback/ops/nn/recurrent/sweeps.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/support/autocast.h"

namespace pullback {
namespace {

using namespace detail;

/// All steps share one product with the input weights. Only a GRU needs its two biases apart.
Recurrence recurrence_from(Cell cell, const Tensor& input, const RecurrentState& state, const CellWeights& weights) {
  const bool joined = cell != Cell::gru && weights.hidden_bias.defined();
  return {.sums = linear(input, weights.input, joined ? weights.input_bias + weights.hidden_bias : weights.input_bias),
          .hidden = state.hidden,
          .cell = state.cell,
          .weight = weights.hidden,
          .bias = joined ? Tensor() : weights.hidden_bias,
          .projection = weights.projection,
          .kind = cell};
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

/// One layer in one direction. Half dtypes are computed in float32.
RecurrentResult swept(Recurrence r) {
  const Autocast off(std::nullopt);
  const DType dtype = r.sums.dtype(), wide = compute_dtype(dtype);
  // Under autocast, a state that is carried by pointwise ops alone keeps its precision, but for a plain LSTM's.
  const bool is_plain = r.batch_sizes.empty() && !r.projection.defined();
  const DType carried =
      r.kind == Cell::gru ? promote_types(dtype, r.hidden.dtype())
      : r.kind == Cell::lstm && !is_plain
          ? promote_types(dtype, r.cell.dtype())
          : dtype;
  for (Tensor* each : {&r.sums, &r.hidden, &r.cell, &r.weight, &r.bias, &r.projection}) {
    if (!each->defined()) continue;
    check(is_inexact(dtype) && compute_dtype(each->dtype()) == wide,
          "recurrent: the input is {}, but a state or weight is {}", dtype, each->dtype());
    *each = each->to(wide);
  }
  const auto [outputs, last] = fused_sweep(r);
  const DType shown = r.projection.defined() ? dtype : carried;
  return {outputs.to(shown), {last.hidden.to(shown), last.cell.defined() ? last.cell.to(carried) : Tensor()}};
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
  return step_by_formula(recurrence_from(cell, input, start, weights));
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
      Recurrence recurrence = recurrence_from(cell, x, own, weights[i]);
      recurrence.backwards = i > first;
      recurrence.batch_sizes = sizes;
      const auto [output, last] = swept(std::move(recurrence));
      outputs.push_back(output);
      hiddens.push_back(last.hidden);
      cells.push_back(last.cell);
    }
    x = directions == 1 ? outputs[0] : cat(outputs, -1);
  }
  return {x, {stack(hiddens), cell == Cell::lstm ? stack(cells) : Tensor()}};
}

}  // namespace pullback
