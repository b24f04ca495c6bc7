#include "pullback/kernels/pooling/in_lanes.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/pooling/in_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <span>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/kernels/simd/transpose-inl.h"
#include "pullback/kernels/steps.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::pooling {
namespace {

struct Rows {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

/// [planes, height, width, lanes].
template <class T>
struct Grid {
  T* data;
  int64_t height;
  int64_t width;
};

int64_t lanes_of(const Pooling& p) { return p.lanes > 1 ? p.lanes : simd::kSquareSide; }

/// Cuts the result into bands of rows, and calls `compute(its rows, the source's rows, source, result)` for each. Both
/// are [rows, width, lanes_of(p)] from their first row. `needed(rows)` gives the rows of the source.
template <class Result, class Needed, class Compute>
HWY_INLINE void for_each_band(const Pooling& p, Grid<const float> from, Grid<Result> to, const Needed& needed,
                              const Compute& compute) {
  constexpr int64_t kBandSize = 16 << 10, kLeastRows = 4;
  constexpr bool kGivesFloats = std::is_same_v<Result, float>;
  const int64_t lanes = lanes_of(p), together = lanes / p.lanes;
  const int64_t row_size = (from.height * from.width / to.height + to.width) * lanes;
  const int64_t rows = std::min(to.height, std::max(kBandSize / row_size, kLeastRows)),
                bands = count_steps(to.height, rows);
  const auto band = [&](int64_t i) { return Rows{i * rows, std::min((i + 1) * rows, to.height)}; };
  int64_t most_needed = 0;
  for (int64_t i = 0; i < bands; ++i) most_needed = std::max(most_needed, needed(band(i)).size());

  parallel_for(
      count_steps(p.planes, together) * bands, grain_for(rows * row_size), [&](int64_t begin, int64_t end) HWY_ATTR {
        const int64_t most = rows * to.width * lanes;
        const Scratch<float> source(p.lanes == 1 ? most_needed * from.width * lanes + 1 : 1), result(most),
            by_plane(kGivesFloats ? 1 : most);
        for (int64_t task = begin; task < end; ++task) {
          const int64_t plane = task / bands * together, planes = std::min(together, p.planes - plane);
          const Rows own = band(task % bands), read = needed(own);
          const int64_t count = own.size() * to.width, plane_size = to.height * to.width;
          const float* in = from.data + (plane * from.height + read.begin) * from.width * p.lanes;
          Result* const out = to.data + (plane * to.height + own.begin) * to.width * p.lanes;
          if (p.lanes == 1) {
            simd::planes_to_pixels(
                in, from.height * from.width, planes, read.size() * from.width, source.data(), lanes);
            in = source.data();
          }
          if constexpr (kGivesFloats) {
            compute(own, read, in, p.lanes == 1 ? result.data() : out);
            if (p.lanes == 1) simd::pixels_to_planes(result.data(), lanes, planes, count, out, plane_size);
          } else {
            // The floats hold the bits of int32 positions.
            compute(own, read, in, result.data());
            if (p.lanes == 1) simd::pixels_to_planes(result.data(), lanes, planes, count, by_plane.data(), count);
            for (int64_t i = 0; i < planes; ++i) {
              const float* const bits = p.lanes == 1 ? by_plane.data() + i * count : result.data();
              const int64_t size = count * p.lanes;
#pragma omp simd
              for (int64_t j = 0; j < size; ++j) out[i * plane_size + j] = std::bit_cast<int32_t>(bits[j]);
            }
          }
        }
      });
}

/// Stores `pool(rows, columns, load)` for each window and vector of lanes. `load` takes a position.
template <class Result, class Pool>
HWY_INLINE void pool_windows(const Pooling& p, Result* out, const float* input, const Pool& pool) {
  const int64_t lanes = lanes_of(p), width = p.width.size;
  const auto windows = [&](Rows own) { return std::span(p.height.windows).subspan(own.begin, own.size()); };
  const auto needed = [&](Rows own) {
    return Rows{std::ranges::min(windows(own), {}, &PoolWindow::begin).begin,
                std::ranges::max(windows(own), {}, &PoolWindow::end).end};
  };
  for_each_band<Result>(
      p, {input, p.height.size, width}, {out, std::ssize(p.height.windows), std::ssize(p.width.windows)}, needed,
      [&](Rows own, Rows read, const float* from, float* to) HWY_ATTR {
        const int64_t first = read.begin * width;
        for (const PoolWindow rows : windows(own)) {
          for (const PoolWindow columns : p.width.windows) {
            simd::for_each<float>(lanes, [=](auto at) HWY_ATTR {
              at.store(
                  pool(rows, columns, [=](int64_t i) HWY_ATTR { return at.load(from + (i - first) * lanes); }), to);
            });
            to += lanes;
          }
        }
      });
}

HWY_FLATTEN void locate_maxima(const Pooling& p, int64_t* out, const float* input) {
  const int64_t width = p.width.size, down = p.height.step, across = p.width.step;
  pool_windows(p, out, input, [=](PoolWindow rows, PoolWindow columns, const auto& load) HWY_ATTR {
    const auto bits = [](int64_t position) HWY_ATTR {
      return hn::BitCast(simd::Tag<float>(), simd::broadcast(static_cast<int32_t>(position)));
    };
    auto best = simd::broadcast(-std::numeric_limits<float>::infinity());
    auto where = bits(rows.begin * width + columns.begin);
    for (int64_t y = rows.begin; y < rows.end; y += down) {
      for (int64_t position = y * width + columns.begin; position < y * width + columns.end; position += across) {
        const auto value = load(position);
        const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
        best = hn::IfThenElse(wins, value, best);
        where = hn::IfThenElse(wins, bits(position), where);
      }
    }
    return where;
  });
}

HWY_FLATTEN void average_windows(const Pooling& p, float* out, const float* input) {
  pool_windows(p, out, input, [width = p.width.size](PoolWindow rows, PoolWindow columns, const auto& load) HWY_ATTR {
    auto sum = simd::broadcast(0.0F);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) sum = hn::Add(sum, load(y * width + x));
    }
    return hn::Div(sum, simd::broadcast(static_cast<float>(rows.divisor * columns.divisor)));
  });
}

