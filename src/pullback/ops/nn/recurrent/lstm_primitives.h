// The recurrence of an LSTM, for one step and fused over a sequence.
#pragma once

#include "pullback/core/op/op.h"
#include "pullback/ops/nn/recurrent/recurrent.h"

namespace pullback::detail {

/// The state after a step whose gates have these `sums`, [batch, 4 * width].
RecurrentState lstm_state_after(const Tensor& sums, const Tensor& cell);

/// (the input's share of the sums at each step, hidden, cell, hidden weight), in float32 or float64. Its first results
/// are the hidden state after each step and the last cell state.
extern const Op lstm_sweep_op;

}  // namespace pullback::detail
