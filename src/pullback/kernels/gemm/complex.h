// The steps around a real product that make it a complex one. Matrices are contiguous, with their parts interleaved.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// Writes each of `rows` rows of `columns` complex numbers twice: as it is, and times i. A complex matrix's parts, read
/// as one real matrix, times these rows are the parts of the complex product.
template <class T>
void append_rotated_rows(int64_t rows, int64_t columns, T* out, const T* input);

/// Row r of `out` becomes row 2r of `input` plus i times row 2r + 1. That completes a product for which the real and
/// the imaginary parts of each row of the left operand were rows of their own.
template <class T>
void add_rotated_rows(int64_t rows, int64_t columns, T* out, const T* input);

}  // namespace pullback::kernels
