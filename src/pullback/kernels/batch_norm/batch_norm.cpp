#include "pullback/kernels/batch_norm/batch_norm.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "pullback/base/scratch.h"
#include "pullback/kernels/batch_norm/tiles.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/batch_norm/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

// Vectors run across the channels if those are innermost, and otherwise along one channel. The two drivers hide which:
// they call `(at, start, of_channel)`, where `at.load(data + start)` is a vector of elements and `of_channel(values)`
// holds their channels' values.

template <class T, class Body>
HWY_INLINE void for_each_in_tile(const ChannelTile tile, const Body& body) {
  const int64_t channels = tile.layout.channels, inner = tile.layout.inner, first = tile.first_channel;
  for (int64_t row = tile.first_row; row < tile.end_row; ++row) {
    if (inner == 1) {
      simd::for_each<T>(tile.end_channel - first, [&](auto at) HWY_ATTR {
        body(at, row * channels + first, [&](const T* values) HWY_ATTR { return at.load(values + first); });
      });
      continue;
    }
    for (int64_t channel = first; channel < tile.end_channel; ++channel) {
      const auto of_channel = [&](const T* values) HWY_ATTR { return simd::broadcast(values[channel]); };
      simd::for_each<T>(inner, [&](auto at) HWY_ATTR { body(at, (row * channels + channel) * inner, of_channel); });
    }
  }
}

template <class T>
HWY_INLINE simd::Vector<T> own_lanes(simd::Whole<T>, simd::Vector<T> v) {
  return v;
}
template <class T>
HWY_INLINE simd::Vector<T> own_lanes(simd::Tail<T> at, simd::Vector<T> v) {
  return hn::IfThenElseZero(hn::FirstN(simd::Tag<T>(), at.count), v);
}

/// Writes the sum of `term` over each of the tile's channels.
template <class T, class Term>
HWY_INLINE void sum_in_tile(const ChannelTile tile, T* sums, const Term& term) {
  const int64_t channels = tile.layout.channels, inner = tile.layout.inner, first = tile.first_channel;
  if (inner == 1) {
    simd::for_each<T>(tile.end_channel - first, [&](auto at) HWY_ATTR {
      const auto of_channel = [&](const T* values) HWY_ATTR { return at.load(values + first); };
      auto sum = simd::broadcast(T{0});
      for (int64_t row = tile.first_row; row < tile.end_row; ++row)
        sum = hn::Add(sum, term(at, row * channels + first, of_channel));
      at.store(sum, sums + first);
    });
    return;
  }
  if (constexpr int64_t kShortPlane = 256; inner > kShortPlane) {
    std::fill(sums + first, sums + tile.end_channel, T{0});
    for (int64_t row = tile.first_row; row < tile.end_row; ++row) {
      for (int64_t channel = first; channel < tile.end_channel; ++channel) {
        const auto of_channel = [&](const T* values) HWY_ATTR { return simd::broadcast(values[channel]); };
        const int64_t start = (row * channels + channel) * inner;
        sums[channel] += simd::sum<T>(inner, [&](auto at) HWY_ATTR { return term(at, start, of_channel); });
      }
    }
    return;
  }
  // Adding up the lanes would be much of the work for a short plane, so that waits for the last row.
  simd::Vector<T> totals[ChannelTile::kMostPlanes];
  for (int64_t row = tile.first_row; row < tile.end_row; ++row) {
    for (int64_t channel = first; channel < tile.end_channel; ++channel) {
      const auto of_channel = [&](const T* values) HWY_ATTR { return simd::broadcast(values[channel]); };
      const int64_t start = (row * channels + channel) * inner;
      auto sum = simd::broadcast(T{0});
      simd::for_each<T>(
          inner, [&](auto at) HWY_ATTR { sum = hn::Add(sum, own_lanes(at, term(at, start, of_channel))); });
      totals[channel - first] = row == tile.first_row ? sum : hn::Add(sum, totals[channel - first]);
    }
  }
  for (int64_t channel = first; channel < tile.end_channel; ++channel)
    sums[channel] = hn::GetLane(hn::SumOfLanes(simd::Tag<T>(), totals[channel - first]));
}

