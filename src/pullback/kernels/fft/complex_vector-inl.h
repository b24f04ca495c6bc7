// A complex number in each lane of a pair of vectors: its arithmetic, and its ways to and from memory.
#if defined(PULLBACK_KERNELS_FFT_COMPLEX_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_FFT_COMPLEX_VECTOR_INL_H_
#undef PULLBACK_KERNELS_FFT_COMPLEX_VECTOR_INL_H_
#else
#define PULLBACK_KERNELS_FFT_COMPLEX_VECTOR_INL_H_
#endif

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::fourier {

using simd::broadcast;
using simd::kLanes;
using simd::Tag;
using simd::Vector;

template <class T>
struct Complex {
  Vector<T> real;
  Vector<T> imag;
};

/// A `Complex` in memory. GCC would copy a whole `Complex` in 128-bit pieces, and a wider load of those pieces stalls.
template <class T>
struct Slot {
  alignas(Vector<T>) T parts[2 * kLanes<T>];

  HWY_INLINE Complex<T> get() const { return {hn::Load(Tag<T>(), parts), hn::Load(Tag<T>(), parts + kLanes<T>)}; }
  HWY_INLINE void set(const Complex<T>& z) {
    hn::Store(z.real, Tag<T>(), parts);
    hn::Store(z.imag, Tag<T>(), parts + kLanes<T>);
  }
};

template <class T>
HWY_INLINE Complex<T> zero() {
  return {hn::Zero(Tag<T>()), hn::Zero(Tag<T>())};
}

/// Entry `index` of a table, in every lane.
template <class T>
HWY_INLINE Complex<T> entry(const T* table, int64_t index) {
  return {broadcast(table[2 * index]), broadcast(table[2 * index + 1])};
}

template <class T>
HWY_INLINE Complex<T> operator+(const Complex<T>& a, const Complex<T>& b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imag, b.imag)};
}

template <class T>
HWY_INLINE Complex<T> operator-(const Complex<T>& a, const Complex<T>& b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imag, b.imag)};
}

template <class T>
HWY_INLINE Complex<T> operator*(const Complex<T>& a, const Complex<T>& b) {
  return {hn::NegMulAdd(a.imag, b.imag, hn::Mul(a.real, b.real)), hn::MulAdd(a.imag, b.real, hn::Mul(a.real, b.imag))};
}

template <class T>
HWY_INLINE Complex<T> conj(const Complex<T>& a) {
  return {a.real, hn::Neg(a.imag)};
}

/// a + ib.
template <class T>
HWY_INLINE Complex<T> plus_i(const Complex<T>& a, const Complex<T>& b) {
  return {hn::Sub(a.real, b.imag), hn::Add(a.imag, b.real)};
}

/// a - ib.
template <class T>
HWY_INLINE Complex<T> minus_i(const Complex<T>& a, const Complex<T>& b) {
  return {hn::Add(a.real, b.imag), hn::Sub(a.imag, b.real)};
}

/// a + factor b.
template <class T>
HWY_INLINE Complex<T> plus_multiple(const Complex<T>& a, Vector<T> factor, const Complex<T>& b) {
  return {hn::MulAdd(factor, b.real, a.real), hn::MulAdd(factor, b.imag, a.imag)};
}

/// Multiplies each part by a factor of its own.
template <class T>
HWY_INLINE Complex<T> scale_parts(const Complex<T>& a, const Complex<T>& factors) {
  return {hn::Mul(a.real, factors.real), hn::Mul(a.imag, factors.imag)};
}

template <class T>
HWY_INLINE Complex<T> part_factors(T real, T imag) {
  return {broadcast(real), broadcast(imag)};
}

template <class T>
HWY_INLINE Complex<T> reverse_lanes(const Complex<T>& a) {
  return {hn::Reverse(Tag<T>(), a.real), hn::Reverse(Tag<T>(), a.imag)};
}

/// Loads `count` numbers, at most a vector's, and zeros after them.
template <class T>
HWY_INLINE Vector<T> load_reals(const T* from, int64_t count) {
  return count >= kLanes<T> ? hn::LoadU(Tag<T>(), from) : simd::load_first(Tag<T>(), from, count);
}

template <class T>
HWY_INLINE void store_reals(Vector<T> v, T* to, int64_t count) {
  if (count >= kLanes<T>) return hn::StoreU(v, Tag<T>(), to);
  simd::store_first(v, Tag<T>(), to, count);
}

template <class T>
HWY_NOINLINE void copy_two_vectors(const T* from, T* to, int64_t count) {
  store_reals(load_reals(from, count), to, count);
  if (count -= kLanes<T>; count > 0) store_reals(load_reals(from + kLanes<T>, count), to + kLanes<T>, count);
}

