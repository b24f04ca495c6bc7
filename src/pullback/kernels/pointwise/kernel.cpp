// Compiles the contiguous loops of every formula.
#include "pullback/kernels/pointwise/kernel.h"

#include <algorithm>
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
#include "pullback/kernels/simd/load_as-inl.h"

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

/// Highway's portable conversions of float16 do not round to nearest.
template <class Half>
constexpr bool kHasHalfVectors =
    std::is_same_v<Half, BFloat16> ? HWY_TARGET != HWY_SCALAR : HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

template <class Half, class D>
HWY_INLINE void store_halves(hn::Vec<D> v, D /*d*/, Half* to) {
  if constexpr (std::is_same_v<Half, Float16>) {
    const hn::Rebind<hwy::float16_t, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, v), narrow, reinterpret_cast<hwy::float16_t*>(to));
  } else {
    // The rounding of `BFloat16`.
    const hn::RebindToUnsigned<D> du;
    const hn::Rebind<uint16_t, D> narrow;
    const auto bits = hn::BitCast(du, v), is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(du, 0x7FFF)), is_odd));
    const auto result = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(v)), hn::Set(du, 0x7FC0), rounded);
    hn::StoreU(
        hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<D>(), result)), narrow, reinterpret_cast<uint16_t*>(to));
  }
}

/// Converts in registers. The tail goes through buffers of floats, as the other formulas of halves do.
template <class F, class Half, size_t... Input>
HWY_FLATTEN void half_loop(int64_t count, void* out, const void* const* inputs, unsigned repeated) {
  constexpr int64_t kLanes = simd::kLanes<float>;
  const simd::Tag<float> d;
  const void* const arrays[] = {inputs[Input]...};
  int64_t i = 0;
  const auto load = [&](size_t input) HWY_ATTR {
    return input_step(repeated, input) == 0
               ? hn::LoadU(d, static_cast<const float*>(arrays[input]))
               : load_as(d, static_cast<const Half*>(arrays[input]) + i);
  };
  for (; i + kLanes <= count; i += kLanes)
    store_halves(F::apply(number::Real<float>(load(Input))...).lanes, d, static_cast<Half*>(out) + i);
  if (i == count) return;
  float rest[F::kArity][kLanes] = {};
  for (size_t input = 0; input < F::kArity; ++input) {
    for (int64_t j = 0; i + j < count; ++j) {
      rest[input][j] = input_step(repeated, input) == 0 ? *static_cast<const float*>(arrays[input])
                                                        : static_cast<const Half*>(arrays[input])[i + j];
    }
  }
  Half results[kLanes];
  store_halves(F::apply(number::Real<float>(hn::LoadU(d, rest[Input]))...).lanes, d, results);
  std::copy_n(results, count - i, static_cast<Half*>(out) + i);
}

/// These are so cheap that passing halves through buffers would take most of their time.
template <class F>
constexpr bool kIsPlainArithmetic =
    std::is_same_v<F, scalar::Add> || std::is_same_v<F, scalar::Sub> || std::is_same_v<F, scalar::Mul> ||
    std::is_same_v<F, scalar::Div> || std::is_same_v<F, scalar::AddScaled>;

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
  if constexpr (kIsPlainArithmetic<F> && kHasHalfVectors<Float16>) kernel.float16 = half_loop<F, Float16, Input...>;
  if constexpr (kIsPlainArithmetic<F> && kHasHalfVectors<BFloat16>) kernel.bfloat16 = half_loop<F, BFloat16, Input...>;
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