/// The tile's own means, and the squared distances from them: the mean of squares would cancel far from 0.
template <class T>
HWY_FLATTEN void tile_moments(const ChannelTile& tile, T* means, T* squares, const T* input) {
  sum_in_tile(tile, means, [=](auto at, int64_t start, auto) HWY_ATTR { return at.load(input + start); });
  const auto count = static_cast<T>((tile.end_row - tile.first_row) * tile.layout.inner);
  for (int64_t channel = tile.first_channel; channel < tile.end_channel; ++channel) means[channel] /= count;
  sum_in_tile(tile, squares, [=](auto at, int64_t start, auto of_channel) HWY_ATTR {
    const auto centred = hn::Sub(at.load(input + start), of_channel(means));
    return hn::Mul(centred, centred);
  });
}

/// The sums of the gradient, and of its products with the centred input.
template <class T>
HWY_FLATTEN void tile_projections(const ChannelTile& tile, T* sums, T* products, const T* grad, const T* input,
                                  const T* mean) {
  sum_in_tile(tile, products, [=](auto at, int64_t start, auto of_channel) HWY_ATTR {
    return hn::Mul(at.load(grad + start), hn::Sub(at.load(input + start), of_channel(mean)));
  });
  sum_in_tile(tile, sums, [=](auto at, int64_t start, auto) HWY_ATTR { return at.load(grad + start); });
}

/// out = (input - mean) slope + shift, plus grad gain unless `grad` is null.
template <class T>
HWY_FLATTEN void tile_affine(const ChannelTile& tile, T* out, const T* input, const T* mean, const T* slope,
                             const T* shift, const T* grad, const T* gain) {
  for_each_in_tile<T>(tile, [=](auto at, int64_t start, auto of_channel) HWY_ATTR {
    auto value = hn::MulAdd(hn::Sub(at.load(input + start), of_channel(mean)), of_channel(slope), of_channel(shift));
    if (grad != nullptr) value = hn::MulAdd(at.load(grad + start), of_channel(gain), value);
    at.store(value, out + start);
  });
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

/// For each of a column's channels, sums `term(elements in the band, index of its value, channel)` over the bands.
template <class Term>
void sum_bands(const ChannelLayout& layout, const ChannelTiles& tiles, const ChannelColumn& column, double* sums,
               const Term& term) {
  std::fill(sums + column.first_channel, sums + column.end_channel, 0.0);
  for (int64_t band = 0; band < tiles.bands(); ++band) {
    const int64_t start = (column.sample * tiles.bands() + band) * layout.channels;
    const auto count = static_cast<double>(tiles.count_in(band));
    for (int64_t c = column.first_channel; c < column.end_channel; ++c) sums[c] += term(count, start + c, c);
  }
}

}  // namespace

template <class T>
void batch_norm(const ChannelLayout& layout, T* out, const ChannelStatistics<T>& statistics, const T* input,
                const T* weight, const T* bias, double eps) {
  const ChannelTiles tiles(layout);
  const int64_t planes = layout.samples * layout.channels, group = layout.group_size;
  const auto count = static_cast<double>(layout.rows * group * layout.inner);
  const Scratch<T> band_means(tiles.bands() * planes), band_squares(tiles.bands() * planes);
  const Scratch<double> all_means(planes), all_squares(planes);
  const Scratch<T> centre(planes), slope(planes), shift(planes);
  const auto moments = PULLBACK_DISPATCH(tile_moments<T>);
  const auto affine = PULLBACK_DISPATCH(tile_affine<T>);

  // A group's sum of squared distances from its mean is the sum of those within the bands, plus those of the bands'
  // means.
  const auto combine = [&](const ChannelColumn& column) {
    const int64_t start = column.sample * layout.channels;
    double *const means = all_means.data() + start, *const squares = all_squares.data() + start;
    sum_bands(layout, tiles, column, means, [&](double size, int64_t i, int64_t) { return band_means[i] * size; });
    for (int64_t c = column.first_channel; c < column.end_channel; c += group)
      std::fill_n(means + c, group, std::reduce(means + c, means + c + group) / count);
    sum_bands(layout, tiles, column, squares, [&](double size, int64_t i, int64_t c) {
      const double distance = band_means[i] - means[c];
      return band_squares[i] + distance * distance * size;
    });
    for (int64_t first = column.first_channel; first < column.end_channel; first += group) {
      const int64_t own = (start + first) / group;
      const double total = std::reduce(squares + first, squares + first + group);
      statistics.mean[own] = static_cast<T>(means[first]);
      statistics.inverse_deviation[own] = static_cast<T>(1 / std::sqrt(total / count + eps));
      if (statistics.unbiased_variance != nullptr)
        statistics.unbiased_variance[own] = static_cast<T>(total / (count - 1));
      for (int64_t c = first; c < first + group; ++c) {
        centre[start + c] = statistics.mean[own];
        slope[start + c] = statistics.inverse_deviation[own] * (weight != nullptr ? weight[c] : 1);
        shift[start + c] = bias != nullptr ? bias[c] : 0;
      }
    }
  };
  tiles.for_each(
      [&](const ChannelTile& tile) { moments(tile, &band_means[tile.of_band], &band_squares[tile.of_band], input); },
      combine,
      [&](const ChannelTile& tile) {
        const int64_t start = tile.of_sample;
        affine(tile, out, input, &centre[start], &slope[start], &shift[start], nullptr, nullptr);
      });
}

