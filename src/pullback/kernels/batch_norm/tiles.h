// How normalisation over channels cuts its data into pieces that stay in cache.
#pragma once

#include <algorithm>

#include "pullback/base/function_ref.h"
#include "pullback/base/parallel.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/batch_norm/batch_norm.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// Whole groups of one sample.
struct ChannelColumn {
  int64_t sample;
  int64_t first_channel;
  int64_t end_channel;
};

/// Some channels of one band of a sample's rows.
struct ChannelTile {
  /// The most channels of a tile, unless they are innermost.
  static constexpr int64_t kMostPlanes = 64;

  ChannelLayout layout;
  int64_t first_row;  ///< Rows are numbered through all samples.
  int64_t end_row;
  int64_t first_channel;
  int64_t end_channel;
  int64_t of_sample;  ///< The offset of its sample in a [samples, channels] array.
  int64_t of_band;    ///< The offset of its band in a [samples, bands, channels] array.
};

/// The cut depends on the layout alone, so sums over bands do not depend on the number of threads.
class ChannelTiles {
 public:
  explicit ChannelTiles(const ChannelLayout& layout)
      : layout_(layout),
        rows_(std::min({layout.rows, kMostRows, count_steps(kElements, layout.inner)})),
        channels_(std::min(
            layout.channels, layout.inner == 1 ? kElements / rows_
                                               : std::min(ChannelTile::kMostPlanes, count_steps(kRun, layout.inner)))),
        width_(std::min(layout.channels, pad_to(channels_, layout.group_size))) {}

  int64_t bands() const { return bands_; }
  /// The elements that one channel has in a band.
  int64_t count_in(int64_t band) const { return std::min(rows_, layout_.rows - band * rows_) * layout_.inner; }

  /// Calls `measure` for each tile of a column, then `combine` for the column, and then `apply` for each tile. With
  /// enough columns, one thread does all that while the column is in its cache.
  void for_each(FunctionRef<void(const ChannelTile&)> measure, FunctionRef<void(const ChannelColumn&)> combine,
                FunctionRef<void(const ChannelTile&)> apply) const {
    const int64_t columns = layout_.samples * across_, in_column = bands_ * strips_;
    const bool is_compact = layout_.inner > 1 || across_ == 1;
    if (is_compact && columns >= kColumnsPerThread * available_threads()) {
      return in_parallel(columns, layout_.rows * width_ * layout_.inner, [&](int64_t index) {
        for (int64_t i = 0; i < in_column; ++i) visit_tile(index, i, measure);
        combine(column(index));
        for (int64_t i = in_column; i-- > 0;) visit_tile(index, i, apply);
      });
    }
    const auto for_each_tile = [&](FunctionRef<void(const ChannelTile&)> body) {
      in_parallel(columns * in_column, rows_ * channels_ * layout_.inner, [&](int64_t i) {
        visit_tile(i / (in_column * across_) * across_ + i % across_, i / across_ % in_column, body);
      });
    };
    for_each_tile(measure);
    in_parallel(columns, bands_ * width_, [&](int64_t index) { combine(column(index)); });
    for_each_tile(apply);
  }

 private:
  static constexpr int64_t kElements = 4096;
  static constexpr int64_t kRun = 1024;  ///< Contiguous elements that are worth the prefetcher's while.
  static constexpr int64_t kMostRows = 32;
  static constexpr int64_t kColumnsPerThread = 4;

  template <class Body>
  static void in_parallel(int64_t count, int64_t elements, const Body& body) {
    parallel_for(count, grain_for(elements), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  ChannelColumn column(int64_t index) const {
    const int64_t first = index % across_ * width_;
    return {index / across_, first, std::min(first + width_, layout_.channels)};
  }

  void visit_tile(int64_t column_index, int64_t index, FunctionRef<void(const ChannelTile&)> body) const {
    const auto [sample, first, end] = column(column_index);
    const int64_t band = index / strips_, channel = first + index % strips_ * channels_, row = sample * layout_.rows;
    if (channel >= end) return;
    body({layout_, row + band * rows_, row + std::min((band + 1) * rows_, layout_.rows), channel,
          std::min(channel + channels_, end), sample * layout_.channels, (sample * bands_ + band) * layout_.channels});
  }

  ChannelLayout layout_;
  int64_t rows_;
  int64_t channels_;
  int64_t width_;  ///< Of a column.
  int64_t bands_ = count_steps(layout_.rows, rows_);
  int64_t across_ = count_steps(layout_.channels, width_);
  int64_t strips_ = count_steps(width_, channels_);
};

}  // namespace pullback::kernels
