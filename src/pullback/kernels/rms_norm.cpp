#include "pullback/kernels/rms_norm.h"

#include <algorithm>
#include <cmath>

#include "pullback/base/parallel.h"
#include "pullback/kernels/reduce/block_sums.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/rms_norm.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Returns the row's inverse root.
template <class T>
HWY_FLATTEN T rms_norm_row(int64_t width, T* out, const T* input, const T* weight, T eps) {
  const T squares = simd::sum<T>(width, [&](auto at) HWY_ATTR { return hn::Mul(at.load(input), at.load(input)); });
  const T inverse_root = 1 / std::sqrt(squares / static_cast<T>(width) + eps);
  const auto scale = simd::broadcast(inverse_root);
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    const auto unit = hn::Mul(at.load(input), scale);
    at.store(weight != nullptr ? hn::Mul(unit, at.load(weight)) : unit, out);
  });
  return inverse_root;
}

/// Writes the row's `input_grad`, and adds its terms to `weight_grad`.
template <class T>
HWY_FLATTEN void rms_norm_backward_row(int64_t width, T* input_grad, T* weight_grad, const T* grad, const T* input,
                                       T inverse_root, const T* weight) {
  const auto scale = simd::broadcast(inverse_root);
  const auto unit = [&](auto at) HWY_ATTR { return hn::Mul(at.load(input), scale); };
  if (weight_grad != nullptr) {
    simd::for_each<T>(width, [&](auto at) HWY_ATTR {
      at.store(hn::MulAdd(at.load(grad), unit(at), at.load(weight_grad)), weight_grad);
    });
  }
  if (input_grad == nullptr) return;

  // The input's gradient is the weighted one without its component along the normalised row.
  const auto weighted_grad = [&](auto at) HWY_ATTR {
    return weight != nullptr ? hn::Mul(at.load(grad), at.load(weight)) : at.load(grad);
  };
  const T dot = simd::sum<T>(width, [&](auto at) HWY_ATTR { return hn::Mul(weighted_grad(at), unit(at)); });
  const auto along_row = simd::broadcast(dot / static_cast<T>(width));
  simd::for_each<T>(width, [&](auto at) HWY_ATTR {
    at.store(hn::Mul(hn::NegMulAdd(unit(at), along_row, weighted_grad(at)), scale), input_grad);
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void rms_norm(Extents shape, T* out, T* inverse_roots, StridedRows<T> input, const T* weight, double eps) {
  const int64_t width = shape.back();
  const LoopNest rows = row_major_nest(shape.first(shape.size() - 1), input);
  const auto kernel = PULLBACK_DISPATCH(rms_norm_row<T>);
  parallel_for(count_points(rows), grain_for(width + 32), [&](int64_t begin, int64_t end) {
    for_each_point(rows, begin, end, [&](int64_t row, const Offsets& at) {
      inverse_roots[row] = kernel(width, out + row * width, input.data + at[0], weight, static_cast<T>(eps));
    });
  });
}

template <class T>
void rms_norm_backward(Extents shape, T* input_grad, T* weight_grad, StridedRows<T> grad, StridedRows<T> input,
                       const T* inverse_roots, const T* weight) {
  constexpr int64_t kBlockRows = 32;
  const int64_t width = shape.back();
  const LoopNest rows = row_major_nest(shape.first(shape.size() - 1), grad, input);
  const int64_t count = count_points(rows);
  const int64_t blocks = count_steps(count, kBlockRows);
  const BlockSums weight_sums(blocks, width, weight_grad);
  const auto kernel = PULLBACK_DISPATCH(rms_norm_backward_row<T>);
  parallel_for(blocks, grain_for(2 * kBlockRows * width), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      T* const weight_sum = weight_sums.start_block(block);
      const int64_t first = block * kBlockRows;
      for_each_point(rows, first, std::min(count, first + kBlockRows), [&](int64_t row, const Offsets& at) {
        kernel(width, input_grad != nullptr ? input_grad + row * width : nullptr, weight_sum, grad.data + at[0],
               input.data + at[1], inverse_roots[row], weight);
      });
    }
  });
  weight_sums.add_up();
}

template void rms_norm(Extents, float*, float*, StridedRows<float>, const float*, double);
template void rms_norm(Extents, double*, double*, StridedRows<double>, const double*, double);
template void rms_norm_backward(Extents, float*, float*, StridedRows<float>, StridedRows<float>, const float*,
                                const float*);
template void rms_norm_backward(Extents, double*, double*, StridedRows<double>, StridedRows<double>, const double*,
                                const double*);

}  // namespace pullback::kernels
#endif
