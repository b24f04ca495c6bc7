// The mixed-radix Fourier transform, in place, of one line in each lane.
#if defined(PULLBACK_KERNELS_FFT_BUTTERFLIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_FFT_BUTTERFLIES_INL_H_
#undef PULLBACK_KERNELS_FFT_BUTTERFLIES_INL_H_
#else
#define PULLBACK_KERNELS_FFT_BUTTERFLIES_INL_H_
#endif

#include <numbers>

#include "pullback/kernels/fft/complex_vector-inl.h"
#include "pullback/kernels/fft/plan.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::fourier {

/// The operands of one butterfly, which lie `span` apart.
template <class T, bool kHasTwiddles>
struct Wings {
  Slot<T>* data;
  int64_t span;
  const T* twiddles;

  HWY_INLINE Complex<T> get(int j) const {
    if (kHasTwiddles && j > 0) return data[j * span].get() * entry(twiddles, j - 1);
    return data[j * span].get();
  }
  HWY_INLINE void set(int k, const Complex<T>& value) const { data[k * span].set(value); }
};

template <class T>
struct FourBins {
  Complex<T> bins[4];
};

/// The transform of four operands that lie `step` apart.
template <class T, bool kHasTwiddles>
HWY_INLINE FourBins<T> transform_four(const Wings<T, kHasTwiddles>& wings, int first, int step) {
  const Complex<T> a = wings.get(first), c = wings.get(first + 2 * step);
  const Complex<T> even_sum = a + c, even_difference = a - c;
  const Complex<T> b = wings.get(first + step), d = wings.get(first + 3 * step);
  const Complex<T> odd_sum = b + d, odd_difference = b - d;
  return {{even_sum + odd_sum, minus_i(even_difference, odd_difference), even_sum - odd_sum,
           plus_i(even_difference, odd_difference)}};
}

template <class T, bool kHasTwiddles>
HWY_INLINE void butterfly_of_eight(const Wings<T, kHasTwiddles>& wings) {
  const FourBins<T> even = transform_four(wings, 0, 2), odd = transform_four(wings, 1, 2);
  const Vector<T> plus = broadcast(std::numbers::sqrt2_v<T> / 2), minus = broadcast(-std::numbers::sqrt2_v<T> / 2);
  wings.set(0, even.bins[0] + odd.bins[0]);
  wings.set(4, even.bins[0] - odd.bins[0]);
  wings.set(2, minus_i(even.bins[2], odd.bins[2]));
  wings.set(6, plus_i(even.bins[2], odd.bins[2]));
  const Complex<T> first = minus_i(odd.bins[1], odd.bins[1]), third = plus_i(odd.bins[3], odd.bins[3]);
  wings.set(1, plus_multiple(even.bins[1], plus, first));
  wings.set(5, plus_multiple(even.bins[1], minus, first));
  wings.set(3, plus_multiple(even.bins[3], minus, third));
  wings.set(7, plus_multiple(even.bins[3], plus, third));
}

/// Operands j and -j meet the same cosine and opposite sines, and so do bins k and -k, which saves three quarters of
/// the products. The loops unroll if the radix is a constant. Otherwise two bins at a time hide the latency of the
/// sums.
template <int kRadix, class T, bool kHasTwiddles>
HWY_INLINE void odd_butterfly(const Wings<T, kHasTwiddles>& wings, int any_radix, const T* roots) {
  constexpr int kMostPairs = (kRadix > 0 ? kRadix : kLargestRadix) / 2, kBins = kRadix > 0 ? kMostPairs : 2;
  constexpr int kUnrolled = kRadix > 0 ? kMostPairs : 1;
  const int radix = kRadix > 0 ? kRadix : any_radix, pairs = radix / 2;
  Complex<T> sums[kMostPairs], differences[kMostPairs];
  const Complex<T> first = wings.get(0);
  Complex<T> total = first;
  for (int start = 0; start < pairs; start += kUnrolled) {
#pragma GCC unroll 3
    for (int j = start; j < start + kUnrolled; ++j) {
      const Complex<T> a = wings.get(j + 1), b = wings.get(radix - 1 - j);
      sums[j] = a + b;
      differences[j] = a - b;
      total = total + sums[j];
    }
  }
  wings.set(0, total);
  for (int k = 1; k <= pairs; k += kBins) {
    Complex<T> cosines[kBins], sines[kBins];
    int turns[kBins];
#pragma GCC unroll 3
    for (int i = 0; i < kBins; ++i) {
      turns[i] = k + i;
      const Complex<T> root = entry(roots, turns[i]);
      cosines[i] = plus_multiple(first, root.real, sums[0]);
      sines[i] = scale_parts(differences[0], {root.imag, root.imag});
    }
#pragma GCC unroll 2
    for (int j = 1; j < pairs; ++j) {
#pragma GCC unroll 3
      for (int i = 0; i < kBins; ++i) {
        turns[i] += k + i;
        if (turns[i] >= radix) turns[i] -= radix;
        const Complex<T> root = entry(roots, turns[i]);
        cosines[i] = plus_multiple(cosines[i], root.real, sums[j]);
        sines[i] = plus_multiple(sines[i], root.imag, differences[j]);
      }
    }
#pragma GCC unroll 3
    for (int i = 0; i < kBins; ++i) {
      if (k + i > pairs) break;
      wings.set(k + i, plus_i(cosines[i], sines[i]));
      wings.set(radix - k - i, minus_i(cosines[i], sines[i]));
    }
  }
}

