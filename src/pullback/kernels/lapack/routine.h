// What the kernels of this folder share: calls of Fortran routines, their working memory, and copies of one matrix.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>

#include "pullback/base/error.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/copy.h"
#include "pullback/kernels/lapack/openblas.h"
#include "pullback/kernels/matrix_batch.h"

namespace pullback::kernels::lapack {

template <class T>
using RealOf = decltype(std::abs(T{}));
template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<T, RealOf<T>>;

/// Calls `visitor(T{})` with the element type of `batch`.
template <class Visitor>
void visit_elements(const MatrixBatch& batch, const Visitor& visitor) {
  switch (batch.dtype) {
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::complex64: return visitor(std::complex<float>{});
    default: return visitor(std::complex<double>{});
  }
}

/// About the number of multiplications that factorise one matrix of the batch.
inline double work_of(const MatrixBatch& a) {
  return static_cast<double>(a.rows * a.columns) * static_cast<double>(std::min(a.rows, a.columns));
}

inline int32_t lapack_integer(int64_t size) {
  check(size <= std::numeric_limits<int32_t>::max(),
        "linalg: the matrix is too large for LAPACK, whose 32-bit integers cannot count to {}", size);
  return static_cast<int32_t>(size);
}

/// A routine of LAPACK or BLAS for elements of type `T`. It is named without its first letter.
template <class T>
class Routine {
 public:
  explicit Routine(const char* name) : Routine(name, name) {}
  Routine(const char* for_real, const char* for_complex)
      : address_(routine_named(kLetter + std::string(kIsComplex<T> ? for_complex : for_real))) {}

  /// Takes arrays and results as pointers, and sizes, options and other numbers by value.
  template <class... Values>
  void operator()(Values... values) const {
    call(narrowed(values)...);
  }

 private:
  static constexpr char kLetter = (kIsComplex<T> ? "cz" : "sd")[sizeof(RealOf<T>) / 8];

  static int32_t narrowed(int64_t size) { return lapack_integer(size); }
  static auto narrowed(auto value) { return value; }
  static const void* address_of(const auto& value) {
    if constexpr (std::is_pointer_v<std::remove_cvref_t<decltype(value)>>) {
      return value;
    } else {
      return &value;
    }
  }

  /// Fortran takes everything by address, and then the length of each string. No routine here has over four strings.
  template <class... Values>
  void call(const Values&... values) const {
    using Function = void(decltype(address_of(values))..., size_t, size_t, size_t, size_t);
    reinterpret_cast<Function*>(address_)(address_of(values)..., 1, 1, 1, 1);
  }

  void* address_;
};

/// Wraps `call(work, length)`, a call of a routine that needs working memory. It asks the routine once how much.
template <class T, class Call>
auto with_workspace(const Call& call) {
  T wanted{};
  call(&wanted, int64_t{-1});
  // The answer is a float, which may have been rounded down.
  const auto length = static_cast<int64_t>(static_cast<double>(std::real(wanted)) * (1 + 1e-6)) + 1;
  struct Runner {
    Call call;
    int64_t length;
    Scratch<T> work;
    void operator()() const { call(work.data(), length); }
  };
  return Runner{call, lapack_integer(length), Scratch<T>(length)};
}

template <class T>
T& element(const Matrix<T>& matrix, int64_t row, int64_t column) {
  return matrix.data[row * matrix.row_stride + column * matrix.column_stride];
}

template <class T>
void copy_matrix(const Matrix<T>& target, const Matrix<T>& source, int64_t rows, int64_t columns) {
  constexpr int64_t kWorthPlanning = 1024;
  if (target.data == source.data) return;
  if (rows * columns >= kWorthPlanning) {
    const std::array shape{rows, columns}, to{target.row_stride, target.column_stride},
        from{source.row_stride, source.column_stride};
    copy(shape, {target.data, dtype_of<T>, to.data()}, {source.data, dtype_of<T>, from.data()});
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) element(target, row, column) = element(source, row, column);
  }
}

/// Zeroes what lies above the diagonal of matrix `index` in a contiguous batch.
template <class T>
void keep_lower_triangle(const MatrixBatch& batch, int64_t index) {
  for (int64_t row = 0; row + 1 < batch.columns; ++row)
    std::fill_n(&element(batch.at<T>(index), row, row + 1), batch.columns - row - 1, T{});
}

template <class T>
bool is_finite(T value) {
  return std::isfinite(std::real(value)) && std::isfinite(std::imag(value));
}

/// A matrix in LAPACK's layout, which a routine may overwrite.
template <class T>
class ColumnMajor {
 public:
  ColumnMajor(int64_t rows, int64_t columns) : rows_(rows), size_(rows * columns), elements_(size_ + 1) {}

  T* data() const { return elements_.data(); }
  /// LAPACK's "leading dimension", which is never 0.
  int64_t stride() const { return std::max<int64_t>(rows_, 1); }
  Matrix<T> matrix() const { return {data(), 1, stride()}; }

  /// These two copy between matrix `index` of a batch and the top left corner of this one.
  void load(const MatrixBatch& batch, int64_t index) const {
    copy_matrix(matrix(), batch.at<T>(index), batch.rows, batch.columns);
  }
  void store(const MatrixBatch& batch, int64_t index) const {
    copy_matrix(batch.at<T>(index), matrix(), batch.rows, batch.columns);
  }

  void fill(T value) const { std::fill_n(data(), size_, value); }
  template <class Test>
  bool all_of(const Test& test) const {
    return std::all_of(data(), data() + size_, test);
  }
  /// LAPACK's iterations may never end on NaN or infinity, so a kernel asks this first.
  bool is_finite() const {
    return all_of([](T value) { return lapack::is_finite(value); });
  }

 private:
  int64_t rows_;
  int64_t size_;
  Scratch<T> elements_;
};

template <class T>
inline constexpr T kNan = std::numeric_limits<RealOf<T>>::quiet_NaN();

}  // namespace pullback::kernels::lapack
