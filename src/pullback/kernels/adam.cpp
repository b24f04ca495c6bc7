#include "pullback/kernels/adam.h"

#include <algorithm>
#include <cmath>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/adam.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Updates the elements [begin, end) of one parameter. A correction is 1 - beta^step.
template <class T>
HWY_FLATTEN void adam_range(const AdamSettings& settings, double mean_correction, double square_correction,
                            const AdamArrays<T>& arrays, int64_t begin, int64_t end) {
  const auto constant = [](double value) HWY_ATTR { return simd::broadcast(static_cast<T>(value)); };
  const bool decay_joins_grad = !settings.decoupled && settings.weight_decay != 0;
  const auto decay = constant(settings.weight_decay);
  const auto shrink = constant(settings.decoupled ? 1 - settings.learning_rate * settings.weight_decay : 1);
  const auto sign = constant(settings.maximize ? -0.0 : 0.0);
  const auto mean_gain = constant(1 - settings.beta1);
  const auto square_gain = constant(1 - settings.beta2);
  const auto beta2 = constant(settings.beta2);
  const auto root_scale = constant(1 / std::sqrt(square_correction));
  const auto eps = constant(settings.eps);
  const auto step_size = constant(settings.learning_rate / mean_correction);

  T* const weights = arrays.weight + begin;
  const T* const grads = arrays.grad + begin;
  T* const means = arrays.mean + begin;
  T* const squares = arrays.square_mean + begin;
  T* const largest_squares = arrays.largest_square_mean != nullptr ? arrays.largest_square_mean + begin : nullptr;
  simd::for_each<T>(end - begin, [&](auto at) HWY_ATTR {
    const auto weight = at.load(weights);
    auto grad = hn::Xor(at.load(grads), sign);
    if (decay_joins_grad) grad = hn::MulAdd(weight, decay, grad);
    const auto old_mean = at.load(means);
    const auto mean = hn::MulAdd(hn::Sub(grad, old_mean), mean_gain, old_mean);
    auto square = hn::MulAdd(hn::Mul(grad, square_gain), grad, hn::Mul(at.load(squares), beta2));
    at.store(mean, means);
    at.store(square, squares);
    if (largest_squares != nullptr) {
      const auto largest = at.load(largest_squares);
      square = hn::IfThenElse(hn::Gt(largest, square), largest, square);
      at.store(square, largest_squares);
    }
    const auto direction = hn::Div(mean, hn::MulAdd(hn::Sqrt(square), root_scale, eps));
    at.store(hn::NegMulAdd(direction, step_size, hn::Mul(weight, shrink)), weights);
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void adam(const AdamSettings& settings, std::span<const AdamArrays<T>> parameters) {
  // Threads share out the blocks of all the parameters laid end to end. Vectors never straddle a block, so each element
  // meets the same instructions for any number of threads.
  constexpr int64_t kBlock = 64;
  int64_t blocks = 0;
  for (const AdamArrays<T>& arrays : parameters) blocks += count_steps(arrays.count, kBlock);

  const auto kernel = PULLBACK_DISPATCH(adam_range<T>);
  parallel_for(blocks, grain_for(4 * kBlock), [&](int64_t begin, int64_t end) {
    int64_t step = 0;
    double mean_correction = 0;
    double square_correction = 0;
    int64_t blocks_before = 0;
    for (const AdamArrays<T>& arrays : parameters) {
      const int64_t first = std::max<int64_t>((begin - blocks_before) * kBlock, 0);
      const int64_t last = std::min((end - blocks_before) * kBlock, arrays.count);
      blocks_before += count_steps(arrays.count, kBlock);
      if (first >= last) continue;
      if (arrays.step != step) {
        step = arrays.step;
        mean_correction = 1 - std::pow(settings.beta1, step);
        square_correction = 1 - std::pow(settings.beta2, step);
      }
      kernel(settings, mean_correction, square_correction, arrays, first, last);
    }
  });
}

template void adam(const AdamSettings&, std::span<const AdamArrays<float>>);
template void adam(const AdamSettings&, std::span<const AdamArrays<double>>);

}  // namespace pullback::kernels
#endif
