#include "pullback/kernels/softmax_columns.h"

#include <algorithm>
#include <cmath>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/softmax_columns.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/elementary-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Neighbouring columns of one matrix, which are walked row by row.
template <class T>
struct ColumnStrip {
  /// Calls `body(position in the strip, offset of the row)`.
  template <class Body>
  HWY_INLINE void for_each(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t row = begin; row < end; ++row)
      simd::for_each<T>(width, [&](auto at) HWY_ATTR { body(at, row * stride); });
  }

  /// Sums `term` down each column, in blocks so that a long sum does not swallow its small terms. `totals` and `block`
  /// have room for whole vectors.
  template <class Term>
  HWY_INLINE void sum(T* totals, const Term& term) const {
    constexpr int64_t kBlock = 128;
    HWY_ALIGN T block[kWidestColumnStrip];
    for_each_vector([&](auto at) HWY_ATTR { at.store(simd::broadcast<T>(0), totals); });
    for (int64_t first = 0; first < rows; first += kBlock) {
      for_each_vector([&](auto at) HWY_ATTR { at.store(simd::broadcast<T>(0), block); });
      for_each(first, std::min(first + kBlock, rows), [&](auto at, int64_t row) HWY_ATTR {
        const simd::Whole<T> own{at.offset};
        own.store(hn::Add(own.load(block), term(at, row)), block);
      });
      for_each_vector([&](auto at) HWY_ATTR { at.store(hn::Add(at.load(totals), at.load(block)), totals); });
    }
  }

  /// Covers an array that has a value for each column, and room for whole vectors.
  template <class Body>
  HWY_INLINE void for_each_vector(const Body& body) const {
    for (int64_t i = 0; i < width; i += simd::kLanes<T>) body(simd::Whole<T>{i});
  }

  int64_t rows;
  int64_t width;
  int64_t stride;
};

template <class T, class Position>
HWY_INLINE simd::Vector<T> of_columns(Position at, const T* values) {
  return simd::Whole<T>{at.offset}.load(values);
}

template <class T>
HWY_FLATTEN void softmax_strip(bool log, int64_t rows, int64_t width, int64_t stride, T* out, const T* input) {
  const ColumnStrip<T> strip{rows, width, stride};
  HWY_ALIGN T largest[kWidestColumnStrip], totals[kWidestColumnStrip];
  strip.for_each_vector([&](auto at) HWY_ATTR { at.store(simd::broadcast<T>(-INFINITY), largest); });
  // This may overlook a NaN, which then reaches the sum instead.
  strip.for_each(0, rows, [&](auto at, int64_t row) HWY_ATTR {
    simd::Whole<T>{at.offset}.store(hn::Max(of_columns(at, largest), at.load(input + row)), largest);
  });
  const auto shifted = [&](auto at, int64_t row) HWY_ATTR {
    return hn::Sub(at.load(input + row), of_columns(at, largest));
  };
  if (log) {
    strip.sum(totals, [&](auto at, int64_t row) HWY_ATTR { return math::exp_bounded(shifted(at, row)); });
    strip.for_each_vector([&](auto at) HWY_ATTR { at.store(math::log(at.load(totals)), totals); });
    return strip.for_each(0, rows, [&](auto at, int64_t row) HWY_ATTR {
      at.store(hn::Sub(shifted(at, row), of_columns(at, totals)), out + row);
    });
  }
  strip.sum(totals, [&](auto at, int64_t row) HWY_ATTR {
    const auto term = math::exp(shifted(at, row));
    at.store(term, out + row);
    return term;
  });
  strip.for_each_vector([&](auto at) HWY_ATTR { at.store(hn::Div(simd::broadcast<T>(1), at.load(totals)), totals); });
  strip.for_each(0, rows, [&](auto at, int64_t row) HWY_ATTR {
    at.store(hn::Mul(at.load(out + row), of_columns(at, totals)), out + row);
  });
}

template <class T>
HWY_FLATTEN void softmax_backward_strip(bool log, int64_t rows, int64_t width, int64_t stride, T* out, const T* grad,
                                        const T* result) {
  const ColumnStrip<T> strip{rows, width, stride};
  HWY_ALIGN T totals[kWidestColumnStrip];
  strip.sum(totals, [&](auto at, int64_t row) HWY_ATTR {
    return log ? at.load(grad + row) : hn::Mul(at.load(grad + row), at.load(result + row));
  });
  strip.for_each(0, rows, [&](auto at, int64_t row) HWY_ATTR {
    const auto g = at.load(grad + row), y = at.load(result + row), total = of_columns(at, totals);
    at.store(log ? hn::NegMulAdd(math::exp_bounded(y), total, g) : hn::Mul(hn::Sub(g, total), y), out + row);
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

/// Calls `body(offset, width)`. Tall strips are narrower, to stay in the L2 cache between their passes.
template <class Body>
void for_each_column_strip(ColumnShape shape, const Body& body) {
  constexpr int64_t kNarrowest = 64, kCachedElements = 1 << 15;
  if (shape.rows == 0) return;
  const int64_t width = std::clamp(pad_to(kCachedElements / shape.rows, kNarrowest), kNarrowest, kWidestColumnStrip);
  const int64_t strips = count_steps(shape.columns, width);
  parallel_for(shape.matrices * strips, grain_for(4 * shape.rows * std::min(width, shape.columns)),
               [&](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t first = task % strips * width;
                   body(task / strips * shape.rows * shape.columns + first, std::min(width, shape.columns - first));
                 }
               });
}

}  // namespace

template <class T>
void softmax_columns(bool log, ColumnShape shape, T* out, const T* input) {
  const auto kernel = PULLBACK_DISPATCH(softmax_strip<T>);
  for_each_column_strip(
      shape, [&](int64_t at, int64_t width) { kernel(log, shape.rows, width, shape.columns, out + at, input + at); });
}

template <class T>
void softmax_columns_backward(bool log, ColumnShape shape, T* input_grad, const T* grad, const T* result) {
  const auto kernel = PULLBACK_DISPATCH(softmax_backward_strip<T>);
  for_each_column_strip(shape, [&](int64_t at, int64_t width) {
    kernel(log, shape.rows, width, shape.columns, input_grad + at, grad + at, result + at);
  });
}

template void softmax_columns(bool, ColumnShape, float*, const float*);
template void softmax_columns(bool, ColumnShape, double*, const double*);
template void softmax_columns_backward(bool, ColumnShape, float*, const float*, const float*);
template void softmax_columns_backward(bool, ColumnShape, double*, const double*, const double*);

}  // namespace pullback::kernels
#endif
