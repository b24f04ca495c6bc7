// The recurrence of one layer over a whole sequence. `T` is float or double, and every array is contiguous.
#pragma once

#include <cstdint>
#include <span>

namespace pullback::kernels {

enum class RecurrentCell : uint8_t { tanh, relu, lstm, gru };

constexpr int64_t gates_of(RecurrentCell cell) {
  return cell == RecurrentCell::lstm ? 4 : cell == RecurrentCell::gru ? 3 : 1;
}

/// An array of rows has one for each sequence that reaches the first step, then for each that reaches the second, and
/// so on. `Record` is `T`, or `const T` for the backward pass.
template <class T, class Record>
struct Sweep {
  RecurrentCell cell;
  int64_t steps;
  int64_t batch;
  int64_t width;
  int64_t outputs;                       ///< The size of the hidden state, which is `width` without a projection.
  std::span<const int64_t> batch_sizes;  ///< How many sequences reach each step, the longest first. Empty if all do.
  bool backwards;
  const T* weight;      ///< [gates * width, outputs]
  const T* bias;        ///< A GRU's [3 * width], which is added to the product with `weight`; or null.
  const T* projection;  ///< An LSTM's [outputs, width], or null.

  // What the forward pass leaves for the backward pass.
  Record* gates;    ///< [rows, gates * width], after their activations.
  Record* hiddens;  ///< [rows + batch, outputs]: the state before each row's step, and then each sequence's last.
  /// The same for an LSTM's cells. For a GRU, [rows, width]: the state's share of the new gate. Otherwise null.
  Record* cells;
};

/// `sums` is the input's share of the gates before their activations, and `hidden` and `cell` are the initial state.
/// Writes the hidden state after each row's step to `out`. The bits do not depend on the number of threads, given three
/// or more steps.
template <class T>
void sweep(const Sweep<T, T>& problem, const T* sums, const T* hidden, const T* cell, T* out);

/// All but `sums` and `cell` are null if they are not wanted.
template <class T>
struct SweepGradients {
  T* sums;
  T* hidden;  ///< The gradient of the initial hidden state.
  T* cell;    ///< For an LSTM, the gradient of the last cell state on entry, and of the initial one on return.
  T* weight;
  T* bias;
  T* projection;
};

/// `grad` is the gradient of the hidden state after each row's step.
template <class T>
void sweep_backward(const Sweep<T, const T>& problem, const T* grad, const SweepGradients<T>& out);

}  // namespace pullback::kernels
