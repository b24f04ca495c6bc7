#include "pullback/ops/nn/recurrent/formulas.h"

#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/activation/sigmoid.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"

namespace pullback::detail {
namespace {

/// What one step computes, for the sequences that reach it.
struct StepRecord {
  RecurrentState before;
  Tensors gates = {};  ///< After their activations.
  Tensor inner = {};   ///< An LSTM's hidden state before its projection, or the share of a GRU's state in its new gate.
  RecurrentState after = {};
};

StepRecord take_step(const Recurrence& r, const Tensor& from_input, const RecurrentState& state) {
  StepRecord step{state};
  const Tensor from_state = linear(state.hidden, r.weight, r.bias);
  if (r.kind == Cell::gru) {
    const SymInt width = state.hidden.shape(1);
    const Tensors x = split_with_sizes(from_input, {2 * width, width}, 1);
    const Tensors h = split_with_sizes(from_state, {2 * width, width}, 1);
    step.gates = chunk(sigmoid(x[0] + h[0]), 2, 1);
    step.inner = h[1];
    const Tensor fresh = tanh(x[1] + step.gates[0] * h[1]);
    step.after = {fresh + step.gates[1] * (state.hidden - fresh)};
    step.gates.push_back(fresh);
  } else if (r.kind == Cell::lstm) {
    const Tensors sums = chunk(from_input + from_state, 4, 1);
    step.gates = {sigmoid(sums[0]), sigmoid(sums[1]), tanh(sums[2]), sigmoid(sums[3])};
    const Tensor cell = step.gates[1] * state.cell + step.gates[0] * step.gates[2];
    step.inner = step.gates[3] * tanh(cell);
    step.after = {r.projection.defined() ? linear(step.inner, r.projection) : step.inner, cell};
  } else {
    step.gates = {r.kind == Cell::tanh ? tanh(from_input + from_state) : relu(from_input + from_state)};
    step.after = {step.gates[0]};
  }
  return step;
}

/// The gradients that one step gives.
struct StepGradients {
  Tensor sums;
  Tensor product;  ///< Of the state's product with the weight.
  RecurrentState before;
};

StepGradients pull_back_step(const Recurrence& r, const StepRecord& step, const RecurrentState& grad) {
  const Tensors& gates = step.gates;
  const auto through_sigmoid = [&](size_t i, const Tensor& given) { return given * gates[i] * (1 - gates[i]); };
  if (r.kind == Cell::gru) {
    const Tensor fresh = grad.hidden * (1 - gates[1]) * (1 - square(gates[2]));
    const Tensor reset = through_sigmoid(0, fresh * step.inner);
    const Tensor keep = through_sigmoid(1, grad.hidden * (step.before.hidden - gates[2]));
    const Tensor product = cat({reset, keep, fresh * gates[0]}, 1);
    return {cat({reset, keep, fresh}, 1), product, {mm(product, r.weight) + grad.hidden * gates[1]}};
  }
  if (r.kind == Cell::lstm) {
    const Tensor hidden = r.projection.defined() ? mm(grad.hidden, r.projection) : grad.hidden;
    const Tensor squashed = tanh(step.after.cell), cell = grad.cell + hidden * gates[3] * (1 - square(squashed));
    const Tensor sums =
        cat({through_sigmoid(0, cell * gates[2]), through_sigmoid(1, cell * step.before.cell),
             cell * gates[0] * (1 - square(gates[2])), through_sigmoid(3, hidden * squashed)},
            1);
    return {sums, sums, {mm(sums, r.weight), cell * gates[1]}};
  }
  const Tensor sums =
      r.kind == Cell::tanh ? grad.hidden * (1 - square(gates[0])) : where(le(gates[0], 0), 0, grad.hidden);
  return {sums, sums, {mm(sums, r.weight)}};
}

/// The part of a state, or of its gradient, that belongs to the first `count` sequences.
RecurrentState first_sequences(const RecurrentState& all, SymInt count) {
  if (count == all.hidden.shape(0)) return all;
  return {all.hidden.narrow(0, 0, count), all.cell.defined() ? all.cell.narrow(0, 0, count) : Tensor()};
}

/// A sequence that has ended, or has yet to start, keeps its state.
RecurrentState with_first_sequences(const RecurrentState& all, const RecurrentState& first) {
  const SymInt count = first.hidden.shape(0), others = all.hidden.shape(0) - count;
  if (others == 0) return first;
  return {cat({first.hidden, all.hidden.narrow(0, count, others)}),
          all.cell.defined() ? cat({first.cell, all.cell.narrow(0, count, others)}) : Tensor()};
}

Tensors by_steps(const Recurrence& r, const Tensor& rows) {
  return r.batch_sizes.empty() ? unbind(rows) : split_with_sizes(rows, r.batch_sizes);
}

Tensor joined_steps(const Recurrence& r, TensorList steps) { return r.batch_sizes.empty() ? stack(steps) : cat(steps); }

/// Every step of a sweep, in the order of time, and the last state.
struct SweepRecord {
  explicit SweepRecord(const Recurrence& r) : last{r.hidden, r.cell} {
    const Tensors sums = by_steps(r, r.sums);
    steps.resize(sums.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      const size_t t = r.backwards ? sums.size() - 1 - i : i;
      steps[t] = take_step(r, sums[t], first_sequences(last, sums[t].shape(0)));
      last = with_first_sequences(last, steps[t].after);
    }
  }

