#include "pullback/kernels/pooling/pooling.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "pullback/base/parallel.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/pooling/in_lanes.h"

namespace pullback::kernels {
namespace {

/// One window of one plane, for `Lanes` neighbouring lanes. `Lanes` is a constant so that they stay in registers.
template <int64_t Lanes>
struct PoolSite {
  static constexpr int64_t kLanes = Lanes;

  const Pooling& pooling;
  PoolWindow rows;
  PoolWindow columns;
  int64_t plane;   ///< The offset of the first lane at the plane's first position.
  int64_t pooled;  ///< The offset of the first lane's result.

  int64_t first_position() const { return rows.begin * pooling.width.size + columns.begin; }
  int64_t offset_of(int64_t position) const { return plane + position * pooling.lanes; }
  int64_t divisor() const { return rows.divisor * columns.divisor; }

  template <class Body>
  void for_each_position(const Body& body) const {
    for (int64_t y = rows.begin; y < rows.end; y += pooling.height.step) {
      for (int64_t x = columns.begin; x < columns.end; x += pooling.width.step) body(y * pooling.width.size + x);
    }
  }
};

/// A plane stays on one thread, so `body` may add to overlapping windows.
template <class Body>
void for_each_pool_site(const Pooling& p, const Body& body) {
  constexpr int64_t kWide = 8;
  const int64_t plane_size = p.height.size * p.width.size * p.lanes;
  parallel_for(p.planes, grain_for(4 * plane_size), [&](int64_t begin, int64_t end) {
    int64_t pooled = begin * std::ssize(p.height.windows) * std::ssize(p.width.windows) * p.lanes;
    for (int64_t plane = begin * plane_size; plane < end * plane_size; plane += plane_size) {
      for (const PoolWindow& rows : p.height.windows) {
        for (const PoolWindow& columns : p.width.windows) {
          int64_t lane = 0;
          for (; lane + kWide <= p.lanes; lane += kWide)
            body(PoolSite<kWide>{p, rows, columns, plane + lane, pooled + lane});
          for (; lane < p.lanes; ++lane) body(PoolSite<1>{p, rows, columns, plane + lane, pooled + lane});
          pooled += p.lanes;
        }
      }
    }
  });
}

}  // namespace

template <class T>
void locate_maxima(const Pooling& pooling, int64_t* out, const T* input) {
  if constexpr (std::is_same_v<T, float>) {
    if (pools_in_lanes(pooling)) return locate_maxima_in_lanes(pooling, out, input);
  }
  for_each_pool_site(pooling, [&]<class Site>(const Site& site) {
    T best[Site::kLanes];
    int64_t where[Site::kLanes];
    std::copy_n(input + site.offset_of(site.first_position()), Site::kLanes, best);
    std::fill_n(where, Site::kLanes, site.first_position());
    site.for_each_position([&](int64_t position) {
      const T* values = input + site.offset_of(position);
      for (int64_t lane = 0; lane < Site::kLanes; ++lane) {
        // Masks, because a branch on the data would often be mispredicted.
        const bool is_nan = std::isnan(values[lane]);
        const int64_t wins = -static_cast<int64_t>((values[lane] > best[lane]) | is_nan);
        where[lane] ^= (where[lane] ^ position) & wins;
        best[lane] = is_nan ? values[lane] : std::max(best[lane], values[lane]);
      }
    });
    std::copy_n(where, Site::kLanes, out + site.pooled);
  });
}

template <class T>
void average_windows(const Pooling& pooling, T* out, const T* input) {
  if constexpr (std::is_same_v<T, float>) {
    if (pools_in_lanes(pooling)) return average_windows_in_lanes(pooling, out, input);
  }
  for_each_pool_site(pooling, [&]<class Site>(const Site& site) {
    std::conditional_t<std::is_integral_v<T>, __int128_t, T> sums[Site::kLanes] = {};
    site.for_each_position([&](int64_t position) {
      for (int64_t lane = 0; lane < Site::kLanes; ++lane) sums[lane] += input[site.offset_of(position) + lane];
    });
    for (int64_t lane = 0; lane < Site::kLanes; ++lane)
      out[site.pooled + lane] = static_cast<T>(sums[lane] / static_cast<T>(site.divisor()));
  });
}

template <class T>
void spread_over_windows(const Pooling& pooling, T* out, const T* pooled) {
  if constexpr (std::is_same_v<T, float>) {
    if (pools_in_lanes(pooling)) return spread_over_windows_in_lanes(pooling, out, pooled);
  }
  std::fill_n(out, pooling.planes * pooling.height.size * pooling.width.size * pooling.lanes, T{0});
  for_each_pool_site(pooling, [&]<class Site>(const Site& site) {
    T shares[Site::kLanes];
    for (int64_t lane = 0; lane < Site::kLanes; ++lane)
      shares[lane] = pooled[site.pooled + lane] / static_cast<T>(site.divisor());
    site.for_each_position([&](int64_t position) {
      for (int64_t lane = 0; lane < Site::kLanes; ++lane) out[site.offset_of(position) + lane] += shares[lane];
    });
  });
}

template void locate_maxima(const Pooling&, int64_t*, const float*);
template void locate_maxima(const Pooling&, int64_t*, const double*);
template void locate_maxima(const Pooling&, int64_t*, const int64_t*);
template void locate_maxima(const Pooling&, int64_t*, const uint8_t*);
template void locate_maxima(const Pooling&, int64_t*, const int32_t*);
template void locate_maxima(const Pooling&, int64_t*, const uint64_t*);
template void average_windows(const Pooling&, int64_t*, const int64_t*);
template void average_windows(const Pooling&, float*, const float*);
template void average_windows(const Pooling&, double*, const double*);
template void spread_over_windows(const Pooling&, float*, const float*);
template void spread_over_windows(const Pooling&, double*, const double*);

}  // namespace pullback::kernels
