// Copies between a group of strided lines and an array that holds each line in one lane.
#if defined(PULLBACK_KERNELS_FFT_LINE_GROUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_FFT_LINE_GROUP_INL_H_
#undef PULLBACK_KERNELS_FFT_LINE_GROUP_INL_H_
#else
#define PULLBACK_KERNELS_FFT_LINE_GROUP_INL_H_
#endif

#include "pullback/kernels/fft/complex_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::fourier {

/// Up to a vector's number of lines of one operand. A real line is copied as if pairs of its elements were complex.
template <class T>
struct LineGroup {
  int64_t step;
  bool is_complex;
  int64_t lines = 0;
  int64_t offsets[kLanes<T>] = {};  ///< The lanes without a line repeat the last one.

  int64_t width() const { return is_complex ? 2 : 1; }

  /// The distance from the start of a line to its number `index`, which counts real and imaginary parts alike.
  int64_t distance(int64_t index) const { return is_complex ? index / 2 * step + index % 2 : index * step; }

  bool has_adjacent_lines() const {
    for (int64_t lane = 1; lane < std::min(lines, kLanes<T>); ++lane) {
      if (offsets[lane] != offsets[0] + lane * width()) return false;
    }
    return true;
  }
};

/// Copies `count` numbers of each line. Pair j goes to `to[places[j]]`, with its second number times `imag_factor`.
template <class T>
HWY_NOINLINE void load_lines(const LineGroup<T> group, const T* from, int64_t count, T imag_factor, Slot<T>* to,
                             const int64_t* places) {
  constexpr int kRun = std::max(kBlock<T>, 2);
  const Vector<T> factor = broadcast(imag_factor);
  int64_t done = 0;
  if (kBlock<T> > 1 && group.step == group.width()) {
    for (; done + kRun <= count; done += kRun) {
      Vector<T> parts[kBlock<T>];
      load_transposed(from + done, group.offsets, parts);
#pragma GCC unroll 2
      for (int i = 0; i < kBlock<T> / 2; ++i) {
        to[places[done / 2 + i]].set({parts[2 * i], hn::Mul(parts[2 * i + 1], factor)});
      }
    }
  } else if (group.has_adjacent_lines()) {
    const T* row = from + group.offsets[0];
    for (int64_t j = 0; j < count / 2; ++j) {
      const Complex<T> z =
          group.is_complex
              ? load_complex(row + j * group.step, group.lines)
              : Complex<T>{load_reals(row + 2 * j * group.step, group.lines),
                           load_reals(row + (2 * j + 1) * group.step, group.lines)};
      to[places[j]].set({z.real, hn::Mul(z.imag, factor)});
    }
    done = count / 2 * 2;
  }
  for (; done < count; ++done) {
    const T* numbers = from + group.distance(done);
    T* lanes = to[places[done / 2]].parts + done % 2 * kLanes<T>;
    const T sign = done % 2 == 0 ? 1 : imag_factor;
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = numbers[group.offsets[lane]] * sign;
  }
}

/// Copies `count` numbers to each line, times the factors of the two parts.
template <class T>
HWY_NOINLINE void store_lines(const Slot<T>* from, int64_t count, T real_factor, T imag_factor,
                              const LineGroup<T> group, T* to) {
  constexpr int kRun = std::max(kBlock<T>, 2);
  const Complex<T> factors = part_factors(real_factor, imag_factor);
  int64_t done = 0;
  // A lane without a line may hold zeros, so it must not be stored over the last line.
  if (kBlock<T> > 1 && group.step == group.width() && group.lines == kLanes<T>) {
    for (; done + kRun <= count; done += kRun) {
      Vector<T> parts[kBlock<T>];
#pragma GCC unroll 2
      for (int i = 0; i < kBlock<T> / 2; ++i) {
        const Complex<T> z = scale_parts(from[done / 2 + i].get(), factors);
        parts[2 * i] = z.real;
        parts[2 * i + 1] = z.imag;
      }
      store_transposed(parts, to + done, group.offsets);
    }
  } else if (group.lines > 1 && group.has_adjacent_lines()) {
    T* row = to + group.offsets[0];
    for (int64_t j = 0; j < count / 2; ++j) {
      const Complex<T> z = scale_parts(from[j].get(), factors);
      if (group.is_complex) {
        store_complex(z, row + j * group.step, group.lines);
      } else {
        store_reals(z.real, row + 2 * j * group.step, group.lines);
        store_reals(z.imag, row + (2 * j + 1) * group.step, group.lines);
      }
    }
    done = count / 2 * 2;
  }
  for (; done < count; ++done) {
    T* numbers = to + group.distance(done);
    const T* lanes = from[done / 2].parts + done % 2 * kLanes<T>;
    const T factor = done % 2 == 0 ? real_factor : imag_factor;
    for (int64_t lane = 0; lane < group.lines; ++lane) numbers[group.offsets[lane]] = lanes[lane] * factor;
  }
}

}  // namespace pullback::kernels::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