  /// `part(step)` for each step, and then `extra` if it is defined.
  template <class Part>
  Tensors collect(const Part& part, const Tensor& extra = {}) const {
    Tensors parts;
    for (const StepRecord& step : steps) parts.push_back(part(step));
    if (extra.defined()) parts.push_back(extra);
    return parts;
  }

  std::vector<StepRecord> steps;
  RecurrentState last;
};

Tensor hidden_before(const StepRecord& step) { return step.before.hidden; }
Tensor inner_of(const StepRecord& step) { return step.inner; }

}  // namespace

RecurrentState step_by_formula(const Recurrence& step) {
  return take_step(step, step.sums, {step.hidden, step.cell}).after;
}

Tensors sweep_by_formula(const Recurrence& r) {
  const SweepRecord record(r);
  const auto recorded = [&](const auto& part, const Tensor& extra = {}) {
    return joined_steps(r, record.collect(part, extra)).detach();
  };
  Tensor cells = r.sums.narrow(-1, 0, 0).detach();
  if (r.kind == Cell::gru) cells = recorded(inner_of);
  if (r.kind == Cell::lstm) cells = recorded([](const StepRecord& step) { return step.before.cell; }, record.last.cell);
  return {joined_steps(r, record.collect([](const StepRecord& step) { return step.after.hidden; })),
          r.cell.defined() ? record.last.cell : r.hidden.narrow(1, 0, 0),
          recorded([](const StepRecord& step) { return cat(step.gates, 1); }),
          recorded(hidden_before, record.last.hidden), cells};
}

Tensors sweep_backward_by_formula(const Recurrence& r, const Tensor& grad, const Tensor& grad_cell) {
  const SweepRecord record(r);
  const Tensors incoming = by_steps(r, grad);
  const size_t count = incoming.size();
  Tensors for_sums(count), for_products(count), for_hiddens(count);
  RecurrentState carried{zeros_like(r.hidden), grad_cell};
  for (size_t i = 0; i < count; ++i) {
    const size_t t = r.backwards ? i : count - 1 - i;
    const RecurrentState later = first_sequences(carried, incoming[t].shape(0));
    for_hiddens[t] = later.hidden + incoming[t];
    const StepGradients step = pull_back_step(r, record.steps[t], {for_hiddens[t], later.cell});
    for_sums[t] = step.sums;
    for_products[t] = step.product;
    carried = with_first_sequences(carried, step.before);
  }
  const Tensor products = cat(for_products);
  return {joined_steps(r, for_sums),
          carried.hidden,
          carried.cell,
          mm(products.t(), cat(record.collect(hidden_before))),
          r.bias.defined() ? products.sum(0) : Tensor(),
          r.projection.defined() ? mm(cat(for_hiddens).t(), cat(record.collect(inner_of))) : Tensor()};
}

}  // namespace pullback::detail
