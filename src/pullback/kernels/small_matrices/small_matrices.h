// Factorisations of many small real matrices, with one matrix in each lane of a vector.
//
// Each function has the contract of its namesake in `lapack/lapack.h`, which asks it first. It returns false for a
// batch that it does not suit, and for one in which a factorisation fails. LAPACK then does that batch and names the
// failure.
#pragma once

#include "pullback/kernels/matrix_batch.h"

namespace pullback::kernels::small_matrices {

inline constexpr int64_t kLongestSide = 16;
inline constexpr int64_t kSmallestBatch = 16;

bool cholesky(const MatrixBatch& a, const MatrixBatch& lower, int32_t* info);
bool solve_triangular(const MatrixBatch& a, Triangle triangle, const MatrixBatch& b, const MatrixBatch& x);
bool lu_factor(const MatrixBatch& a, const MatrixBatch& lu, int32_t* pivots, int32_t* info);
bool lu_solve(const MatrixBatch& lu, const int32_t* pivots, bool transposed, const MatrixBatch& b,
              const MatrixBatch& x);

bool qr(const MatrixBatch& a, const MatrixBatch& q, const MatrixBatch& r);
bool eigh(const MatrixBatch& a, bool upper, void* values, const MatrixBatch& vectors, int32_t* info);
bool svd(const MatrixBatch& a, const MatrixBatch& u, void* values, const MatrixBatch& vh, int32_t* info);

}  // namespace pullback::kernels::small_matrices