/// Loads `count` contiguous complex numbers, at most a vector's, and zeros after them.
template <class T>
HWY_INLINE Complex<T> load_complex(const T* from, int64_t count = kLanes<T>) {
  HWY_ALIGN T padded[2 * kLanes<T>];
  if (HWY_UNLIKELY(count < kLanes<T>)) {
    const int64_t rest = std::max<int64_t>(2 * count - kLanes<T>, 0);
    hn::Store(load_reals(from, 2 * count), Tag<T>(), padded);
    hn::Store(load_reals(from + 2 * count - rest, rest), Tag<T>(), padded + kLanes<T>);
    from = padded;
  }
  Complex<T> z;
  hn::LoadInterleaved2(Tag<T>(), from, z.real, z.imag);
  return z;
}

template <class T>
HWY_INLINE void store_complex(const Complex<T>& z, T* to, int64_t count = kLanes<T>) {
  if (HWY_LIKELY(count >= kLanes<T>)) return hn::StoreInterleaved2(z.real, z.imag, Tag<T>(), to);
  HWY_ALIGN T padded[2 * kLanes<T>];
  hn::StoreInterleaved2(z.real, z.imag, Tag<T>(), padded);
  copy_two_vectors(padded, to, 2 * count);
}

/// The numbers in 128 bits. Shuffles within such blocks are fast on every target, and loads and stores move the blocks.
template <class T>
inline constexpr int kBlock = std::min<int>(16 / sizeof(T), kLanes<T>);

/// Transposes the square that the vectors form in each block.
template <class T>
HWY_INLINE void transpose_blocks([[maybe_unused]] Vector<T> (&rows)[kBlock<T>]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 2
  for (int round = 0; round < kBlock<T> / 2; ++round) {
    Vector<T> shuffled[kBlock<T>];
#pragma GCC unroll 2
    for (int i = 0; i < kBlock<T> / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(Tag<T>(), rows[i], rows[i + kBlock<T> / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(Tag<T>(), rows[i], rows[i + kBlock<T> / 2]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kBlock<T>; ++i) rows[i] = shuffled[i];
  }
#endif
}

/// Loads a block from every `kBlock`th of the lines, which start at `offsets`.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> load_blocks(D d, const T* from, const int64_t* offsets) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int kHalf = hn::MaxLanes(D()) / 2; kHalf >= kBlock<T>) {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from, offsets + kHalf), load_blocks(half, from, offsets));
  }
#endif
  return hn::LoadU(d, from + offsets[0]);
}

template <class D, class T = hn::TFromD<D>>
HWY_INLINE void store_blocks(hn::Vec<D> v, D d, T* to, const int64_t* offsets) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int kHalf = hn::MaxLanes(D()) / 2; kHalf >= kBlock<T>) {
    const hn::Half<D> half;
    store_blocks(hn::LowerHalf(half, v), half, to, offsets);
    return store_blocks(hn::UpperHalf(half, v), half, to, offsets + kHalf);
  }
#endif
  hn::StoreU(v, d, to + offsets[0]);
}

/// Sets lane l of vector i to `from[offsets[l] + i]`.
template <class T>
HWY_INLINE void load_transposed(const T* from, const int64_t* offsets, Vector<T> (&vectors)[kBlock<T>]) {
#pragma GCC unroll 4
  for (int i = 0; i < kBlock<T>; ++i) vectors[i] = load_blocks(Tag<T>(), from, offsets + i);
  transpose_blocks<T>(vectors);
}

/// The reverse of `load_transposed`. It overwrites the vectors.
template <class T>
HWY_INLINE void store_transposed(Vector<T> (&vectors)[kBlock<T>], T* to, const int64_t* offsets) {
  transpose_blocks<T>(vectors);
#pragma GCC unroll 4
  for (int i = 0; i < kBlock<T>; ++i) store_blocks(vectors[i], Tag<T>(), to, offsets + i);
}

/// Takes bins k and h - k of the transform of a real signal of length 2h that was read as h complex numbers, and gives
/// twice those bins of the signal's own transform. `root` is the root k of 2h. The same step takes a half spectrum to
/// the h numbers whose transform has the signal's even and odd elements as real and negated imaginary parts.
template <class T>
HWY_INLINE void untangle(Complex<T>& low, Complex<T>& high, const Complex<T>& root) {
  const Complex<T> even{hn::Add(low.real, high.real), hn::Sub(low.imag, high.imag)};
  const Complex<T> odd = root * Complex<T>{hn::Sub(low.real, high.real), hn::Add(low.imag, high.imag)};
  low = minus_i(even, odd);
  high = conj(plus_i(even, odd));
}

}  // namespace pullback::kernels::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
