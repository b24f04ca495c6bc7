// How batch normalisation cuts its data into pieces that stay in cache.
#pragma once

#include <algorithm>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/kernels/batch_norm/batch_norm.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

/// Some channels of one band of rows. Unless the channels are innermost, a band is one row.
struct ChannelTile {
  ChannelLayout layout;
  int64_t first_row;
  int64_t end_row;
  int64_t first_channel;
  int64_t end_channel;
};

/// The cut depends on the layout alone, so sums over bands do not depend on the number of threads.
class ChannelTiles {
 public:
  explicit ChannelTiles(const ChannelLayout& layout)
      : layout_(layout),
        rows_(layout.inner == 1 ? kInterleavedRows : 1),
        channels_(std::min(layout.channels, count_steps(kElements, rows_ * layout.inner))) {}

  int64_t bands() const { return count_steps(layout_.rows, rows_); }
  /// The elements that one channel has in a band.
  int64_t count_in(int64_t band) const { return std::min(rows_, layout_.rows - band * rows_) * layout_.inner; }

  /// Calls `body(tile, offset)` in parallel, where `offset` is that of the tile's band in a [bands, channels] array.
  template <class Body>
  void for_each(const Body& body) const {
    const int64_t across = count_steps(layout_.channels, channels_);
    parallel_for(bands() * across, grain_for(rows_ * channels_ * layout_.inner), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t band = i / across, row = band * rows_, channel = i % across * channels_;
        body(ChannelTile{layout_, row, std::min(row + rows_, layout_.rows), channel,
                         std::min(channel + channels_, layout_.channels)},
             band * layout_.channels);
      }
    });
  }

  /// For each channel, the sum over the bands of `term(band, channel)`, in double.
  template <class Term>
  std::vector<double> sum_bands(const Term& term) const {
    std::vector<double> sums(layout_.channels);
    for (int64_t band = 0; band < bands(); ++band) {
      for (int64_t channel = 0; channel < layout_.channels; ++channel) sums[channel] += term(band, channel);
    }
    return sums;
  }

 private:
  static constexpr int64_t kElements = 4096;
  static constexpr int64_t kInterleavedRows = 32;

  ChannelLayout layout_;
  int64_t rows_;
  int64_t channels_;
};

}  // namespace pullback::kernels
