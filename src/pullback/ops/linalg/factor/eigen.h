// Eigenvalues and eigenvectors. The vectors are columns of unit length, and their signs or phases are arbitrary. Their
// derivatives need distinct eigenvalues.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

struct Eigenpairs {
  Tensor values;
  Tensor vectors;
};

/// For Hermitian matrices, of which only the lower or the upper triangle is read. The values are real, and ascend.
Eigenpairs eigh(const Tensor& a, bool upper = false);
Tensor eigvalsh(const Tensor& a, bool upper = false);

/// For any square matrices. The results are complex, and in no order.
Eigenpairs eig(const Tensor& a);
Tensor eigvals(const Tensor& a);

}  // namespace pullback::linalg
