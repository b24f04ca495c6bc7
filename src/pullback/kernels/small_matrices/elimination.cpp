// Cholesky's and the LU factorisation of small matrices, and substitution with their factors.
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/small_matrices/elimination.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/small_matrices/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::lanes {
namespace {

/// Overwrites `x` with a⁻¹ x.
template <class T>
void substitute(const Group<T>& a, Triangle triangle, Group<T>& x) {
  const int64_t n = a.rows;
  for (int64_t step = 0; step < n; ++step) {
    const int64_t k = triangle.upper ? n - 1 - step : step;
    if (!triangle.unit_diagonal) {
      for (int64_t j = 0; j < x.columns; ++j) x.set(k, j, hn::Div(x(k, j), a(k, k)));
    }
    for (int64_t i = triangle.upper ? 0 : k + 1; i < (triangle.upper ? k : n); ++i) x.subtract_row(i, a(i, k), x, k, 0);
  }
}

/// Exchanges row `k` with the row that `pivot` numbers from 1.
template <class T>
void exchange_with_pivot(Group<T>& x, int64_t k, Vector<T> pivot) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const Mask<T> chosen = hn::Eq(pivot, broadcast(static_cast<T>(i + 1)));
    if (i != k && !hn::AllFalse(Tag<T>(), chosen)) x.exchange_rows(chosen, k, i);
  }
}

bool cholesky_in_lanes(const MatrixBatch& matrices, const MatrixBatch& lower) {
  return for_each_group(matrices, [&]<class T>(T, int64_t first) HWY_ATTR {
    Group<T> a(matrices, first);
    a.zero_above_diagonal();
    for (int64_t j = 0; j < a.rows; ++j) {
      const Vector<T> square = hn::Sub(a(j, j), a.dot(j, a, j, 0, j)), root = hn::Sqrt(square);
      if (!hn::AllTrue(Tag<T>(), hn::Gt(square, broadcast<T>(0)))) return false;
      a.set(j, j, root);
      for (int64_t i = j + 1; i < a.rows; ++i) a.set(i, j, hn::Div(hn::Sub(a(i, j), a.dot(i, a, j, 0, j)), root));
    }
    a.store(lower, first);
    return true;
  });
}

bool solve_triangular_in_lanes(const MatrixBatch& a, Triangle triangle, const MatrixBatch& b, const MatrixBatch& x) {
  return for_each_group(b, [&]<class T>(T, int64_t first) HWY_ATTR {
    Group<T> sides(b, first);
    substitute(Group<T>(a, first), triangle, sides);
    sides.store(x, first);
    return true;
  });
}

bool lu_factor_in_lanes(const MatrixBatch& matrices, const MatrixBatch& lu, int32_t* pivots) {
  const int64_t steps = std::min(lu.rows, lu.columns);
  const auto factorise = [&]<class T>(T, int64_t first) HWY_ATTR {
    Group<T> a(matrices, first), chosen(1, steps);
    for (int64_t k = 0; k < steps; ++k) {
      Vector<T> largest = broadcast<T>(0), pivot = largest;
      for (int64_t i = k; i < a.rows; ++i) {
        const Mask<T> is_larger = hn::Gt(hn::Abs(a(i, k)), largest);
        largest = hn::IfThenElse(is_larger, hn::Abs(a(i, k)), largest);
        pivot = hn::IfThenElse(is_larger, broadcast(static_cast<T>(i + 1)), pivot);
      }
      if (!hn::AllTrue(Tag<T>(), hn::Gt(largest, broadcast<T>(0)))) return false;
      chosen.set(0, k, pivot);
      exchange_with_pivot(a, k, pivot);
      for (int64_t i = k + 1; i < a.rows; ++i) {
        a.set(i, k, hn::Div(a(i, k), a(k, k)));
        a.subtract_row(i, a(i, k), a, k, k + 1);
      }
    }
    a.store(lu, first);
    for (int64_t lane = 0; lane < std::min(kLanes<T>, lu.count - first); ++lane) {
      for (int64_t k = 0; k < steps; ++k)
        pivots[(first + lane) * steps + k] = static_cast<int32_t>(chosen.in_lane(lane, 0, k));
    }
    return true;
  };
  // LAPACK rounds a whole sum before it subtracts that from a pivot, and so gets exactly 0 more often than fused steps
  // do. That suits a tiny matrix of integers, but gives NaN for the nearly singular systems of fits such as a
  // homography's.
  return for_each_group(matrices, factorise, steps > 5 ? 1 : small_matrices::kSmallestBatch);
}

bool lu_solve_in_lanes(const MatrixBatch& lu, const int32_t* pivots, bool transposed, const MatrixBatch& b,
                       const MatrixBatch& x) {
  const int64_t n = lu.rows;
  return for_each_group(b, [&]<class T>(T, int64_t first) HWY_ATTR {
    const Group<T> factors(transposed ? lu.transposed() : lu, first);
    Group<T> sides(b, first), chosen(1, n);
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      for (int64_t k = 0; k < n; ++k)
        chosen.in_lane(lane, 0, k) = static_cast<T>(pivots[std::min(first + lane, lu.count - 1) * n + k]);
    }
    for (int64_t k = 0; k < n && !transposed; ++k) exchange_with_pivot(sides, k, chosen(0, k));
    substitute(factors, {.upper = false, .unit_diagonal = !transposed}, sides);
    substitute(factors, {.upper = true, .unit_diagonal = transposed}, sides);
    for (int64_t k = n - 1; k >= 0 && transposed; --k) exchange_with_pivot(sides, k, chosen(0, k));
    sides.store(x, first);
    return true;
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels::small_matrices {

bool cholesky(const MatrixBatch& a, const MatrixBatch& lower, int32_t* info) {
  std::fill_n(info, a.count, 0);
  return PULLBACK_DISPATCH(lanes::cholesky_in_lanes)(a, lower);
}

bool solve_triangular(const MatrixBatch& a, Triangle triangle, const MatrixBatch& b, const MatrixBatch& x) {
  return PULLBACK_DISPATCH(lanes::solve_triangular_in_lanes)(a, triangle, b, x);
}

bool lu_factor(const MatrixBatch& a, const MatrixBatch& lu, int32_t* pivots, int32_t* info) {
  std::fill_n(info, a.count, 0);
  return PULLBACK_DISPATCH(lanes::lu_factor_in_lanes)(a, lu, pivots);
}

bool lu_solve(const MatrixBatch& lu, const int32_t* pivots, bool transposed, const MatrixBatch& b,
              const MatrixBatch& x) {
  return PULLBACK_DISPATCH(lanes::lu_solve_in_lanes)(lu, pivots, transposed, b, x);
}

}  // namespace pullback::kernels::small_matrices
#endif