HWY_FLATTEN void spread_over_windows(const Pooling& p, float* out, const float* pooled) {
  const std::vector<PoolWindow>& windows = p.height.windows;
  const int64_t lanes = lanes_of(p), width = p.width.size;
  const auto needed = [&](Rows own) {
    return Rows{std::ranges::upper_bound(windows, own.begin, {}, &PoolWindow::end) - windows.begin(),
                std::ranges::lower_bound(windows, own.end, {}, &PoolWindow::begin) - windows.begin()};
  };
  for_each_band<float>(
      p, {pooled, std::ssize(windows), std::ssize(p.width.windows)}, {out, p.height.size, width}, needed,
      [&](Rows own, Rows read, const float* from, float* to) HWY_ATTR {
        std::fill_n(to, own.size() * width * lanes, 0.0F);
        for (const PoolWindow rows : std::span(windows).subspan(read.begin, read.size())) {
          const int64_t top = std::max(rows.begin, own.begin) - own.begin,
                        bottom = std::min(rows.end, own.end) - own.begin;
          for (const PoolWindow columns : p.width.windows) {
            simd::for_each<float>(lanes, [=](auto at) HWY_ATTR {
              const auto share =
                  hn::Div(at.load(from), simd::broadcast(static_cast<float>(rows.divisor * columns.divisor)));
              for (int64_t y = top; y < bottom; ++y) {
                for (int64_t x = columns.begin; x < columns.end; ++x) {
                  float* const sum = to + (y * width + x) * lanes;
                  at.store(hn::Add(at.load(sum), share), sum);
                }
              }
            });
            from += lanes;
          }
        }
      });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE::pooling
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

bool pools_in_lanes(const Pooling& p) {
  // A few planes would leave most lanes idle, and the copies of very long rows would not stay in any cache.
  constexpr int64_t kLeastPlanes = 4, kLongestRow = 1 << 16;
  if (p.height.windows.empty() || p.width.windows.empty() || p.lanes == 0) return false;
  return std::in_range<int32_t>(p.height.size * p.width.size) &&
         (p.lanes > 1 ||
          (p.planes >= kLeastPlanes && std::max(p.width.size, std::ssize(p.width.windows)) <= kLongestRow));
}

void locate_maxima_in_lanes(const Pooling& pooling, int64_t* out, const float* input) {
  PULLBACK_DISPATCH(pooling::locate_maxima)(pooling, out, input);
}

void average_windows_in_lanes(const Pooling& pooling, float* out, const float* input) {
  PULLBACK_DISPATCH(pooling::average_windows)(pooling, out, input);
}

void spread_over_windows_in_lanes(const Pooling& pooling, float* out, const float* pooled) {
  PULLBACK_DISPATCH(pooling::spread_over_windows)(pooling, out, pooled);
}

}  // namespace pullback::kernels
#endif
