// Loads OpenBLAS when it is first used, and shares Pullback's threads with it.
#pragma once

#include <cstdint>
#include <string>

#include "pullback/base/function_ref.h"

namespace pullback::kernels::lapack {

/// The version, and the kernels that it has chosen. Throws if the library cannot be loaded.
std::string openblas_version();

/// The address of a Fortran routine, such as "dgetrf".
void* routine_named(const std::string& name);

/// Covers a batch of `count` problems with calls of `body(begin, end)`, within which OpenBLAS may be called. `work` is
/// about the number of multiplications in one problem. The threads either divide the batch, or all go to OpenBLAS.
void over_batch(int64_t count, double work, FunctionRef<void(int64_t, int64_t)> body);

}  // namespace pullback::kernels::lapack
