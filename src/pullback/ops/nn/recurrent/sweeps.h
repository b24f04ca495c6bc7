// The fused ops that run one layer of a recurrent network over a whole sequence.
#pragma once

#include "pullback/ops/nn/recurrent/formulas.h"

namespace pullback::detail {

/// The hidden state after each step, and the last state. The tensors have one dtype, which is not a half.
RecurrentResult fused_sweep(const Recurrence& r);

}  // namespace pullback::detail
