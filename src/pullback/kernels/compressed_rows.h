// Products with a sparse matrix in compressed rows. The dense matrices are contiguous, with `width` columns.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// Row i has the entries from `starts[i]` up to `starts[i + 1]`, in any order of their columns.
struct CompressedRows {
  int64_t rows;
  const int64_t* starts;
  const int64_t* columns;
};

/// out = sparse × dense. Each row of `out` is summed by one thread, so the bits do not depend on their number.
template <class T>
void multiply_compressed(CompressedRows pattern, const T* values, const T* dense, int64_t width, T* out);

/// The elements of left × rightᵀ at the entries of `pattern`.
template <class T>
void multiply_sampled(CompressedRows pattern, const T* left, const T* right, int64_t width, T* out);

/// Sorts `count` entries by their rows, by counting, and keeps the order within a row. `order` gets the former position
/// of each entry.
void compress_rows(int64_t count, const int64_t* rows, const int64_t* columns, int64_t row_count, int64_t* starts,
                   int64_t* sorted_columns, int64_t* order);

}  // namespace pullback::kernels
