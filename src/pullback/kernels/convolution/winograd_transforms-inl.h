// The linear maps of F(2×2, 3×3) on small squares, each element of which is a run of channels.
#if defined(PULLBACK_KERNELS_CONVOLUTION_WINOGRAD_TRANSFORMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_WINOGRAD_TRANSFORMS_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_WINOGRAD_TRANSFORMS_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_WINOGRAD_TRANSFORMS_INL_H_
#endif

#include "pullback/kernels/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::winograd {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

// Along one axis, two outputs are FromProducts(FromInputs(four inputs) * FromTaps(three taps)). The gradient of the
// taps is ToTaps(FromInputs(inputs) * ToProducts(the outputs' gradients)), where each `To` is a `From` transposed.

struct FromInputs {
  static constexpr int kFrom = 4, kTo = 4;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    y[0] = hn::Sub(x[0], x[2]);
    y[1] = hn::Add(x[1], x[2]);
    y[2] = hn::Sub(x[2], x[1]);
    y[3] = hn::Sub(x[1], x[3]);
  }
};

struct FromTaps {
  static constexpr int kFrom = 3, kTo = 4;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector half = hn::Set(Tag(), 0.5F), ends = hn::Add(x[0], x[2]);
    y[0] = x[0];
    y[1] = hn::Mul(hn::Add(ends, x[1]), half);
    y[2] = hn::Mul(hn::Sub(ends, x[1]), half);
    y[3] = x[2];
  }
};

struct ToTaps {
  static constexpr int kFrom = 4, kTo = 3;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector half = hn::Set(Tag(), 0.5F), mean = hn::Mul(hn::Add(x[1], x[2]), half);
    y[0] = hn::Add(x[0], mean);
    y[1] = hn::Mul(hn::Sub(x[1], x[2]), half);
    y[2] = hn::Add(mean, x[3]);
  }
};

struct FromProducts {
  static constexpr int kFrom = 4, kTo = 2;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    y[0] = hn::Add(hn::Add(x[0], x[1]), x[2]);
    y[1] = hn::Sub(hn::Sub(x[1], x[2]), x[3]);
  }
};

struct ToProducts {
  static constexpr int kFrom = 2, kTo = 4;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    y[0] = x[0];
    y[1] = hn::Add(x[0], x[1]);
    y[2] = hn::Sub(x[0], x[1]);
    y[3] = hn::Neg(x[1]);
  }
};

/// A square whose elements lie `step` apart, row by row.
template <class T>
struct EvenSquare {
  T* first;
  int64_t step;

  T* operator[](int index) const { return first + index * step; }
};

/// Applies `Map` along both axes of a square. `from[i]` and `to[i]` point to the channels of the ith element, which
/// are a whole number of vectors.
template <class Map, class From, class To>
HWY_INLINE void transform_square(const From& from, const To& to, int64_t channels) {
  for (int64_t c = 0; c < channels; c += kVectorSize<float>) {
    Vector rows[Map::kFrom][Map::kTo], before[Map::kFrom], after[Map::kTo];
#pragma GCC unroll 4
    for (int i = 0; i < Map::kFrom; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < Map::kFrom; ++j) before[j] = hn::LoadU(Tag(), from[i * Map::kFrom + j] + c);
      Map::apply(before, rows[i]);
    }
#pragma GCC unroll 4
    for (int j = 0; j < Map::kTo; ++j) {
#pragma GCC unroll 4
      for (int i = 0; i < Map::kFrom; ++i) before[i] = rows[i][j];
      Map::apply(before, after);
#pragma GCC unroll 4
      for (int i = 0; i < Map::kTo; ++i) hn::StoreU(after[i], Tag(), to[i * Map::kTo + j] + c);
    }
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
