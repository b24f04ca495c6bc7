#include "pullback/kernels/batch_norm/batch_norm.h"

#include <cmath>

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
  for (int64_t channel = first; channel < tile.end_channel; ++channel) {
    const auto of_channel = [&](const T* values) HWY_ATTR { return simd::broadcast(values[channel]); };
    const int64_t start = (tile.first_row * channels + channel) * inner;
    sums[channel] = simd::sum<T>(inner, [&](auto at) HWY_ATTR { return term(at, start, of_channel); });
  }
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

template <class T>
void batch_norm(const ChannelLayout& layout, T* out, const ChannelStatistics<T>& statistics, const T* input,
                const T* weight, const T* bias, double eps) {
  const ChannelTiles tiles(layout);
  const int64_t channels = layout.channels;
  const auto count = static_cast<double>(layout.rows * layout.inner);
  const Scratch<T> band_means(tiles.bands() * channels), band_squares(tiles.bands() * channels);
  const auto moments = PULLBACK_DISPATCH(tile_moments<T>);
  tiles.for_each([&](const ChannelTile& tile, int64_t offset) {
    moments(tile, band_means.data() + offset, band_squares.data() + offset, input);
  });

  // A channel's sum of squared distances from its mean is the sum of those within the bands, plus those of the bands'
  // means.
  const auto size_of = [&](int64_t band) { return static_cast<double>(tiles.count_in(band)); };
  std::vector<double> means =
      tiles.sum_bands([&](int64_t band, int64_t c) { return band_means[band * channels + c] * size_of(band); });
  for (double& mean : means) mean /= count;
  const std::vector<double> squares = tiles.sum_bands([&](int64_t band, int64_t c) {
    const double distance = band_means[band * channels + c] - means[c];
    return band_squares[band * channels + c] + distance * distance * size_of(band);
  });

  const Scratch<T> slope(channels), shift(channels);
  for (int64_t c = 0; c < channels; ++c) {
    statistics.mean[c] = static_cast<T>(means[c]);
    statistics.inverse_deviation[c] = static_cast<T>(1 / std::sqrt(squares[c] / count + eps));
    statistics.unbiased_variance[c] = static_cast<T>(squares[c] / (count - 1));
    slope[c] = statistics.inverse_deviation[c] * (weight != nullptr ? weight[c] : 1);
    shift[c] = bias != nullptr ? bias[c] : 0;
  }
  const auto affine = PULLBACK_DISPATCH(tile_affine<T>);
  tiles.for_each([&](const ChannelTile& tile, int64_t) {
    affine(tile, out, input, statistics.mean, slope.data(), shift.data(), nullptr, nullptr);
  });
}

template <class T>
void batch_norm_backward(const ChannelLayout& layout, const BatchNormGrads<T>& out, const T* grad, const T* input,
                         const T* mean, const T* inverse_deviation, const T* weight) {
  const ChannelTiles tiles(layout);
  const int64_t channels = layout.channels;
  const auto count = static_cast<double>(layout.rows * layout.inner);
  const Scratch<T> band_sums(tiles.bands() * channels), band_products(tiles.bands() * channels);
  const auto projections = PULLBACK_DISPATCH(tile_projections<T>);
  tiles.for_each([&](const ChannelTile& tile, int64_t offset) {
    projections(tile, band_sums.data() + offset, band_products.data() + offset, grad, input, mean);
  });
  const auto sums = tiles.sum_bands([&](int64_t band, int64_t c) { return band_sums[band * channels + c]; });
  const auto products = tiles.sum_bands([&](int64_t band, int64_t c) { return band_products[band * channels + c]; });

  // The input's gradient is the scaled one without its components along the ones and along the centred channel.
  const Scratch<T> gain(channels), slope(channels), shift(channels);
  for (int64_t c = 0; c < channels; ++c) {
    const double scale = inverse_deviation[c];
    if (out.weight != nullptr) out.weight[c] = static_cast<T>(products[c] * scale);
    if (out.bias != nullptr) out.bias[c] = static_cast<T>(sums[c]);
    gain[c] = inverse_deviation[c] * (weight != nullptr ? weight[c] : 1);
    slope[c] = static_cast<T>(-gain[c] * products[c] * scale * scale / count);
    shift[c] = static_cast<T>(-gain[c] * sums[c] / count);
  }
  if (out.input == nullptr) return;
  const auto affine = PULLBACK_DISPATCH(tile_affine<T>);
  tiles.for_each([&](const ChannelTile& tile, int64_t) {
    affine(tile, out.input, input, mean, slope.data(), shift.data(), grad, gain.data());
  });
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
