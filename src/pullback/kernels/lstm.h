// The recurrence of an LSTM over a whole sequence. `T` is float or double, and every array is contiguous.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// What the forward pass reads, and what it leaves for the backward pass. `Record` is `T`, or `const T` for that pass.
template <class T, class Record>
struct Lstm {
  int64_t steps;
  int64_t batch;
  int64_t width;
  const T* weight;  ///< [4 * width, width]
  Record* gates;    ///< [steps, batch, 4 * width], after their activations.
  Record* hiddens;  ///< [steps + 1, batch, width], from the initial state on.
  Record* cells;    ///< The same.
};

/// On entry, `gates` holds the input's contribution to the gates' pre-activations, and `hiddens` and `cells` start with
/// the initial state.
template <class T>
void lstm(const Lstm<T, T>& problem);

template <class T>
struct LstmGradients {
  T* gates;   ///< The gradient of the gates' pre-activations.
  T* hidden;  ///< The gradient of the initial hidden state.
  T* cell;    ///< The gradient of the last cell state on entry, and of the initial one on return.
  T* weight;
};

/// `outputs` is the gradient of the hidden states after each step.
template <class T>
void lstm_backward(const Lstm<T, const T>& problem, const T* outputs, const LstmGradients<T>& out);

}  // namespace pullback::kernels
