// The matrix exponential, by scaling and squaring: exp(A) = exp(A / 2ˢ)^(2ˢ), where a Taylor polynomial is exact to
// rounding for the scaled matrix. Paterson and Stockmeyer's scheme evaluates it as a polynomial in the fourth power.
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/kernels/lapack/routine.h"

namespace pullback::kernels::lapack {
namespace {

constexpr int kHighestPower = 4;

/// The largest sum of magnitudes in a line of `n` contiguous elements. It is not finite unless every element is.
template <class T>
double largest_line_sum(const T* matrix, int64_t n) {
  double largest = 0;
  for (int64_t line = 0; line < n; ++line) {
    double sum = 0;
    for (int64_t k = 0; k < n; ++k) sum += std::abs(matrix[line * n + k]);
    if (!std::isfinite(sum)) return sum;
    largest = std::max(largest, sum);
  }
  return largest;
}

/// Replaces a contiguous matrix by its exponential. `scratch` has room for `kHighestPower + 1` matrices.
template <class T>
void exponentiate(T* matrix, int64_t n, T* scratch) {
  using Real = RealOf<T>;
  static const Routine<T> gemm("gemm");
  // At a norm of 1, the first term that is left out is 1/13! or 1/21!.
  constexpr int kDegree = sizeof(Real) == 4 ? 12 : 20;
  const int64_t size = n * n;
  const double norm = largest_line_sum(matrix, n);
  if (!std::isfinite(norm)) {
    std::fill_n(matrix, size, kNan<T>);
    return;
  }
  const auto multiply = [&](const T* a, const T* b, T* out) { gemm('N', 'N', n, n, n, T{1}, a, n, b, n, T{}, out, n); };
  const auto power = [&](int exponent) { return scratch + (exponent - 1) * size; };
  const int squarings = norm > 1 ? static_cast<int>(std::ceil(std::log2(norm))) : 0;
  const auto scale = static_cast<Real>(std::ldexp(1.0, -squarings));
  for (int64_t k = 0; k < size; ++k) power(1)[k] = matrix[k] * scale;
  for (int exponent = 2; exponent <= kHighestPower; ++exponent)
    multiply(power(exponent - 1), power(1), power(exponent));

  std::array<double, kDegree + 1> coefficients{1};
  for (int k = 1; k <= kDegree; ++k) coefficients[k] = coefficients[k - 1] / k;
  T *sum = matrix, *spare = scratch + kHighestPower * size;
  for (int64_t k = 0; k < size; ++k) sum[k] = power(kHighestPower)[k] * static_cast<Real>(coefficients[kDegree]);
  for (int lowest = kDegree - kHighestPower; lowest >= 0; lowest -= kHighestPower) {
    for (int exponent = kHighestPower - 1; exponent > 0; --exponent) {
      const auto coefficient = static_cast<Real>(coefficients[lowest + exponent]);
      const T* const term = power(exponent);
#pragma omp simd
      for (int64_t k = 0; k < size; ++k) sum[k] += term[k] * coefficient;
    }
    for (int64_t k = 0; k < n; ++k) sum[k * (n + 1)] += static_cast<Real>(coefficients[lowest]);
    if (lowest == 0) break;
    multiply(sum, power(kHighestPower), spare);
    std::swap(sum, spare);
  }
  for (int step = 0; step < squarings; ++step) {
    multiply(sum, sum, spare);
    std::swap(sum, spare);
  }
  if (sum != matrix) std::copy_n(sum, size, matrix);
}

}  // namespace

void matrix_exp(const MatrixBatch& a, const MatrixBatch& out) {
  const int64_t n = a.rows;
  if (n == 0) return;
  visit_elements(a, [&]<class T>(T) {
    over_batch(a.count, 8 * work_of(a), [&](int64_t begin, int64_t end) {
      const Scratch<T> scratch((kHighestPower + 1) * n * n);
      for (int64_t i = begin; i < end; ++i) {
        copy_matrix(out.at<T>(i), a.at<T>(i), n, n);
        exponentiate(out.at<T>(i).data, n, scratch.data());
      }
    });
  });
}

}  // namespace pullback::kernels::lapack
