// Compiles the contiguous loops of every formula.
#include "pullback/kernels/pointwise/kernel.h"

#include <array>
#include <cstring>
#include <utility>

#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/pointwise/integer.h"
#include "pullback/kernels/pointwise/pointwise.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/pointwise/kernel.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/pointwise/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// `count` is a multiple of the vector's length.
template <class F, class T, size_t... Input>
HWY_FLATTEN void formula_over_vectors(int64_t count, void* out, const void* const* inputs, unsigned repeated) {
  const simd::Tag<T> d;
  const T* const arrays[] = {static_cast<const T*>(inputs[Input])...};
  for (int64_t i = 0; i < count; i += simd::kLanes<T>) {
    const auto result = F::apply(number::Real<T>(hn::LoadU(d, arrays[Input] + i * input_step(repeated, Input)))...);
    hn::StoreU(result.lanes, d, static_cast<T*>(out) + i);
  }
}

/// The tail is padded to a vector and goes through the very same instructions as the rest, so a result never depends on
/// its position, and each formula is compiled once.
template <class T>
HWY_NOINLINE void run_with_tail(int64_t count, void* out, const void* const* inputs, unsigned repeated,
                                PointwiseLoop vectors, int arity) {
  constexpr int64_t kLanes = simd::kLanes<T>;
  static_assert(kLanes <= kRepeatedCopies);
  const simd::Tail<T> tail{count & -kLanes, count & (kLanes - 1)};
  if (tail.offset > 0) vectors(tail.offset, out, inputs, repeated);
  if (tail.count == 0) return;
  HWY_ALIGN T padded[kMostPointwiseInputs][kLanes];
  const void* padded_inputs[kMostPointwiseInputs];
  for (int i = 0; i < arity; ++i) {
    const T* rest = static_cast<const T*>(inputs[i]) + tail.offset * input_step(repeated, i);
    hn::Store(simd::load_first(simd::Tag<T>(), rest, tail.count), simd::Tag<T>(), padded[i]);
    padded_inputs[i] = padded[i];
  }
  vectors(kLanes, padded[0], padded_inputs, 0);
  tail.store(hn::Load(simd::Tag<T>(), padded[0]), static_cast<T*>(out));
}

template <class F, class T, size_t... Input>
void real_loop(int64_t count, void* out, const void* const* inputs, unsigned repeated) {
  run_with_tail<T>(count, out, inputs, repeated, formula_over_vectors<F, T, Input...>, F::kArity);
}

/// Blocks of a fixed length are what the compiler vectorises.
template <class F, size_t... Input>
HWY_FLATTEN void integer_loop(int64_t count, void* out, const void* const* inputs, unsigned repeated) {
  constexpr int64_t kBlock = 8;
  const int64_t* const arrays[] = {static_cast<const int64_t*>(inputs[Input])...};
  auto* results = static_cast<int64_t*>(out);
  int64_t i = 0;
  for (; F::kCost == scalar::Cost::cheap && i + kBlock <= count; i += kBlock) {
    const int64_t* const block[] = {arrays[Input] + i * input_step(repeated, Input)...};
    int64_t made[kBlock];
    for (int64_t j = 0; j < kBlock; ++j) made[j] = F::apply(Integer(block[Input][j])...).value;
    std::memcpy(results + i, made, sizeof(made));
  }
  for (; i < count; ++i) results[i] = F::apply(Integer(arrays[Input][i * input_step(repeated, Input)])...).value;
}

template <class F, size_t... Input>
constexpr PointwiseKernel compile_formula(std::index_sequence<Input...>) {
  static_assert(F::kArity <= kMostPointwiseInputs);
  PointwiseKernel kernel{.arity = F::kArity, .grain = kElementsPerThread / static_cast<int>(F::kCost)};
  if constexpr (F::kFloats) {
    kernel.float32 = real_loop<F, float, Input...>;
    kernel.float64 = real_loop<F, double, Input...>;
  }
  if constexpr (F::kIntegers) {
    kernel.int64 = integer_loop<F, Input...>;
    kernel.uint64 = uint64_loop<F, Input...>;
  }
  return kernel;
}

template <class... F>
constexpr auto compile_formulas(scalar::FormulaList<F...>) {
  return std::array{compile_formula<F>(std::make_index_sequence<F::kArity>())...};
}

const PointwiseKernel& formula_kernel(size_t index) {
  static constexpr auto kKernels = compile_formulas(scalar::Formulas());
  return kKernels[index];
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

const PointwiseKernel& pointwise_kernel(size_t index) { return PULLBACK_DISPATCH(formula_kernel)(index); }

}  // namespace pullback::kernels
#endif
