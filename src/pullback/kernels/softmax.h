// Softmax and cross-entropy over the rows of a contiguous [rows, width] matrix. `T` is float or double.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// Softmax, or its logarithm if `log`.
template <class T>
void softmax(bool log, int64_t rows, int64_t width, T* out, const T* input);

/// `result` is what `softmax` wrote.
template <class T>
void softmax_backward(bool log, int64_t rows, int64_t width, T* input_grad, const T* grad, const T* result);

/// Writes each row's log-sum-exp, and its loss: that less the target's logit, or 0 where the target is `ignored`.
/// Throws IndexError for any other target outside [0, width).
template <class T>
void cross_entropy(int64_t rows, int64_t width, T* losses, T* log_sums, const T* logits, const int64_t* targets,
                   int64_t ignored);

/// logits_grad[r] = (softmax(logits[r]) - one_hot(targets[r])) * grad[r], and 0 in ignored rows.
template <class T>
void cross_entropy_backward(int64_t rows, int64_t width, T* logits_grad, const T* grad, const T* logits,
                            const T* log_sums, const int64_t* targets, int64_t ignored);

}  // namespace pullback::kernels
