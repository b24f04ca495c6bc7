#include "pullback/kernels/rotary.h"

#include "pullback/base/parallel.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/rotary.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Turns all the heads of the token at `position`.
template <class T>
HWY_FLATTEN void rotate_token(int64_t heads, int64_t width, T* out, const T* input, int64_t head_stride,
                              const Rotations<T>& rotations, int64_t position) {
  const int64_t pairs = rotations.pairs;
  const T* const cosines = rotations.cosines + position * pairs;
  const T* const sines = rotations.sines + position * pairs;
  const auto direction = simd::broadcast<T>(rotations.inverse ? -1 : 1);
  for (int64_t head = 0; head < heads; ++head, out += width, input += head_stride) {
    simd::for_each<T>(pairs, [&](auto at) HWY_ATTR {
      const auto cosine = at.load(cosines);
      const auto sine = hn::Mul(at.load(sines), direction);
      const auto first = at.load(input);
      const auto second = at.load(input + pairs);
      at.store(hn::NegMulAdd(second, sine, hn::Mul(first, cosine)), out);
      at.store(hn::MulAdd(first, sine, hn::Mul(second, cosine)), out + pairs);
    });
    simd::for_each<T>(
        width - 2 * pairs, [&](auto at) HWY_ATTR { at.store(at.load(input + 2 * pairs), out + 2 * pairs); });
  }
}

/// Turns the rows of one run of a nest, whose operands are the result, the input and the two tables.
template <class T>
HWY_FLATTEN void rotate_rows(int64_t rows, int64_t half, const Offsets& steps, T* out, const T* input, const T* cosines,
                             const T* sines, bool transposed) {
  const auto direction = simd::broadcast<T>(transposed ? -1 : 1);
  const int64_t first_sine = transposed ? half : 0;
  for (; rows > 0; --rows, out += steps[0], input += steps[1], cosines += steps[2], sines += steps[3]) {
    simd::for_each<T>(half, [&](auto at) HWY_ATTR {
      const auto first = at.load(input);
      const auto second = at.load(input + half);
      at.store(hn::NegMulAdd(second, hn::Mul(at.load(sines + first_sine), direction), hn::Mul(first, at.load(cosines))),
               out);
      at.store(hn::MulAdd(first, hn::Mul(at.load(sines + half - first_sine), direction),
                          hn::Mul(second, at.load(cosines + half))),
               out + half);
    });
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void rotate_pairs(Extents shape, T* out, StridedRows<T> input, const Rotations<T>& rotations) {
  const int64_t length = shape[1], heads = shape[2], width = shape[3];
  const auto kernel = PULLBACK_DISPATCH(rotate_token<T>);
  parallel_for(shape[0] * length, grain_for(heads * width), [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      const int64_t position = token % length;
      const T* const from = input.data + token / length * input.strides[0] + position * input.strides[1];
      kernel(heads, width, out + token * heads * width, from, input.strides[2], rotations, position);
    }
  });
}

template <class T>
void rotate_halves(Extents shape, T* out, const int64_t* out_strides, StridedRows<T> input, StridedRows<T> cosines,
                   StridedRows<T> sines, bool transposed) {
  LoopNest nest =
      make_nest(shape.first(shape.size() - 1), std::array{out_strides, input.strides, cosines.strides, sines.strides});
  sort_loops(nest, 0);
  merge_loops(nest, 1);
  const auto kernel = PULLBACK_DISPATCH(rotate_rows<T>);
  parallel_for(count_points(nest), grain_for(shape.back()), [&](int64_t begin, int64_t end) {
    for_each_run(nest, begin, end, [&](const Offsets& at, int64_t rows) {
      kernel(rows, shape.back() / 2, nest.front().strides, out + at[0], input.data + at[1], cosines.data + at[2],
             sines.data + at[3], transposed);
    });
  });
}

template void rotate_halves(Extents, float*, const int64_t*, StridedRows<float>, StridedRows<float>, StridedRows<float>,
                            bool);
template void rotate_halves(Extents, double*, const int64_t*, StridedRows<double>, StridedRows<double>,
                            StridedRows<double>, bool);
template void rotate_pairs(Extents, float*, StridedRows<float>, const Rotations<float>&);
template void rotate_pairs(Extents, double*, StridedRows<double>, const Rotations<double>&);

}  // namespace pullback::kernels
#endif
