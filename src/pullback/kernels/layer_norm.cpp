#include "pullback/kernels/layer_norm.h"

#include <algorithm>
#include <cmath>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/reduce/block_sums.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void normalise_row(int64_t width, T* out, T& mean, T& inverse_deviation, const T* input, const T* weight,
                               const T* bias, T eps) {
  // Two passes, because the mean of squares less the squared mean cancels when a row is far from 0.
  mean = simd::sum<T>(width, [&](auto at) HWY_ATTR { return at.load(input); }) / static_cast<T>(width);
  const auto centre = simd::broadcast(mean);
  const T squares = simd::sum<T>(width, [&](auto at) HWY_ATTR {
    const auto centred = hn::Sub(at.load(input), centre);
    return hn::Mul(centred, centred);
  });
  inverse_deviation = 1 / std::sqrt(squares / static_cast<T>(width) + eps);
  const auto scale = simd::broadcast(inverse_deviation);
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    auto value = hn::Mul(hn::Sub(at.load(input), centre), scale);
    if (weight != nullptr) value = hn::Mul(value, at.load(weight));
    if (bias != nullptr) value = hn::Add(value, at.load(bias));
    at.store(value, out);
  });
}

/// Writes the row's `out.input`, and adds its terms to `out.weight` and `out.bias`.
template <class T>
HWY_FLATTEN void normalise_backward_row(int64_t width, LayerNormGrads<T> out, const T* grad, const T* input, T mean,
                                        T inverse_deviation, const T* weight) {
  const auto centre = simd::broadcast(mean);
  const auto scale = simd::broadcast(inverse_deviation);
  const auto normalised = [&](auto at) HWY_ATTR { return hn::Mul(hn::Sub(at.load(input), centre), scale); };
  const auto weighted_grad = [&](auto at) HWY_ATTR {
    return weight != nullptr ? hn::Mul(at.load(grad), at.load(weight)) : at.load(grad);
  };
  const auto mean_of = [&](const auto& term) HWY_ATTR {
    return simd::broadcast(simd::sum<T>(width, term) / static_cast<T>(width));
  };

  // The input's gradient is the weighted one without its components along the ones and along the normalised row.
  const auto along_row = mean_of([&](auto at) HWY_ATTR { return hn::Mul(weighted_grad(at), normalised(at)); });
  const auto along_ones = mean_of(weighted_grad);
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    const auto x = normalised(at);
    const auto g = at.load(grad);
    const auto projected = hn::NegMulAdd(x, along_row, hn::Sub(weighted_grad(at), along_ones));
    if (out.input != nullptr) at.store(hn::Mul(projected, scale), out.input);
    if (out.weight != nullptr) at.store(hn::MulAdd(g, x, at.load(out.weight)), out.weight);
    if (out.bias != nullptr) at.store(hn::Add(g, at.load(out.bias)), out.bias);
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void layer_norm(int64_t rows, int64_t width, T* out, T* means, T* inverse_deviations, const T* input, const T* weight,
                const T* bias, double eps) {
  const auto kernel = PULLBACK_DISPATCH(normalise_row<T>);
  parallel_for(rows, grain_for(2 * (width + 32)), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      kernel(width, out + row * width, means[row], inverse_deviations[row], input + row * width, weight, bias,
             static_cast<T>(eps));
    }
  });
}

template <class T>
void layer_norm_backward(int64_t rows, int64_t width, const LayerNormGrads<T>& out, const T* grad, const T* input,
                         const T* means, const T* inverse_deviations, const T* weight) {
  constexpr int64_t kBlockRows = 32;
  const int64_t blocks = count_steps(rows, kBlockRows);
  const BlockSums weight_sums(blocks, width, out.weight);
  const BlockSums bias_sums(blocks, width, out.bias);
  const auto kernel = PULLBACK_DISPATCH(normalise_backward_row<T>);
  parallel_for(blocks, grain_for(4 * kBlockRows * width), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      LayerNormGrads<T> part{.weight = weight_sums.start_block(block), .bias = bias_sums.start_block(block)};
      for (int64_t row = block * kBlockRows; row < std::min(rows, (block + 1) * kBlockRows); ++row) {
        if (out.input != nullptr) part.input = out.input + row * width;
        kernel(width, part, grad + row * width, input + row * width, means[row], inverse_deviations[row], weight);
      }
    }
  });
  weight_sums.add_up();
  bias_sums.add_up();
}

template void layer_norm(int64_t, int64_t, float*, float*, float*, const float*, const float*, const float*, double);
template void layer_norm(int64_t, int64_t, double*, double*, double*, const double*, const double*, const double*,
                         double);
template void layer_norm_backward(int64_t, int64_t, const LayerNormGrads<float>&, const float*, const float*,
                                  const float*, const float*, const float*);
template void layer_norm_backward(int64_t, int64_t, const LayerNormGrads<double>&, const double*, const double*,
                                  const double*, const double*, const double*);

}  // namespace pullback::kernels
#endif
