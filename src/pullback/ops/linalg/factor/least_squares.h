// Matrices that need not have full rank: their rank, their pseudoinverse, and least squares.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback::linalg {

/// A singular value counts as zero unless it exceeds both `absolute` and `relative` times the largest one. Each is a
/// number, or has one for each matrix. By default, `absolute` is 0, and `relative` is the dtype's epsilon times the
/// longer side, or 0 where `absolute` is positive.
struct Cutoff {
  Tensor absolute;
  Tensor relative;
};

/// With `hermitian`, these two read only the lower triangle, and use its eigenvalues.
Tensor matrix_rank(const Tensor& a, const Cutoff& cutoff = {}, bool hermitian = false);
/// The derivatives hold the rank constant.
Tensor pinv(const Tensor& a, const Cutoff& cutoff = {}, bool hermitian = false);

/// A result that the driver does not compute is an empty tensor.
struct LeastSquares {
  Tensor solution;
  Tensor residuals;  ///< Squared, for each side. Only for tall matrices of full rank, and not from "gelsy".
  Tensor rank;
  Tensor singular_values;
};

/// The shortest x that minimises |a x - b|. The drivers are "gels" (QR, for full rank), "gelsy" (QR with pivoting), and
/// "gelsd" and "gelss" (singular values). `rcond` is a relative cutoff.
LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond = {},
                   std::string_view driver = "gelsy");

}  // namespace pullback::linalg