template <class T>
void batch_norm_backward(const ChannelLayout& layout, const BatchNormGrads<T>& out, const T* grad, const T* input,
                         const T* mean, const T* inverse_deviation, const T* weight) {
  const ChannelTiles tiles(layout);
  const int64_t planes = layout.samples * layout.channels, group = layout.group_size;
  const auto count = static_cast<double>(layout.rows * group * layout.inner);
  const Scratch<T> band_sums(tiles.bands() * planes), band_products(tiles.bands() * planes);
  const Scratch<double> all_sums(planes), all_products(planes);
  const Scratch<T> centre(planes), gain(planes), slope(planes), shift(planes);
  for (int64_t own = 0; own * group < planes; ++own) std::fill_n(&centre[own * group], group, mean[own]);
  const auto projections = PULLBACK_DISPATCH(tile_projections<T>);
  const auto affine = PULLBACK_DISPATCH(tile_affine<T>);

  // The input's gradient is the scaled one without its components along the ones and along the centred group.
  const auto combine = [&](const ChannelColumn& column) {
    const int64_t start = column.sample * layout.channels;
    double *const sums = all_sums.data() + start, *const products = all_products.data() + start;
    sum_bands(layout, tiles, column, sums, [&](double, int64_t i, int64_t) { return band_sums[i]; });
    sum_bands(layout, tiles, column, products, [&](double, int64_t i, int64_t) { return band_products[i]; });
    for (int64_t first = column.first_channel; first < column.end_channel; first += group) {
      const T scale = inverse_deviation[(start + first) / group];
      double along_ones = 0, along_values = 0;
      for (int64_t c = first; c < first + group; ++c) {
        products[c] *= scale;
        gain[start + c] = scale * (weight != nullptr ? weight[c] : 1);
        along_ones += gain[start + c] * sums[c];
        along_values += gain[start + c] * products[c];
      }
      std::fill_n(&slope[start + first], group, static_cast<T>(-along_values * scale / count));
      std::fill_n(&shift[start + first], group, static_cast<T>(-along_ones / count));
    }
  };
  tiles.for_each(
      [&](const ChannelTile& tile) {
        projections(tile, &band_sums[tile.of_band], &band_products[tile.of_band], grad, input, &centre[tile.of_sample]);
      },
      combine,
      [&](const ChannelTile& tile) {
        const int64_t start = tile.of_sample;
        if (out.input != nullptr)
          affine(tile, out.input, input, &centre[start], &slope[start], &shift[start], grad, &gain[start]);
      });

  for (const auto& [result, terms] :
       {std::pair(out.weight, all_products.data()), std::pair(out.bias, all_sums.data())}) {
    if (result == nullptr) continue;
    for (const double* own = terms + layout.channels; own < terms + planes; own += layout.channels)
      std::transform(terms, terms + layout.channels, own, terms, std::plus());
    std::copy_n(terms, layout.channels, result);
  }
}

template void batch_norm(const ChannelLayout&, float*, const ChannelStatistics<float>&, const float*, const float*,
                         const float*, double);
template void batch_norm(const ChannelLayout&, double*, const ChannelStatistics<double>&, const double*, const double*,
                         const double*, double);
template void batch_norm_backward(const ChannelLayout&, const BatchNormGrads<float>&, const float*, const float*,
                                  const float*, const float*, const float*);
template void batch_norm_backward(const ChannelLayout&, const BatchNormGrads<double>&, const double*, const double*,
                                  const double*, const double*, const double*);

}  // namespace pullback::kernels
#endif
