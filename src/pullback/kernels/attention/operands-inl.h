// How the tiles of attention find, copy and prefetch the rows of a head.
#if defined(PULLBACK_KERNELS_ATTENTION_OPERANDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_ATTENTION_OPERANDS_INL_H_
#undef PULLBACK_KERNELS_ATTENTION_OPERANDS_INL_H_
#else
#define PULLBACK_KERNELS_ATTENTION_OPERANDS_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "pullback/base/scratch.h"
#include "pullback/base/small_vector.h"
#include "pullback/kernels/attention/documents.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/tile-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// One head of an operand that has `heads` heads in each batch row, counting through the batch. Null data stays null.
template <class U>
Matrix<U> head_of(const Heads<U>& operand, int64_t heads, int64_t head) {
  if (operand.data == nullptr) return {nullptr, 0, 1};
  const int64_t offset = head / heads * operand.batch_stride + head % heads * operand.head_stride;
  return {operand.data + offset, operand.row_stride, 1};
}

/// One head of an operand that has the heads of the query.
template <class T, class U>
Matrix<U> head_matrix(const Attention<T>& problem, const Heads<U>& operand, int64_t head) {
  return head_of(operand, problem.heads, head);
}

/// The head of keys or values that serves the given head of the query.
template <class T, class U>
Matrix<U> shared_head_matrix(const Attention<T>& problem, const Heads<U>& operand, int64_t head) {
  return head_of(operand, problem.heads / problem.group, head / problem.group);
}

/// Writes `factor` times a row to another, or to itself.
template <class T>
HWY_INLINE void scale_row(const T* from, int64_t count, T factor, T* to) {
  simd::for_each<T>(count, [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(from), simd::broadcast(factor)), to); });
}

/// Scratch space for a matrix whose rows are whole vectors, so that it can be either operand of `multiply_panels`.
/// Heads are copied here because their own rows tend to lie so far apart that they compete for a few cache sets.
template <class T>
class PaddedMatrix {
 public:
  PaddedMatrix(int64_t rows, int64_t columns) : stride_(pad_to(columns, kVectorSize<T>)), data_(rows * stride_) {}

  int64_t stride() const { return stride_; }
  T* row(int64_t i) const { return data_.data() + i * stride_; }
  Matrix<const T> from(int64_t i, int64_t j = 0) const { return {row(i) + j, stride_, 1}; }

  void clear(int64_t rows) { std::fill(row(0), row(rows), T{0}); }

  /// Copies `factor` times the given rows of `source` to the first rows.
  HWY_INLINE void load(Matrix<const T> source, Positions rows, int64_t width, T factor = 1) {
    const auto factors = simd::broadcast(factor);
    const T* from = corner(source, rows.begin, 0).data;
    T* to = row(0);
    for (int64_t i = 0, stride = stride_; i < rows.count; ++i, from += source.row_stride, to += stride) {
      simd::for_each<T>(
          width, [=](auto at) HWY_ATTR { hn::Store(hn::Mul(at.load(from), factors), simd::Tag<T>(), to + at.offset); });
    }
  }

  /// The reverse of `load`. It does nothing if `out` has null data.
  HWY_INLINE void store(Matrix<T> out, Positions rows, int64_t width, T factor = 1) const {
    if (out.data == nullptr) return;
    const T* from = row(0);
    T* to = corner(out, rows.begin, 0).data;
    for (int64_t i = 0, stride = stride_; i < rows.count; ++i, from += stride, to += out.row_stride)
      scale_row(from, width, factor, to);
  }

  /// Pads the first `rows` rows with rows of zeros to a whole number of vectors, and writes them as the columns of
  /// `out`, from its row `first` on. That takes `stride()` rows.
  HWY_INLINE void transpose_to(PaddedMatrix& out, int64_t rows, int64_t first = 0) {
    const int64_t padded = pad_to(rows, kVectorSize<T>);
    std::fill(row(rows), row(padded), T{0});
    copy_matrix(transposed(from(0)), stride_, padded, out.row(first), out.stride_);
  }

  /// The root of the sum of squares, which is not finite if any element is huge or not finite.
  T norm(int64_t first, int64_t rows) const {
    const T* const elements = row(first);
    return std::sqrt(
        simd::sum<T>(rows * stride_, [=](auto at) HWY_ATTR { return hn::Mul(at.load(elements), at.load(elements)); }));
  }

