#include "pullback/kernels/pointwise/complex.h"

#include <algorithm>
#include <array>
#include <utility>

#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/pointwise/kernel.h"
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/scalar/complex.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/pointwise/complex.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// These formulas work on vectors whose parts stay interleaved, which takes fewer shuffles than the compiler's loop.
template <class F>
constexpr bool kHasInterleavedForm =
    HWY_TARGET != HWY_SCALAR &&
    (std::is_same_v<F, scalar::Mul> || std::is_same_v<F, scalar::Div> || std::is_same_v<F, scalar::Conjugate>);

#if HWY_TARGET != HWY_SCALAR
template <class V>
HWY_INLINE V interleaved_value(scalar::Mul /*formula*/, V x, V y) {
  const V straight = hn::Mul(hn::DupEven(x), y), crossed = hn::Mul(hn::DupOdd(x), hn::Reverse2(hn::DFromV<V>(), y));
  return hn::OddEven(hn::Add(straight, crossed), hn::Sub(straight, crossed));
}

/// The steps of `scalar::over`, and so its bits.
template <class V>
HWY_INLINE V interleaved_value(scalar::Div /*formula*/, V x, V y) {
  const hn::DFromV<V> d;
  const V real = hn::DupEven(y), imag = hn::DupOdd(y);
  const auto swaps = hn::Lt(hn::Abs(real), hn::Abs(imag));
  const V large = hn::IfThenElse(swaps, imag, real), small = hn::IfThenElse(swaps, real, imag);
  const auto is_zero = hn::Eq(large, hn::Zero(d));
  const V ratio = hn::Div(small, hn::IfThenElse(is_zero, hn::Set(d, 1), large));
  const V scale = hn::IfThenZeroElse(is_zero, hn::Add(large, hn::Mul(small, ratio)));
  const V parts = hn::IfThenElse(swaps, hn::Reverse2(d, x), x), crossed = hn::Mul(hn::Reverse2(d, parts), ratio);
  const V quotient = hn::Div(hn::OddEven(hn::Sub(parts, crossed), hn::Add(parts, crossed)), scale);
  return hn::IfThenElse(swaps, hn::OddEven(hn::Neg(quotient), quotient), quotient);
}

template <class V>
HWY_INLINE V interleaved_value(scalar::Conjugate /*formula*/, V x) {
  return hn::OddEven(hn::Neg(x), x);
}
#endif

/// The loop reads the parts one by one, in which form the compiler vectorises it. A repeated input has only
/// `kRepeatedCopies` elements, so the loop then goes in runs of that length.
template <class F, class T, size_t... Input>
HWY_FLATTEN void complex_loop(int64_t count, void* out, const void* const* inputs, unsigned repeated) {
  const int64_t run = repeated != 0 ? kRepeatedCopies : count;
  for (int64_t first = 0; first < count; first += run) {
    const std::array from = {static_cast<const T*>(inputs[Input]) + 2 * first * input_step(repeated, Input)...};
    T* const to = static_cast<T*>(out) + 2 * first;
    const int64_t length = std::min(run, count - first);
    int64_t done = 0;
    if constexpr (kHasInterleavedForm<F>) {
      const hn::ScalableTag<T> d;
      for (constexpr int64_t kStep = hn::MaxLanes(d) / 2; done + kStep <= length; done += kStep)
        hn::StoreU(interleaved_value(F(), hn::LoadU(d, from[Input] + 2 * done)...), d, to + 2 * done);
    }
#pragma GCC ivdep
    for (int64_t i = done; i < length; ++i) {
      const std::complex<T> value = complex_value(F(), std::complex<T>(from[Input][2 * i], from[Input][2 * i + 1])...);
      to[2 * i] = value.real();
      to[2 * i + 1] = value.imag();
    }
  }
}

template <class F, size_t... Input>
constexpr PointwiseKernel compile_complex(std::index_sequence<Input...> /*inputs*/) {
  PointwiseKernel kernel{.arity = F::kArity, .grain = kElementsPerThread / (F::kCost == scalar::Cost::cheap ? 2 : 32)};
  if constexpr (requires { complex_value(F(), std::complex<float>(Input)...); }) {
    kernel.complex64 = complex_loop<F, float, Input...>;
    kernel.complex128 = complex_loop<F, double, Input...>;
  }
  return kernel;
}

template <class... F>
constexpr auto compile_all_complex(scalar::FormulaList<F...> /*formulas*/) {
  return std::array{compile_complex<F>(std::make_index_sequence<F::kArity>())...,
                    compile_complex<scalar::Conjugate>(std::make_index_sequence<1>())};
}

/// The conjugate follows the listed formulas.
const PointwiseKernel& complex_kernel_at(size_t index) {
  static constexpr auto kKernels = compile_all_complex(scalar::Formulas());
  return kKernels[index];
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

const PointwiseKernel& complex_kernel(size_t index) { return PULLBACK_DISPATCH(complex_kernel_at)(index); }
const PointwiseKernel& conjugate_kernel() { return complex_kernel(scalar::Formulas::kSize); }

}  // namespace pullback::kernels
#endif