template <int kRadix, class T, bool kHasTwiddles>
HWY_INLINE void butterfly(const Wings<T, kHasTwiddles>& wings, int radix, const T* roots) {
  if constexpr (kRadix == 2) {
    const Complex<T> a = wings.get(0), b = wings.get(1);
    wings.set(0, a + b);
    wings.set(1, a - b);
  } else if constexpr (kRadix == 4) {
    const FourBins<T> result = transform_four(wings, 0, 1);
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) wings.set(k, result.bins[k]);
  } else if constexpr (kRadix == 8) {
    butterfly_of_eight(wings);
  } else {
    odd_butterfly<kRadix>(wings, radix, roots);
  }
}

/// A `kRadix` of 0 stands for any odd one.
template <int kRadix, class T>
HWY_NOINLINE void run_pass_of(const RadixPass<T>& pass, Slot<T>* data, int64_t count) {
  const int radix = kRadix > 0 ? kRadix : pass.radix;
  const int64_t span = pass.span;
  const T* const roots = pass.roots.data();
  const T* const all_twiddles = pass.twiddles.data();
  for (Slot<T>* const end = data + count; data < end; data += radix * span) {
    butterfly<kRadix>(Wings<T, false>{data, span, nullptr}, radix, roots);
    const T* twiddles = all_twiddles;
    for (int64_t k = 1; k < span; ++k, twiddles += 2 * (radix - 1)) {
      butterfly<kRadix>(Wings<T, true>{data + k, span, twiddles}, radix, roots);
    }
  }
}

template <class T>
void run_pass(const RadixPass<T>& pass, Slot<T>* data, int64_t count) {
  switch (pass.radix) {
    case 2: return run_pass_of<2>(pass, data, count);
    case 3: return run_pass_of<3>(pass, data, count);
    case 4: return run_pass_of<4>(pass, data, count);
    case 5: return run_pass_of<5>(pass, data, count);
    case 7: return run_pass_of<7>(pass, data, count);
    case 8: return run_pass_of<8>(pass, data, count);
    default: return run_pass_of<0>(pass, data, count);
  }
}

/// Runs the first `count` passes on the `length` elements that they join. A part that fits the first-level cache is
/// finished before the next is touched.
template <class T>
void run_passes(const RadixPass<T>* passes, size_t count, Slot<T>* data, int64_t length) {
  constexpr int64_t kCachedElements = 16384 / sizeof(Slot<T>);
  if (length <= kCachedElements) {
    for (size_t i = 0; i < count; ++i) run_pass(passes[i], data, length);
    return;
  }
  const RadixPass<T>& last = passes[count - 1];
  for (int j = 0; j < last.radix; ++j) run_passes(passes, count - 1, data + j * last.span, last.span);
  run_pass(last, data, length);
}

/// The input is at the plan's `places`.
template <class T>
void transform_lanes(const RadixPlan<T>& plan, Slot<T>* data) {
  run_passes(plan.passes.data(), plan.passes.size(), data, plan.length);
}

}  // namespace pullback::kernels::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