 private:
  int64_t stride_;
  Scratch<T> data_;
};

/// A copy of some tiles of one head's keys and values.
template <class T>
class KeysAndValues {
 public:
  KeysAndValues(const Attention<T>& problem, int64_t most_keys)
      : keys_(most_keys, problem.key_width), values_(most_keys, problem.value_width) {}

  void load(const Attention<T>& p, int64_t head, Positions run) {
    first_ = run.begin;
    keys_.load(shared_head_matrix(p, p.key, head), run, p.key_width);
    values_.load(shared_head_matrix(p, p.value, head), run, p.value_width);
    count_ = run.count;
    norms_.clear();
  }

  struct Norms {
    T keys;
    T values;
  };

  Matrix<const T> keys_from(int64_t position) const { return keys_.from(position - first_); }
  Matrix<const T> values_from(int64_t position) const { return values_.from(position - first_); }

  Norms norms_of_tile(int64_t position) {
    for (int64_t j = std::ssize(norms_) * kScoreTileSide; j < count_; j += kScoreTileSide) {
      const int64_t rows = std::min(kScoreTileSide, count_ - j);
      norms_.push_back({keys_.norm(j, rows), values_.norm(j, rows)});
    }
    return norms_[(position - first_) / kScoreTileSide];
  }

 private:
  PaddedMatrix<T> keys_;
  PaddedMatrix<T> values_;
  SmallVector<Norms, 16> norms_;
  int64_t first_ = 0;
  int64_t count_ = 0;
};

/// So many tiles or blocks before its end, a task starts to fetch for the next.
inline constexpr int64_t kLastPositions = 3 * kScoreTileSide;

/// The rows of a tiny head lie close enough to those of the next for the hardware to fetch them.
template <class T>
bool is_worth_prefetching(const Attention<T>& p) {
  return std::max(p.queries, p.keys) > kScoreTileSide / 2;
}

/// Computes products, and meanwhile fetches rows that will be used soon. A short head would otherwise spend a
/// third of its time waiting for them.
template <class T>
class PrefetchingProducts {
 public:
  void forget() {
    queue_.clear();
    next_ = 0;
  }

  template <class U>
  void expect(Matrix<U> head, Positions rows, int64_t width) {
    if (head.data != nullptr && width > 0 && rows.count > 0)
      queue_.push_back({corner(head, rows.begin, 0).data, head.row_stride, rows.count, width});
  }

  HWY_INLINE void multiply(const Product<T>& p) { next_ < queue_.size() ? multiply_fetching(p) : multiply_panels(p); }

 private:
  /// One cache line is fetched for this many multiply-adds of vectors.
  static constexpr int64_t kWorkPerLine = 8;
  /// A core has only so many misses in flight; beyond that a prefetch waits.
  static constexpr int64_t kLongestBurst = 32;

  struct Rows {
    const T* first;
    int64_t stride;
    int64_t count;
    int64_t width;
  };

  void multiply_fetching(const Product<T>& p) {
    const int64_t lines = std::min(kTileRows * p.k * count_steps(p.n, kVectorSize<T>) / kWorkPerLine, kLongestBurst);
    int64_t row = 0;
    for (; next_ < queue_.size() && p.m - row > 2 * kTileRows; row += kTileRows) {
      fetch(lines);
      multiply_panels(product_rows(p, row, kTileRows));
    }
    fetch(lines);
    multiply_panels(product_rows(p, row, p.m));
  }

  /// Fetches into the first-level cache, because Zen 5 drops most prefetches that ask for less.
  void fetch(int64_t lines) {
    while (lines > 0 && next_ < queue_.size()) {
      const auto [first, stride, count, width] = queue_[next_];
      int64_t i = 0;
      for (; i < count && lines > 0; ++i) {
        for (int64_t j = 0; j < width; j += kCacheLineSize<T>, --lines) hwy::Prefetch(first + i * stride + j);
      }
      queue_[next_].first += i * stride;
      queue_[next_].count -= i;
      if (i == count) ++next_;
    }
  }

  SmallVector<Rows, 16> queue_;
  size_t next_ = 0;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
