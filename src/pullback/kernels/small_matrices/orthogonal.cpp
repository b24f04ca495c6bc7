// The factorisations of small matrices that have orthogonal factors: QR by Householder's reflections, and eigenvectors
// and singular vectors by Jacobi's rotations, whose order does not depend on the numbers and so suits all lanes.
//
// A group here holds the transposes of its matrices, so that each vector is a row.
#include <limits>

#include "pullback/kernels/simd/dispatch.h"
#include "pullback/kernels/small_matrices/small_matrices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/small_matrices/orthogonal.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/small_matrices/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::lanes {
namespace {

template <class T>
constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
/// Jacobi's method converges quadratically, and takes about ten sweeps at the longest side.
constexpr int kMostSweeps = 40;

/// Applies reflection `k`, whose vector starts with an implied 1, to the rows of `x` from `first` on.
template <class T>
void reflect(const Group<T>& reflectors, int64_t k, Vector<T> scale, Group<T>& x, int64_t first) {
  for (int64_t i = first; i < x.rows; ++i) {
    const Vector<T> amount = hn::Mul(scale, hn::Add(x(i, k), x.dot(i, reflectors, k, k + 1, x.columns)));
    x.set(i, k, hn::Sub(x(i, k), amount));
    x.subtract_row(i, amount, reflectors, k, k + 1);
  }
}

/// Overwrites `a` with R and fills `q`, with the signs that LAPACK gives.
template <class T>
void triangularize(Group<T>& a, Group<T>& q) {
  const int64_t steps = std::min(a.rows, a.columns);
  const Vector<T> zero = broadcast<T>(0), one = broadcast<T>(1);
  Group<T> scales(1, steps);
  for (int64_t k = 0; k < steps; ++k) {
    Vector<T> largest = zero;
    for (int64_t j = k + 1; j < a.columns; ++j) largest = hn::Max(largest, hn::Abs(a(k, j)));
    const Mask<T> is_done = hn::Eq(largest, zero);
    // What is left of a dependent column shrinks at each step, so its squares would underflow.
    const Vector<T> unit = hn::IfThenElse(is_done, one, hn::Max(largest, hn::Abs(a(k, k))));
    for (int64_t j = k; j < a.columns; ++j) a.set(k, j, hn::Div(a(k, j), unit));
    const Vector<T> head = a(k, k), length = hn::CopySign(hn::Sqrt(a.dot(k, a, k, k, a.columns)), head);
    const Vector<T> sum = hn::Add(head, length), inverse = hn::IfThenZeroElse(is_done, hn::Div(one, sum));
    for (int64_t j = k + 1; j < a.columns; ++j) a.set(k, j, hn::Mul(a(k, j), inverse));
    a.set(k, k, hn::IfThenElse(is_done, head, hn::Neg(hn::Mul(length, unit))));
    scales.set(0, k, hn::IfThenZeroElse(is_done, hn::Div(sum, length)));
    reflect(a, k, scales(0, k), a, k + 1);
  }
  q.set_to_identity();
  for (int64_t k = steps - 1; k >= 0; --k) reflect(a, k, scales(0, k), q, k);
  a.zero_above_diagonal();
}

/// Divides by the power of two that brings the largest element into [1, 2), and returns that power.
template <class T>
Vector<T> normalize(Group<T>& a) {
  Vector<T> largest = broadcast(std::numeric_limits<T>::min());
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) largest = hn::Max(largest, hn::Abs(a(i, j)));
  }
  const Vector<T> power = hn::And(largest, broadcast(std::numeric_limits<T>::infinity()));
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) a.set(i, j, hn::Div(a(i, j), power));
  }
  return power;
}

/// The rotation that makes the symmetric matrix [pp pq; pq qq] diagonal. Outside `wanted` it is exactly the identity,
/// so no matrix depends on the others in its group.
template <class T>
struct Rotation {
  HWY_INLINE Rotation(Mask<T> wanted, Vector<T> pp, Vector<T> pq, Vector<T> qq) {
    const Vector<T> one = broadcast<T>(1), cotangent = hn::Div(hn::Sub(qq, pp), hn::Add(pq, pq));
    const Vector<T> root = hn::CopySign(hn::Sqrt(hn::MulAdd(cotangent, cotangent, one)), cotangent);
    tangent = hn::IfThenElseZero(wanted, hn::Div(one, hn::Add(cotangent, root)));
    const Vector<T> secant = hn::Sqrt(hn::MulAdd(tangent, tangent, one));
    sine = hn::Div(tangent, secant);
    half_tangent = hn::Div(tangent, hn::Add(secant, one));
  }

