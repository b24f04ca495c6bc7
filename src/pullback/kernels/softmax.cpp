#include "pullback/kernels/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "pullback/base/error.h"
#include "pullback/base/parallel.h"
#include "pullback/kernels/log_sum.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/softmax.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/math-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// May overlook a NaN, which then reaches the sum of exponentials instead.
template <class T>
HWY_INLINE T largest_logit(int64_t width, const T* logits) {
  return simd::fold(
      width, -std::numeric_limits<T>::infinity(), [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); },
      [&](auto at) HWY_ATTR { return at.load(logits); });
}

template <class T>
HWY_INLINE T log_sum_of_exponentials(int64_t width, const T* logits, T largest) {
  const auto shift = simd::broadcast(largest);
  return std::log(
      simd::sum<T>(width, [&](auto at) HWY_ATTR { return math::exp_bounded(hn::Sub(at.load(logits), shift)); }));
}

template <class T>
HWY_FLATTEN void softmax_row(int64_t width, T* out, const T* input) {
  const auto shift = simd::broadcast(largest_logit(width, input));
  const T total = simd::sum<T>(width, [&](auto at) HWY_ATTR {
    const auto term = math::exp(hn::Sub(at.load(input), shift));
    at.store(term, out);
    return term;
  });
  const auto scale = simd::broadcast(1 / total);
  simd::for_each<T>(width, [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(out), scale), out); });
}

template <class T>
HWY_FLATTEN void log_softmax_row(int64_t width, T* out, const T* input) {
  const T largest = largest_logit(width, input);
  // Adding these two first would round the small one away when the logits are large.
  const auto shift = simd::broadcast(largest);
  const auto log_sum = simd::broadcast(log_sum_of_exponentials(width, input, largest));
  simd::for_each<T>(width, [&](auto at) HWY_ATTR { at.store(hn::Sub(hn::Sub(at.load(input), shift), log_sum), out); });
}

template <class T>
HWY_FLATTEN void softmax_backward_row(int64_t width, T* out, const T* grad, const T* result) {
  const auto expected =
      simd::broadcast(simd::sum<T>(width, [&](auto at) HWY_ATTR { return hn::Mul(at.load(grad), at.load(result)); }));
  simd::for_each<T>(
      width, [&](auto at) HWY_ATTR { at.store(hn::Mul(hn::Sub(at.load(grad), expected), at.load(result)), out); });
}

template <class T>
HWY_FLATTEN void log_softmax_backward_row(int64_t width, T* out, const T* grad, const T* result) {
  const auto total = simd::broadcast(simd::sum<T>(width, [&](auto at) HWY_ATTR { return at.load(grad); }));
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    at.store(hn::NegMulAdd(math::exp_bounded(at.load(result)), total, at.load(grad)), out);
  });
}

/// Writes the row's log-sum-exp and returns its loss.
template <class T>
HWY_FLATTEN T cross_entropy_row(int64_t width, T* log_sum, const T* logits, T target_logit) {
  const T largest = largest_logit(width, logits);
  const T excess = log_sum_of_exponentials(width, logits, largest);
  *log_sum = largest + excess;
  return (largest - target_logit) + excess;
}

template <class T>
HWY_FLATTEN void cross_entropy_backward_row(int64_t width, T* out, T grad, const T* logits, T log_sum, int64_t target) {
  const bool sums_again = is_too_coarse(log_sum);
  const T base = sums_again ? largest_logit(width, logits) : log_sum;
  const auto shift = simd::broadcast(base);
  const auto scale =
      simd::broadcast(sums_again ? grad * std::exp(-log_sum_of_exponentials(width, logits, base)) : grad);
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    at.store(hn::Mul(math::exp_bounded(hn::Sub(at.load(logits), shift)), scale), out);
  });
  out[target] -= grad;
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

template <class Body>
void for_each_softmax_row(int64_t rows, int64_t width, const Body& body) {
  // A row's folds and logarithm take as long as some tens of elements do.
  parallel_for(rows, grain_for(4 * (width + 32)), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row, row * width);
  });
}

}  // namespace

template <class T>
void softmax(bool log, int64_t rows, int64_t width, T* out, const T* input) {
  const auto kernel = log ? PULLBACK_DISPATCH(log_softmax_row<T>) : PULLBACK_DISPATCH(softmax_row<T>);
  for_each_softmax_row(rows, width, [&](int64_t, int64_t start) { kernel(width, out + start, input + start); });
}

template <class T>
void softmax_backward(bool log, int64_t rows, int64_t width, T* input_grad, const T* grad, const T* result) {
  const auto kernel = log ? PULLBACK_DISPATCH(log_softmax_backward_row<T>) : PULLBACK_DISPATCH(softmax_backward_row<T>);
  for_each_softmax_row(
      rows, width, [&](int64_t, int64_t start) { kernel(width, input_grad + start, grad + start, result + start); });
}

template <class T>
void cross_entropy(int64_t rows, int64_t width, T* losses, T* log_sums, const T* logits, const int64_t* targets,
                   int64_t ignored) {
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t target = targets[row];
    check<IndexError>(target == ignored || (target >= 0 && target < width),
                      "cross_entropy: target {} is out of bounds for {} classes", target, width);
  }
  const auto kernel = PULLBACK_DISPATCH(cross_entropy_row<T>);
  for_each_softmax_row(rows, width, [&](int64_t row, int64_t start) {
    const bool counts = targets[row] != ignored;
    const T loss = kernel(width, log_sums + row, logits + start, counts ? logits[start + targets[row]] : 0);
    losses[row] = counts ? loss : 0;
  });
}

template <class T>
void cross_entropy_backward(int64_t rows, int64_t width, T* logits_grad, const T* grad, const T* logits,
                            const T* log_sums, const int64_t* targets, int64_t ignored) {
  const auto kernel = PULLBACK_DISPATCH(cross_entropy_backward_row<T>);
  for_each_softmax_row(rows, width, [&](int64_t row, int64_t start) {
    if (targets[row] == ignored) {
      std::fill_n(logits_grad + start, width, T{0});
    } else {
      kernel(width, logits_grad + start, grad[row], logits + start, log_sums[row], targets[row]);
    }
  });
}

template void softmax(bool, int64_t, int64_t, float*, const float*);
template void softmax(bool, int64_t, int64_t, double*, const double*);
template void softmax_backward(bool, int64_t, int64_t, float*, const float*, const float*);
template void softmax_backward(bool, int64_t, int64_t, double*, const double*, const double*);
template void cross_entropy(int64_t, int64_t, float*, float*, const float*, const int64_t*, int64_t);
template void cross_entropy(int64_t, int64_t, double*, double*, const double*, const int64_t*, int64_t);
template void cross_entropy_backward(int64_t, int64_t, float*, const float*, const float*, const float*, const int64_t*,
                                     int64_t);
template void cross_entropy_backward(int64_t, int64_t, double*, const double*, const double*, const double*,
                                     const int64_t*, int64_t);

}  // namespace pullback::kernels
#endif
