#include "pullback/kernels/gemm/complex.h"

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

template <class T>
void append_rotated_rows(int64_t rows, int64_t columns, T* out, const T* input) {
  const int64_t width = 2 * columns;
  parallel_for(rows, grain_for(2 * width), [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* const from = input + row * width;
      T *const plain = out + 2 * row * width, *const rotated = plain + width;
#pragma omp simd
      for (int64_t i = 0; i < width; i += 2) {
        plain[i] = from[i];
        plain[i + 1] = from[i + 1];
        rotated[i] = -from[i + 1];
        rotated[i + 1] = from[i];
      }
    }
  });
}

template <class T>
void add_rotated_rows(int64_t rows, int64_t columns, T* out, const T* input) {
  const int64_t width = 2 * columns;
  parallel_for(rows, grain_for(2 * width), [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T *const plain = input + 2 * row * width, *const rotated = plain + width;
      T* const to = out + row * width;
#pragma omp simd
      for (int64_t i = 0; i < width; i += 2) {
        to[i] = plain[i] - rotated[i + 1];
        to[i + 1] = plain[i + 1] + rotated[i];
      }
    }
  });
}

template void append_rotated_rows(int64_t, int64_t, float*, const float*);
template void append_rotated_rows(int64_t, int64_t, double*, const double*);
template void add_rotated_rows(int64_t, int64_t, float*, const float*);
template void add_rotated_rows(int64_t, int64_t, double*, const double*);

}  // namespace pullback::kernels
