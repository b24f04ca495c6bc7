// Transforms one line at a time, with the lanes and perhaps the threads spread over its elements.
#if defined(PULLBACK_KERNELS_FFT_WITHIN_LINE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_FFT_WITHIN_LINE_INL_H_
#undef PULLBACK_KERNELS_FFT_WITHIN_LINE_INL_H_
#else
#define PULLBACK_KERNELS_FFT_WITHIN_LINE_INL_H_
#endif

#include <cstring>

#include "pullback/base/scratch.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/fft/butterflies-inl.h"
#include "pullback/kernels/fft/lines.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::fourier {

/// One thread's memory for transforming lines. Arrays here are contiguous and complex.
template <class T>
class LineTransformer {
 public:
  LineTransformer(const FourierLines<T>& lines, const FourierPlan<T>& plan)
      : lines_(lines),
        plan_(plan),
        factors_(lines),
        band_size_(std::ssize(plan.rows.places) + 1),
        bands_(count_steps(plan.columns.length, kLanes<T>) * band_size_),
        line_(needs_line(lines, plan) ? 2 * (plan.padded + 1) : 1) {}

  void transform(const T* in, T* out) {
    const int64_t n = lines_.length;
    const bool is_even = n % 2 == 0;
    const Parts plain{1, 1}, scaled{factors_.out_real, factors_.out_imag};
    T* const line = line_.data();
    T* const result = writes_output_itself(lines_) ? out : line;
    if (lines_.kind == FourierKind::complex) {
      transform_array(contiguous(in, n), factors_.in_imag, result, scaled);
      if (result != out) scatter(out, n);
    } else if (lines_.kind == FourierKind::real_to_half) {
      transform_array(is_even ? paired(in) : widened(in), 1, result, is_even ? plain : scaled);
      if (is_even) {
        std::memcpy(result + n, result, 2 * sizeof(T));
        untangle_bins(result, 1, result, scaled, 0);
      }
      keep_real_ends(result, result);
      if (result != out) scatter(out, n / 2 + 1);
    } else {
      const T* bins = contiguous(in, n / 2 + 1);
      if (is_even) {
        keep_real_ends(bins, line);
        untangle_pair(line, 0, 1, 1, line, plain);
        untangle_bins(bins, factors_.in_imag, line, plain, 1);
      } else {
        std::memmove(line, bins, 2 * plan_.inputs * sizeof(T));
        keep_real_ends(line, line);
      }
      transform_array(line, is_even ? 1 : factors_.in_imag, result, scaled);
      if (result == out) return;
      for (int64_t j = 0; j < n; ++j) out[j * lines_.out_step] = line[is_even ? j : 2 * j];
    }
  }

 private:
  /// Factors for real and imaginary parts.
  struct Parts {
    T real;
    T imag;
  };

  static bool writes_output_itself(const FourierLines<T>& lines) {
    return lines.has_contiguous_output() && (lines.kind == FourierKind::complex || lines.length % 2 == 0);
  }

  static bool needs_line(const FourierLines<T>& lines, const FourierPlan<T>& plan) {
    return !lines.has_contiguous_input() || !writes_output_itself(lines) || plan.convolves() ||
           lines.kind == FourierKind::half_to_real;
  }

  const T* contiguous(const T* in, int64_t count) {
    if (lines_.has_contiguous_input()) return in;
    for (int64_t j = 0; j < count; ++j) std::memcpy(&line_[2 * j], in + j * lines_.in_step, 2 * sizeof(T));
    return line_.data();
  }

  const T* paired(const T* in) {
    if (lines_.has_contiguous_input()) return in;
    for (int64_t j = 0; j < lines_.length; ++j) line_[j] = in[j * lines_.in_step];
    return line_.data();
  }

  const T* widened(const T* in) {
    T* const line = line_.data();
    const int64_t n = lines_.length;
    int64_t j = 0;
    for (const bool is_contiguous = lines_.has_contiguous_input(); is_contiguous && j + kLanes<T> <= n;
         j += kLanes<T>) {
      store_complex(Complex<T>{hn::LoadU(Tag<T>(), in + j), hn::Zero(Tag<T>())}, line + 2 * j);
    }
    for (; j < n; ++j) {
      line[2 * j] = in[j * lines_.in_step];
      line[2 * j + 1] = 0;
    }
    return line;
  }

  void scatter(T* out, int64_t count) const {
    if (lines_.has_contiguous_output()) {
      std::memcpy(out, line_.data(), 2 * count * sizeof(T));
      return;
    }
    for (int64_t k = 0; k < count; ++k) std::memcpy(out + k * lines_.out_step, &line_[2 * k], 2 * sizeof(T));
  }

