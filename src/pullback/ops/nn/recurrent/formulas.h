// A recurrence and its gradients in plain ops: for single steps, and for what the fused ops decompose into.
#pragma once

#include "pullback/ops/nn/recurrent/recurrent.h"

namespace pullback::detail {

/// One layer in one direction. The fields are the fused ops' parameters, in their order.
struct Recurrence {
  Tensor sums;  ///< The input's share of the gates: [steps, batch, gates * width], or [rows, gates * width] if packed.
  Tensor hidden;
  Tensor cell;
  Tensor weight;
  Tensor bias = {};  ///< A GRU's hidden bias. Other cells have theirs in `sums`.
  Tensor projection = {};
  Cell kind = Cell::lstm;
  bool backwards = false;
  IntList batch_sizes = {};  ///< Empty unless the sequences are packed.
};

/// The state after a single step, whose `sums` are [batch, gates * width].
RecurrentState step_by_formula(const Recurrence& step);

/// The hidden state after each step, an LSTM's last cell state, and the three records of `kernels::Sweep`.
/// What a kind of cell lacks has no columns.
Tensors sweep_by_formula(const Recurrence& r);

/// The gradients of the six tensors, given those of the first two results. It runs the sequence again, so that the
/// gates and states can be differentiated too.
Tensors sweep_backward_by_formula(const Recurrence& r, const Tensor& grad, const Tensor& grad_cell);

}  // namespace pullback::detail
