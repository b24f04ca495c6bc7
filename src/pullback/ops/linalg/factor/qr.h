// The QR factorisation, and products of Householder reflections.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

/// For an m × n matrix, Q has min(m, n) columns, or m, or is an empty tensor. Exported programs store these numbers.
enum class QrMode : uint8_t { reduced, complete, r };

struct QrFactors {
  Tensor q;
  Tensor r;
};

/// Derivatives need the first min(m, n) columns of `a` to be independent, and a Q with just that many columns.
QrFactors qr(const Tensor& a, QrMode mode = QrMode::reduced);

/// LAPACK's compact form: Q is the product of the reflections I - tau[i] v vᴴ, where v has a 1 on the diagonal of
/// column i of `reflectors` and continues below it. R is the upper triangle.
struct Reflections {
  Tensor reflectors;
  Tensor tau;
};

/// It has no derivative.
Reflections geqrf(const Tensor& a);
/// The first columns of Q, as many as `reflectors` has.
Tensor householder_product(const Tensor& reflectors, const Tensor& tau);
/// Q other, or other Q unless `left`. With `adjoint`, Qᴴ takes the place of Q.
Tensor ormqr(const Tensor& reflectors, const Tensor& tau, const Tensor& other, bool left = true, bool adjoint = false);

}  // namespace pullback::linalg
