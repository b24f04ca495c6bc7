// Bags of rows of a table, reduced without a copy of the rows. All matrices are contiguous.
#pragma once

#include <cstdint>

#include "pullback/base/dtype.h"

namespace pullback::kernels {

/// Entry i puts the row `ids[i]` of the table in the bag `bags[i]`. It counts unless there is no such bag or its id is
/// `padding`. An id that names no row throws IndexError.
struct BagEntries {
  int64_t count;
  const int64_t* ids;
  const int64_t* bags;
  int64_t padding;  ///< -1 for none.
  int64_t table_rows;
  int64_t bag_count;
  int64_t width;
};

/// Sets each row of `out` to the sum of its bag's rows of `source`, in the order of the entries. If `transposed` is
/// set, the rows go the other way: `source` has one for each bag, and `out` has the table's shape. `weights` may be
/// null. `T` is the compute type of `dtype`, which is that of `source`.
template <class T>
void sum_bags(const BagEntries& entries, bool transposed, const T* weights, const void* source, DType dtype, T* out);

/// For each entry, the dot product of its rows of `table` and of `bag_rows`, or 0 if it does not count.
template <class T>
void dot_bags(const BagEntries& entries, const T* table, const T* bag_rows, T* out);

/// For each bag and column, the id of the first row with the largest value, or -1 for an empty bag. NaN is the largest.
void find_bag_maxima(const BagEntries& entries, const void* table, DType dtype, int64_t* winners);

}  // namespace pullback::kernels
