// Recurrent networks: Elman's, LSTM and GRU, with the gates in PyTorch's order.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/ops/nn/activation/relu.h"

namespace pullback {

enum class Cell : uint8_t { tanh, relu, lstm, gru };

constexpr int64_t gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

/// The weights of one layer in one direction. The last three may be undefined.
struct CellWeights {
  Tensor input;   ///< [gates * width, inputs]
  Tensor hidden;  ///< [gates * width, outputs]
  Tensor input_bias;
  Tensor hidden_bias;
  Tensor projection;  ///< [outputs, width], for an LSTM whose outputs are not as many as its cells.
};

struct RecurrentState {
  Tensor hidden;
  Tensor cell;  ///< Used only by an LSTM.
};

/// One step on [batch, inputs]. An undefined state means zeros.
RecurrentState recurrent_step(Cell cell, const Tensor& input, const RecurrentState& state, const CellWeights& weights);

struct RecurrentOptions {
  bool bidirectional = false;
  double dropout = 0;  ///< Between layers.
  /// For a packed input of [rows, inputs]: how many sequences reach each step, the longest ones first.
  std::vector<int64_t> batch_sizes = {};
};

struct RecurrentResult {
  Tensor output;
  RecurrentState state;
};

/// Runs over [time, batch, inputs]. `weights` and the first axis of the state go through each layer's directions. An
/// undefined state means zeros.
RecurrentResult recurrent(Cell cell, const Tensor& input, const RecurrentState& state, ListRef<CellWeights> weights,
                          const RecurrentOptions& options = {});

}  // namespace pullback