  void keep_real_ends(const T* from, T* to) const {
    for (int64_t end = 0; end <= (lines_.length % 2 == 0 ? lines_.length : 0); end += lines_.length) {
      to[end] = from[end] * factors_.ends;
      to[end + 1] = 0;
    }
  }

  /// Untangles `count` bins from k on, and their mirror images. `count` is 1 or a vector's.
  HWY_INLINE void untangle_pair(const T* from, int64_t k, int64_t count, T imag_factor, T* to, Parts parts) const {
    const int64_t image = plan_.length - k - (count - 1);
    const Complex<T> before = part_factors(T{1}, imag_factor), after = part_factors(parts.real, parts.imag);
    const T* const roots = plan_.untangling_roots.data();
    Complex<T> low = count > 1 ? load_complex(from + 2 * k) : entry(from, k);
    Complex<T> high = count > 1 ? reverse_lanes(load_complex(from + 2 * image)) : entry(from, image);
    low = scale_parts(low, before);
    high = scale_parts(high, before);
    untangle(low, high, count > 1 ? load_complex(roots + 2 * k) : entry(roots, k));
    store_complex(reverse_lanes(scale_parts(high, after)), to + 2 * image, count);
    store_complex(scale_parts(low, after), to + 2 * k, count);
  }

  /// Untangles the bins from `first` on, which is 0 or 1.
  HWY_NOINLINE void untangle_bins(const T* from, T imag_factor, T* to, Parts parts, int64_t first) const {
    const int64_t last = plan_.length / 2, vectors = (last + 1 - first) / kLanes<T>;
    parallel_for(vectors, grain_for(4 * kLanes<T>), [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t i = begin; i < end; ++i)
        untangle_pair(from, first + i * kLanes<T>, kLanes<T>, imag_factor, to, parts);
    });
    for (int64_t k = first + vectors * kLanes<T>; k <= last; ++k) untangle_pair(from, k, 1, imag_factor, to, parts);
  }

  /// Multiplies by the entries of a table, with factors for the parts before and after.
  HWY_NOINLINE static void multiply(const T* from, T imag_factor, const T* table, int64_t count, T* to, Parts parts) {
    parallel_for(count_steps(count, kLanes<T>), grain_for(2 * kLanes<T>), [=](int64_t begin, int64_t end) HWY_ATTR {
      const Complex<T> before = part_factors(T{1}, imag_factor), after = part_factors(parts.real, parts.imag);
      for (int64_t j = begin * kLanes<T>; j < end * kLanes<T>; j += kLanes<T>) {
        const Complex<T> z = scale_parts(load_complex(from + 2 * j, count - j), before);
        store_complex(scale_parts(z * load_complex(table + 2 * j, count - j), after), to + 2 * j, count - j);
      }
    });
  }

  /// Transforms the plan's inputs into its outputs. If it has fewer inputs than its length, they are in `line_`.
  void transform_array(const T* from, T imag_factor, T* to, Parts parts) {
    T* const line = line_.data();
    if (plan_.inputs < plan_.padded) std::fill(line + 2 * plan_.inputs, line + 2 * plan_.padded, T{0});
    if (!plan_.convolves()) return four_steps(from, imag_factor, to, parts);
    multiply(from, imag_factor, plan_.chirp.data(), plan_.inputs, line, {1, 1});
    four_steps(line, 1, line, {1, 1});
    multiply(line, 1, plan_.filter.data(), plan_.padded, line, {1, 1});
    // An inverse transform is a forward one between two conjugations.
    four_steps(line, -1, line, {1, -1});
    multiply(line, 1, plan_.chirp.data(), plan_.outputs, to, parts);
  }

  /// The line is a matrix in row-major order. The steps transform its columns, apply twiddles, transform its rows, and
  /// write it in column-major order. Between them it is held in *bands*, each of which has one row in each lane.
  void four_steps(const T* from, T imag_factor, T* to, Parts parts) {
    const int64_t height = plan_.columns.length, width = plan_.rows.length;
    parallel_for(count_steps(width, kLanes<T>), grain_for(2 * height * kLanes<T>), [&](int64_t begin, int64_t end) {
      transform_columns(from, imag_factor, begin, end);
    });
    parallel_for(count_steps(height, kLanes<T>), grain_for(2 * width * kLanes<T>), [&](int64_t begin, int64_t end) {
      transform_bands(begin, end, to, parts);
    });
  }

  /// Transforms some vectors of columns, and transposes them into the bands.
  HWY_NOINLINE void transform_columns(const T* from, T imag_factor, int64_t begin, int64_t end) {
    const int64_t height = plan_.columns.length, width = plan_.rows.length, padded_height = pad_to(height, kLanes<T>);
    const int64_t* const places = plan_.columns.places.data();
    const Vector<T> factor = broadcast(imag_factor);
    const Scratch<Slot<T>> memory(padded_height);
    Slot<T>* const work = memory.data();
    for (int64_t k = height; k < padded_height; ++k) work[k].set(zero<T>());
    for (int64_t vector = begin; vector < end; ++vector) {
      const int64_t column = vector * kLanes<T>;
      for (int64_t j = 0; j < height; ++j) {
        const Complex<T> z = load_complex(from + 2 * (j * width + column), width - column);
        work[places[j]].set({z.real, hn::Mul(z.imag, factor)});
      }
      transform_lanes(plan_.columns, work);
      twiddle_into_bands(work, vector);
    }
  }

  HWY_INLINE void twiddle_into_bands(const Slot<T>* work, int64_t vector) {
    const int64_t height = pad_to(plan_.columns.length, kLanes<T>), band_size = band_size_;
    const T* const vector_twiddles = plan_.vector_twiddles.data() + 2 * vector * height;
    const T* const lane_twiddles = plan_.lane_twiddles.data();
    Slot<T>* band = bands_.data();
    int64_t offsets[kLanes<T>];
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      offsets[lane] = plan_.rows.places[vector * kLanes<T> + lane] * 2 * kLanes<T>;
    }
    for (int64_t top = 0; top < height; top += kLanes<T>, band += band_size) {
      for (int64_t lane = 0; lane < kLanes<T>; lane += kBlock<T>) {
        Vector<T> real[kBlock<T>], imag[kBlock<T>];
#pragma GCC unroll 4
        for (int i = 0; i < kBlock<T>; ++i) {
          const int64_t k = top + lane + i;
          const T* const by_lane = lane_twiddles + 2 * k * kLanes<T>;
          const Complex<T> twiddle{hn::LoadU(Tag<T>(), by_lane), hn::LoadU(Tag<T>(), by_lane + kLanes<T>)};
          const Complex<T> z = work[k].get() * (twiddle * entry(vector_twiddles, k));
          real[i] = z.real;
          imag[i] = z.imag;
        }
        store_transposed(real, band->parts + lane, offsets);
        store_transposed(imag, band->parts + kLanes<T> + lane, offsets);
      }
    }
  }

  HWY_NOINLINE void transform_bands(int64_t begin, int64_t end, T* to, Parts parts) {
    const int64_t height = plan_.columns.length, width = plan_.rows.length;
    const Complex<T> factors = part_factors(parts.real, parts.imag);
    for (int64_t index = begin; index < end; ++index) {
      Slot<T>* const band = &bands_[index * band_size_];
      transform_lanes(plan_.rows, band);
      const int64_t top = index * kLanes<T>;
      for (int64_t k = 0; k < width; ++k) {
        store_complex(scale_parts(band[k].get(), factors), to + 2 * (k * height + top), height - top);
      }
    }
  }

  const FourierLines<T>& lines_;
  const FourierPlan<T>& plan_;
  FourierFactors<T> factors_;
  int64_t band_size_;  ///< One more than needed, since bands that lie a power of two apart would evict each other.
  Scratch<Slot<T>> bands_;
  Scratch<T> line_;
};

template <class T>
void transform_within_lines(const FourierLines<T>& lines, const FourierPlan<T>& plan) {
  const auto transform = [&](int64_t begin, int64_t end) HWY_ATTR {
    if (begin == end) return;
    LineTransformer<T> transformer(lines, plan);
    Cursor cursor({lines.batch.data(), lines.batch.size()}, begin);
    for (int64_t line = begin; line < end; ++line, cursor.next()) {
      transformer.transform(lines.in + cursor.offsets()[0], lines.out + cursor.offsets()[1]);
    }
  };
  // Threads take whole lines. Long lines that would leave some of them idle are each shared among all.
  const int64_t count = count_points(lines.batch);
  const int64_t shared = plan.padded >= kElementsPerThread ? count % available_threads() : 0;
  parallel_for(count - shared, grain_for(2 * plan.padded), transform);
  transform(count - shared, count);
}

}  // namespace pullback::kernels::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
