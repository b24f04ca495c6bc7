// Maxima and averages over the windows of contiguous [planes, height, width, lanes] data.
#pragma once

#include <cstdint>
#include <vector>

namespace pullback::kernels {

/// The positions of one window along one axis. It holds at least one.
struct PoolWindow {
  int64_t begin;
  int64_t end;
  int64_t divisor;  ///< This axis's factor of what an average divides by.
};

struct PoolAxis {
  int64_t size;  ///< Before pooling.
  int64_t step;  ///< Between the positions of a window.
  std::vector<PoolWindow> windows;
};

struct Pooling {
  int64_t planes;
  PoolAxis height;
  PoolAxis width;
  int64_t lanes;
};

/// Writes `y * width + x` of each window's first maximum, or of its last NaN. `T` is float, double, uint8_t,
/// int32_t, int64_t or uint64_t.
template <class T>
void locate_maxima(const Pooling& pooling, int64_t* out, const T* input);

/// `T` is float, double or int64_t, whose averages are exact and then rounded towards zero. The steps must be 1.
template <class T>
void average_windows(const Pooling& pooling, T* out, const T* input);

/// The transpose of `average_windows`, for float or double.
template <class T>
void spread_over_windows(const Pooling& pooling, T* out, const T* pooled);

}  // namespace pullback::kernels
