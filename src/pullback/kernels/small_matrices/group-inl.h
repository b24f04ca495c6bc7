// A group of matrices, one in each lane, and the loop over the groups of a batch.
#if defined(PULLBACK_KERNELS_SMALL_MATRICES_GROUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_SMALL_MATRICES_GROUP_INL_H_
#undef PULLBACK_KERNELS_SMALL_MATRICES_GROUP_INL_H_
#else
#define PULLBACK_KERNELS_SMALL_MATRICES_GROUP_INL_H_
#endif

#include <atomic>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/vector-inl.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::lanes {

using simd::broadcast;
using simd::kLanes;
using simd::Tag;
using simd::Vector;
using small_matrices::kLongestSide;

template <class T>
using Mask = hn::Mask<Tag<T>>;

template <class T>
class Group {
 public:
  Group(int64_t row_count, int64_t column_count) : rows(row_count), columns(column_count) {}

  /// Reads the matrices from `first` on. Lanes past the end of the batch repeat its last matrix.
  Group(const MatrixBatch& batch, int64_t first) : Group(batch.rows, batch.columns) {
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      const Matrix<T> from = batch.at<T>(std::min(first + lane, batch.count - 1));
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j)
          elements_[i][j][lane] = from.data[i * from.row_stride + j * from.column_stride];
      }
    }
  }

  /// Writes as many rows and columns as `batch` has.
  void store(const MatrixBatch& batch, int64_t first) const {
    const int64_t height = batch.rows, width = batch.columns;
    for (int64_t lane = 0; lane < std::min(kLanes<T>, batch.count - first); ++lane) {
      const Matrix<T> to = batch.at<T>(first + lane);
      for (int64_t i = 0; i < height; ++i) {
        for (int64_t j = 0; j < width; ++j) to.data[i * to.row_stride + j * to.column_stride] = elements_[i][j][lane];
      }
    }
  }

  HWY_INLINE Vector<T> operator()(int64_t i, int64_t j) const { return hn::Load(Tag<T>(), elements_[i][j]); }
  HWY_INLINE void set(int64_t i, int64_t j, Vector<T> value) { hn::Store(value, Tag<T>(), elements_[i][j]); }
  T& in_lane(int64_t lane, int64_t i, int64_t j) { return elements_[i][j][lane]; }

  void set_to_identity() {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) set(i, j, broadcast<T>(i == j ? 1 : 0));
    }
  }
  void zero_above_diagonal() {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = i + 1; j < columns; ++j) set(i, j, broadcast<T>(0));
    }
  }

  /// Exchanges two rows in the lanes of `where`.
  HWY_INLINE void exchange_rows(Mask<T> where, int64_t a, int64_t b) {
    for (int64_t j = 0, width = columns; j < width; ++j) {
      const Vector<T> x = (*this)(a, j), y = (*this)(b, j);
      set(a, j, hn::IfThenElse(where, y, x));
      set(b, j, hn::IfThenElse(where, x, y));
    }
  }
  /// Subtracts `factor` times row `source` of `other` from row `target`, from column `first` on.
  HWY_INLINE void subtract_row(int64_t target, Vector<T> factor, const Group& other, int64_t source, int64_t first) {
    for (int64_t j = first, width = columns; j < width; ++j)
      set(target, j, hn::NegMulAdd(factor, other(source, j), (*this)(target, j)));
  }
  /// The inner product of row `a` with row `b` of `other`, over the columns from `first` to `end`.
  HWY_INLINE Vector<T> dot(int64_t a, const Group& other, int64_t b, int64_t first, int64_t end) const {
    Vector<T> sum = broadcast<T>(0);
    for (int64_t j = first; j < end; ++j) sum = hn::MulAdd((*this)(a, j), other(b, j), sum);
    return sum;
  }

  bool is_finite() const {
    Vector<T> sum = broadcast<T>(0);
    for (int64_t i = 0; i < rows; ++i) {
      Vector<T> of_row = broadcast<T>(0);
      for (int64_t j = 0; j < columns; ++j) of_row = hn::Add(of_row, hn::Sub((*this)(i, j), (*this)(i, j)));
      sum = hn::Add(sum, of_row);
    }
    return hn::AllTrue(Tag<T>(), hn::Eq(sum, broadcast<T>(0)));
  }

  const int64_t rows;
  const int64_t columns;

 private:
  HWY_ALIGN T elements_[kLongestSide][kLongestSide][kLanes<T>];
};

/// Calls `body(T{}, first)` for each group of the batch, and says whether all calls returned true. It is false at once
/// unless the batch suits these kernels.
template <class Body>
bool for_each_group(const MatrixBatch& batch, const Body& body,
                    int64_t smallest_batch = small_matrices::kSmallestBatch) {
  if (is_complex(batch.dtype) || batch.count < smallest_batch || std::min(batch.rows, batch.columns) == 0 ||
      std::max(batch.rows, batch.columns) > kLongestSide) {
    return false;
  }
  std::atomic<bool> succeeded = true;
  const auto run = [&]<class T>(T) HWY_ATTR {
    const int64_t groups = (batch.count + kLanes<T> - 1) / kLanes<T>;
    parallel_for(groups, grain_for(64 * batch.rows * batch.columns), [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t group = begin; group < end && succeeded; ++group) {
        if (!body(T{}, group * kLanes<T>)) succeeded = false;
      }
    });
  };
  batch.dtype == DType::float32 ? run(float{}) : run(double{});
  return succeeded;
}

}  // namespace pullback::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#endif
