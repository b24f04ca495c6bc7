// Factorisations of batches of matrices, and the solvers that use them, by LAPACK.
//
// Each function takes all of its operands in one dtype and with one count, and leaves its inputs unchanged. Its
// vectors, such as pivots and eigenvalues, are contiguous, one after another. `info` gets one number for each matrix,
// which is 0 on success. Pivots are LAPACK's: at step i, row i was exchanged with row `pivots[i] - 1`.
//
// `openblas.h` loads the library and lends it threads, and `routine.h` calls it. Large batches of small matrices go to
// `small_matrices/` instead.
#pragma once

#include "pullback/kernels/matrix_batch.h"

namespace pullback::kernels::lapack {

/// a = lower lowerᴴ, from the lower triangle of `a`. `info` is the order of the first minor that is not positive.
void cholesky(const MatrixBatch& a, const MatrixBatch& lower, int32_t* info);

/// Solves a x = b. `x` may also be the transpose of a contiguous batch, and may be `b` itself.
void solve_triangular(const MatrixBatch& a, Triangle triangle, const MatrixBatch& b, const MatrixBatch& x);

/// a = P L U. `lu` gets U, and L below it without its diagonal of ones. `info` counts to the first zero pivot.
void lu_factor(const MatrixBatch& a, const MatrixBatch& lu, int32_t* pivots, int32_t* info);
/// Solves a x = b, or aᵀ x = b, from the factors of a square `a`. `x` may be `b` itself.
void lu_solve(const MatrixBatch& lu, const int32_t* pivots, bool transposed, const MatrixBatch& b,
              const MatrixBatch& x);

/// The determinants, from the factors.
void det(const MatrixBatch& lu, const int32_t* pivots, void* out);
/// Their signs, and the real logarithms of their magnitudes.
void slogdet(const MatrixBatch& lu, const int32_t* pivots, void* signs, void* logarithms);
/// The derivatives of the determinants, also of singular matrices.
void cofactors(const MatrixBatch& lu, const int32_t* pivots, const MatrixBatch& out);

/// a = q r. `r` has min(m, n) or m rows, and `q` has as many columns, or none if it is not wanted.
void qr(const MatrixBatch& a, const MatrixBatch& q, const MatrixBatch& r);
/// The same factors in compact form: R above the Householder vectors, and the scale of each reflection.
void geqrf(const MatrixBatch& a, const MatrixBatch& reflectors, void* scales);

/// The real eigenvalues in ascending order, from one triangle of a Hermitian `a`. `vectors` has no columns if it is not
/// wanted.
void eigh(const MatrixBatch& a, bool upper, void* values, const MatrixBatch& vectors, int32_t* info);
/// The same for any square `a`, in no order. The results are complex even if `a` is real.
void eig(const MatrixBatch& a, void* values, const MatrixBatch& vectors, int32_t* info);

/// a = u diag(values) vh, with real values in descending order. `u` and `vh` are both square, or have min(m, n) vectors
/// each, or none. A matrix that holds infinity but no NaN gives NaN and counts as a success.
void svd(const MatrixBatch& a, const MatrixBatch& u, void* values, const MatrixBatch& vh, int32_t* info);

/// Bunch and Kaufman's factorisation of a symmetric or Hermitian `a`, from its lower triangle.
void ldl_factor(const MatrixBatch& a, bool hermitian, const MatrixBatch& ld, int32_t* pivots, int32_t* info);
void ldl_solve(const MatrixBatch& ld, const int32_t* pivots, bool hermitian, const MatrixBatch& b,
               const MatrixBatch& x);

/// LAPACK's solvers of least squares. Exported programs store these numbers, so they must not change.
enum class Driver : uint8_t { gels, gelsy, gelsd, gelss };

/// Minimises |a x - b|. `gels` leaves `ranks` zero, and only `gelsd` and `gelss` find singular values.
void lstsq(const MatrixBatch& a, const MatrixBatch& b, Driver driver, double rcond, const MatrixBatch& x,
           int64_t* ranks, void* singular_values, int32_t* info);

/// A matrix that is not finite gives NaN.
void matrix_exp(const MatrixBatch& a, const MatrixBatch& out);

}  // namespace pullback::kernels::lapack
