#include "pullback/kernels/lstm.h"

#include <algorithm>
#include <vector>

#include "pullback/kernels/gemm/gemm.h"
#include "pullback/kernels/pointwise/pointwise.h"

namespace pullback::kernels {
namespace {

template <class Formula, class T>
void activate_run(int64_t count, T* out, const T* in) {
  const void* input = in;
  pointwise_contiguous(pointwise_kernel<Formula>(), dtype_of<T>, count, out, &input);
}

}  // namespace

template <class T>
void lstm(const Lstm<T, T>& problem) {
  const int64_t steps = problem.steps, batch = problem.batch, width = problem.width;
  T *const hiddens = problem.hiddens, *const cells = problem.cells;
  const int64_t wide = 4 * width, plane = batch * width;
  // Every step packs the weight, which is quicker from this layout.
  std::vector<T> transposed(width * wide);
  for (int64_t i = 0; i < wide; ++i) {
    for (int64_t j = 0; j < width; ++j) transposed[j * wide + i] = problem.weight[i * width + j];
  }
  for (int64_t t = 0; t < steps; ++t) {
    T* const sums = problem.gates + t * batch * wide;
    gemm<T>({.m = batch,
             .n = wide,
             .k = width,
             .a = {hiddens + t * plane, width, 1},
             .b = {transposed.data(), wide, 1},
             .out = sums,
             .out_row_stride = wide,
             .accumulate = true});
    for (int64_t row = 0; row < batch; ++row) {
      T *const write = sums + row * wide, *const keep = write + width, *const fresh = keep + width,
               *const show = fresh + width;
      const int64_t next = (t + 1) * plane + row * width;
      T *const cell = cells + next, *const hidden = hiddens + next;
      activate_run<scalar::Sigmoid>(2 * width, write, write);
      activate_run<scalar::Tanh>(width, fresh, fresh);
      activate_run<scalar::Sigmoid>(width, show, show);
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) cell[i] = keep[i] * cell[i - plane] + write[i] * fresh[i];
      activate_run<scalar::Tanh>(width, hidden, cell);
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) hidden[i] *= show[i];
    }
  }
}

template <class T>
void lstm_backward(const Lstm<T, const T>& problem, const T* outputs, const LstmGradients<T>& out) {
  const int64_t batch = problem.batch, width = problem.width, wide = 4 * width, plane = batch * width;
  std::vector<T> squashed(plane);
  std::fill_n(out.hidden, plane, T{0});
  for (int64_t t = problem.steps - 1; t >= 0; --t) {
    activate_run<scalar::Tanh>(plane, squashed.data(), problem.cells + (t + 1) * plane);
    for (int64_t row = 0; row < batch; ++row) {
      const T* const gates = problem.gates + (t * batch + row) * wide;
      T* const sums = out.gates + (t * batch + row) * wide;
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        const int64_t at = row * width + i;
        const T write = gates[i], keep = gates[width + i], fresh = gates[2 * width + i], show = gates[3 * width + i];
        const T hidden = out.hidden[at] + outputs[t * plane + at];
        const T cell = out.cell[at] + hidden * show * (1 - squashed[at] * squashed[at]);
        sums[i] = cell * fresh * write * (1 - write);
        sums[width + i] = cell * problem.cells[t * plane + at] * keep * (1 - keep);
        sums[2 * width + i] = cell * write * (1 - fresh * fresh);
        sums[3 * width + i] = hidden * squashed[at] * show * (1 - show);
        out.cell[at] = cell * keep;
      }
    }
    gemm<T>({.m = batch,
             .n = width,
             .k = wide,
             .a = {out.gates + t * batch * wide, wide, 1},
             .b = {problem.weight, width, 1},
             .out = out.hidden,
             .out_row_stride = width});
  }
  gemm<T>({.m = wide,
           .n = width,
           .k = problem.steps * batch,
           .a = {out.gates, 1, wide},
           .b = {problem.hiddens, width, 1},
           .out = out.weight,
           .out_row_stride = width});
}

template void lstm(const Lstm<float, float>&);
template void lstm(const Lstm<double, double>&);
template void lstm_backward(const Lstm<float, const float>&, const float*, const LstmGradients<float>&);
template void lstm_backward(const Lstm<double, const double>&, const double*, const LstmGradients<double>&);

}  // namespace pullback::kernels