  /// Rutishauser's form adds a small correction, and so keeps lengths better than a product with the cosine would.
  HWY_INLINE void turn_rows(Group<T>& a, int64_t p, int64_t q) const {
    for (int64_t j = 0, width = a.columns; j < width; ++j) {
      const Vector<T> x = a(p, j), y = a(q, j);
      a.set(p, j, hn::NegMulAdd(sine, hn::MulAdd(half_tangent, x, y), x));
      a.set(q, j, hn::MulAdd(sine, hn::NegMulAdd(half_tangent, y, x), y));
    }
  }

  Vector<T> tangent;
  Vector<T> sine;
  Vector<T> half_tangent;
};

/// Calls `rotate(p, q)` on all pairs, until it has returned false for each. Says whether that happened.
template <class Rotate>
HWY_INLINE bool sweep_until_still(int64_t count, const Rotate& rotate) {
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    bool has_moved = false;
    for (int64_t p = 0; p < count; ++p) {
      for (int64_t q = p + 1; q < count; ++q) has_moved |= rotate(p, q);
    }
    if (!has_moved) return true;
  }
  return false;
}

/// Sorts the single column of `values`, and the rows of the `others` with it.
template <class T, class... Others>
void sort_rows(Group<T>& values, bool ascending, Others&... others) {
  for (int64_t p = 0; p < values.rows; ++p) {
    for (int64_t q = p + 1; q < values.rows; ++q) {
      const Mask<T> misplaced = ascending ? hn::Gt(values(p, 0), values(q, 0)) : hn::Lt(values(p, 0), values(q, 0));
      values.exchange_rows(misplaced, p, q);
      (others.exchange_rows(misplaced, p, q), ...);
    }
  }
}

MatrixBatch as_columns(void* values, const MatrixBatch& a) {
  const int64_t length = std::min(a.rows, a.columns);
  return {values, a.dtype, a.count, length, 1, length, 1, 1};
}

bool qr_in_lanes(const MatrixBatch& matrices, const MatrixBatch& q, const MatrixBatch& r) {
  return for_each_group(matrices, [&]<class T>(T, int64_t first) HWY_ATTR {
    Group<T> a(matrices.transposed(), first), basis(q.columns, matrices.rows);
    if (!a.is_finite()) return false;
    triangularize(a, basis);
    a.store(r.transposed(), first);
    basis.store(q.transposed(), first);
    return true;
  });
}

bool eigh_in_lanes(const MatrixBatch& matrices, bool upper, void* values, const MatrixBatch& vectors) {
  const int64_t n = matrices.rows;
  return for_each_group(matrices, [&]<class T>(T, int64_t first) HWY_ATTR {
    Group<T> a(upper ? matrices.transposed() : matrices, first), basis(n, vectors.columns), spectrum(n, 1);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < i; ++j) a.set(j, i, a(i, j));
    }
    if (!a.is_finite()) return false;
    const Vector<T> power = normalize(a), tolerance = broadcast(kEpsilon<T> * kEpsilon<T> / 4);
    basis.set_to_identity();
    const bool has_converged = sweep_until_still(n, [&](int64_t p, int64_t q) HWY_ATTR {
      const Vector<T> pp = a(p, p), pq = a(p, q), qq = a(q, q);
      const Mask<T> wanted = hn::Gt(hn::Mul(pq, pq), hn::Mul(tolerance, hn::Max(hn::Abs(hn::Mul(pp, qq)), tolerance)));
      if (hn::AllFalse(Tag<T>(), wanted)) return false;
      const Rotation<T> rotation(wanted, pp, pq, qq);
      rotation.turn_rows(a, p, q);
      rotation.turn_rows(basis, p, q);
      a.set(p, p, hn::NegMulAdd(rotation.tangent, pq, pp));
      a.set(q, q, hn::MulAdd(rotation.tangent, pq, qq));
      a.set(p, q, hn::IfThenZeroElse(wanted, pq));
      a.set(q, p, a(p, q));
      for (int64_t j = 0; j < n; ++j) {
        a.set(j, p, a(p, j));
        a.set(j, q, a(q, j));
      }
      return true;
    });
    for (int64_t i = 0; i < n; ++i) spectrum.set(i, 0, hn::Mul(a(i, i), power));
    sort_rows(spectrum, true, basis);
    spectrum.store(as_columns(values, matrices), first);
    basis.store(vectors.transposed(), first);
    return has_converged;
  });
}

/// Rotates the columns of matrices that are not wide until they are orthogonal. Their lengths are then the singular
/// values. Their directions come from a QR factorisation, which also finds those that a singular matrix lacks.
bool svd_in_lanes(const MatrixBatch& matrices, const MatrixBatch& u, void* values, const MatrixBatch& vh) {
  const int64_t m = matrices.rows, n = matrices.columns;
  const bool with_vectors = u.columns > 0;
  return for_each_group(matrices, [&]<class T>(T, int64_t first) HWY_ATTR {
    Group<T> a(matrices.transposed(), first), right(n, with_vectors ? n : 0), spectrum(n, 1);
    if (!a.is_finite()) return false;
    const Vector<T> power = normalize(a), tolerance = broadcast(2 * kEpsilon<T>);
    const Vector<T> negligible = broadcast(kEpsilon<T> * kEpsilon<T> * kEpsilon<T>);
    right.set_to_identity();
    const bool has_converged = sweep_until_still(n, [&](int64_t p, int64_t q) HWY_ATTR {
      const Vector<T> pp = a.dot(p, a, p, 0, m), pq = a.dot(p, a, q, 0, m), qq = a.dot(q, a, q, 0, m);
      const Mask<T> wanted = hn::And(hn::Gt(hn::Min(pp, qq), negligible),
                                     hn::Gt(hn::Abs(pq), hn::Mul(tolerance, hn::Mul(hn::Sqrt(pp), hn::Sqrt(qq)))));
      if (hn::AllFalse(Tag<T>(), wanted)) return false;
      const Rotation<T> rotation(wanted, pp, pq, qq);
      rotation.turn_rows(a, p, q);
      rotation.turn_rows(right, p, q);
      return true;
    });
    for (int64_t i = 0; i < n; ++i) spectrum.set(i, 0, hn::Mul(hn::Sqrt(a.dot(i, a, i, 0, m)), power));
    sort_rows(spectrum, false, a, right);
    spectrum.store(as_columns(values, matrices), first);
    if (!with_vectors) return has_converged;

    Group<T> left(u.columns, m);
    triangularize(a, left);
    for (int64_t i = 0; i < n; ++i) {
      const Vector<T> sign = hn::CopySign(broadcast<T>(1), a(i, i));
      for (int64_t j = 0; j < m; ++j) left.set(i, j, hn::Mul(left(i, j), sign));
    }
    left.store(u.transposed(), first);
    right.store(vh, first);
    return has_converged;
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels::small_matrices {

bool qr(const MatrixBatch& a, const MatrixBatch& q, const MatrixBatch& r) {
  return PULLBACK_DISPATCH(lanes::qr_in_lanes)(a, q, r);
}

bool eigh(const MatrixBatch& a, bool upper, void* values, const MatrixBatch& vectors, int32_t* info) {
  std::fill_n(info, a.count, 0);
  return PULLBACK_DISPATCH(lanes::eigh_in_lanes)(a, upper, values, vectors);
}

bool svd(const MatrixBatch& a, const MatrixBatch& u, void* values, const MatrixBatch& vh, int32_t* info) {
  if (a.rows < a.columns) return svd(a.transposed(), vh.transposed(), values, u.transposed(), info);
  std::fill_n(info, a.count, 0);
  return PULLBACK_DISPATCH(lanes::svd_in_lanes)(a, u, values, vh);
}

}  // namespace pullback::kernels::small_matrices
#endif
