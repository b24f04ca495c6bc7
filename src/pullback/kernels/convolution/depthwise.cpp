// A task copies a tile of the source, with its padding, into a box that stays in cache. A term is then a vector of the
// box at a fixed distance from its point, whatever the window, the stride and the memory format.
#include "pullback/kernels/convolution/depthwise.h"

#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/convolution/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <span>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/convolution/lane_box-inl.h"
#include "pullback/kernels/gemm/parts.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE::depthwise {
namespace {

using Offsets = std::span<const int32_t>;

/// The sums that run side by side, to hide the latency of a multiply-add.
constexpr int64_t kPointsAtOnce = 8;
constexpr int64_t kTermsAtOnce = 9;
/// The vectors of a tile's two boxes. A window that needs many times as much is left to another kernel.
constexpr int64_t kTileVectors = (64 << 10) / (kGroupLanes * sizeof(float));
constexpr double kMostTileVectors = 1 << 17;

/// The memory that is needed next. It arrives while the sums are computed, a little for every `kPointsAtOnce` points.
struct Fetches {
  /// Each step advances twice, because a lookahead limits its bursts.
  static int64_t count_advances(int64_t points, int64_t passes) {
    return 2 * count_steps(points, kPointsAtOnce) * passes;
  }

  HWY_INLINE void advance() {
    for (int i = 0; i < 2; ++i) {
      source.advance();
      result.advance();
    }
  }

  Lookahead source;
  Lookahead result;
};

/// For each point, `to[places[point]] = start + Σ weights[term] * from[points[point] + terms[term]]`. The two lists of
/// points are readable up to a multiple of `kPointsAtOnce`.
HWY_NOINLINE void sum_terms(const float* from, Offsets points, Offsets terms, const float* weights, const float* start,
                            float* to, const int32_t* places, Fetches& fetches) {
  const simd::Tag<float> d;
  for (size_t first = 0; first < points.size(); first += kPointsAtOnce) {
    fetches.advance();
    simd::Vector<float> sums[kPointsAtOnce];
    const float* at[kPointsAtOnce];
    const int32_t* const own = &points[first];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPointsAtOnce; ++i) {
      sums[i] = hn::Load(d, start);
      at[i] = from + own[i];
    }
    const float* weight = weights;
    for (const int64_t term : terms) {
      const auto factor = hn::Load(d, weight);
      weight += kGroupLanes;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kPointsAtOnce; ++i) sums[i] = hn::MulAdd(factor, hn::Load(d, at[i] + term), sums[i]);
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPointsAtOnce; ++i) hn::Store(sums[i], d, to + places[first + i]);
  }
}

/// For each term, `totals[term] += Σ factors[point] * from[points[point] + terms[term]]`.
HWY_NOINLINE void sum_points(const float* from, Offsets points, Offsets terms, const float* factors, float* totals,
                             Fetches& fetches) {
  const simd::Tag<float> d;
  for (int64_t first = 0; first < std::ssize(terms); first += kTermsAtOnce) {
    const int64_t count = std::min(kTermsAtOnce, std::ssize(terms) - first);
    simd::Vector<float> sums[kTermsAtOnce];
    const float* at[kTermsAtOnce];
#pragma GCC unroll 9
    for (int64_t i = 0; i < kTermsAtOnce; ++i) {
      sums[i] = hn::Zero(d);
      at[i] = from + terms[first + std::min(i, count - 1)];
    }
    for (size_t index = 0; index < points.size(); ++index) {
      if (index % kPointsAtOnce == 0) fetches.advance();
      const int64_t point = points[index];
      const auto factor = hn::Load(d, factors + index * kGroupLanes);
#pragma GCC unroll 9
      for (int64_t i = 0; i < kTermsAtOnce; ++i) sums[i] = hn::MulAdd(factor, hn::Load(d, at[i] + point), sums[i]);
    }
#pragma GCC unroll 9
    for (int64_t i = 0; i < kTermsAtOnce; ++i) {
      if (i >= count) continue;
      float* const total = totals + (first + i) * kGroupLanes;
      hn::Store(hn::Add(sums[i], hn::Load(d, total)), d, total);
    }
  }
}

/// The offsets that the taps of all phases span, 0 included.
struct Reach {
  explicit Reach(const Correlation& c) {
    for (const CorrelationPhase& phase : c.phases) {
      for (const Tap& tap : phase.reads) {
        for (size_t i = 0; i < low.size(); ++i) {
          low[i] = std::min(low[i], tap.offset[i]);
          high[i] = std::max(high[i], tap.offset[i]);
        }
      }
    }
  }

  int64_t halo(size_t axis) const { return high[axis] - low[axis]; }

  Triple low = {};
  Triple high = {};
};

/// The extents of the boxes for a tile, which is `rows` rows of one plane of points.
Triple source_extent(const Correlation& c, const Reach& reach, int64_t rows) {
  const int64_t right = std::max(c.source.size[2], (c.points[2] - 1) * c.source.step[2] + reach.high[2] + 1);
  return {reach.halo(0) + 1, (rows - 1) * c.source.step[1] + reach.halo(1) + 1, right - reach.low[2]};
}
Triple result_extent(const Correlation& c, int64_t rows) {
  return {c.result.step[0], rows * c.result.step[1], c.points[2] * c.result.step[2]};
}

double vectors_in_tile(const Correlation& c, const Reach& reach, int64_t rows) {
  const auto vectors = [](int64_t channels, const Triple& extent) {
    return static_cast<double>(channels) * extent[0] * extent[1] * extent[2];
  };
  return vectors(c.source.channels, source_extent(c, reach, rows)) + vectors(c.result.channels, result_extent(c, rows));
}

/// As many rows as fit the cache, but enough that the rows which two tiles share are a small part of the work.
int64_t rows_in_tile(const Correlation& c, const Reach& reach) {
  const double each = vectors_in_tile(c, reach, c.points[1]) / static_cast<double>(c.points[1]);
  const int64_t least = std::min(c.points[1], reach.halo(1) / c.source.step[1] + 1) * 3;
  return even_block(c.points[1], std::max(static_cast<int64_t>(kTileVectors / each), least), 1);
}

/// A bundle is as many groups as a vector has lanes. Its terms are ordered by phase, source channel and tap.
class Tiles {
 public:
  Tiles(const Correlation& c, const Reach& reach, int64_t rows) : c_(c), reach_(reach), rows_(rows) {
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < c.points[2]; ++x) {
        points_.push_back(source_.offset(0, {0, y * c.source.step[1], x * c.source.step[2]}));
        places_.push_back(result_.offset(0, {0, y * c.result.step[1], x * c.result.step[2]}));
      }
    }
    points_.resize(points_.size() + kPointsAtOnce, points_.back());
    places_.resize(places_.size() + kPointsAtOnce, places_.back());
    for (const CorrelationPhase& phase : c.phases) {
      for (int64_t channel = 0; channel < c.source.channels; ++channel) {
        for (const Tap& tap : phase.reads) {
          const Triple& at = tap.offset;
          terms_.push_back(source_.offset(channel, {at[0] - reach.low[0], at[1] - reach.low[1], at[2] - reach.low[2]}));
          weights_.push_back(tap.weight + channel * c.source.weight_stride);
        }
      }
    }
  }

  void correlate(const ConvolutionOperands<float>& operands) const {
    // Each result channel of a bundle has its bias, and then the weights of its terms.
    const int64_t filter_size = (1 + std::ssize(terms_)) * kGroupLanes, bundle_size = c_.result.channels * filter_size;
    const Scratch<float> filters(bundles_ * bundle_size);
    parallel_for(bundles_, grain_for(bundle_size), [&](int64_t begin, int64_t end) {
      std::fill(filters.data() + begin * bundle_size, filters.data() + end * bundle_size, 0.0F);
      for_each_filter(begin, end, [&](int64_t filter, int64_t lane, int64_t channel, int64_t weight) {
        float* const to = filters.data() + filter * filter_size + lane;
        if (operands.bias != nullptr) *to = operands.bias[channel];
        for (size_t i = 0; i < weights_.size(); ++i) to[(i + 1) * kGroupLanes] = operands.second[weight + weights_[i]];
      });
    });

    parallel_for(tiles_ * bundles_, convolution_grain(tiles_ * bundles_, threads_), [&](int64_t begin, int64_t end) {
      const Scratch<float> from(source_.size()), to(result_.size());
      for (int64_t task = begin; task < end; ++task) {
        const BoxPlace tile = place_of(task / bundles_, task % bundles_), place = result_place(tile);
        source_.load(operands.first, source_place(tile), from.data());
        const int64_t steps =
            Fetches::count_advances(std::ssize(points_of(tile)), c_.result.channels * std::ssize(c_.phases));
        const BoxPlace next = source_place(place_of((task + 1) / bundles_, (task + 1) % bundles_));
        Fetches fetches{task + 1 < end ? source_.lookahead(operands.first, next, steps) : Lookahead(),
                        result_.lookahead(operands.result, place, steps)};
        for (int64_t channel = 0; channel < c_.result.channels; ++channel) {
          const float* const bias = filters.data() + task % bundles_ * bundle_size + channel * filter_size;
          size_t term = 0;
          for (const auto& [reads, write] : c_.phases) {
            const Offsets terms = Offsets(terms_).subspan(term, reads.size() * c_.source.channels);
            sum_terms(from.data(), points_of(tile), terms, bias + (1 + term) * kGroupLanes, bias,
                      to.data() + result_.offset(channel, write.offset), places_.data(), fetches);
            term += terms.size();
          }
        }
        result_.store(to.data(), place, operands.result);
        if (operands.epilogue == nullptr) continue;
        (*operands.epilogue)({tile.image, tile.group * c_.result.channels, tile.groups * c_.result.channels,
                              (tile.plane * c_.points[1] + tile.row) * c_.points[2], std::ssize(points_of(tile))});
      }
    });
  }

  /// The tiles are cut into parts, each of which has sums of its own.
  void differentiate_weight(const ConvolutionOperands<float>& operands) const {
    constexpr int64_t kLeastParts = 16;
    const int64_t parts =
        std::min(tiles_, std::max(kLeastParts, count_steps(threads_ * kConvolutionTasksPerThread, bundles_)));
    const int64_t filter_size = std::ssize(terms_) * kGroupLanes, bundle_size = c_.result.channels * filter_size;
    const Scratch<float> sums(parts * bundles_ * bundle_size);
    const auto first_tile = [&](int64_t task) { return task / bundles_ * tiles_ / parts; };
    parallel_for(parts * bundles_, convolution_grain(parts * bundles_, threads_), [&](int64_t begin, int64_t end) {
      const Scratch<float> inputs(source_.size()), outputs(result_.size());
      std::fill(sums.data() + begin * bundle_size, sums.data() + end * bundle_size, 0.0F);
      for (int64_t task = begin; task < end; ++task) {
        for (int64_t index = first_tile(task); index < first_tile(task + bundles_); ++index) {
          const BoxPlace tile = place_of(index, task % bundles_);
          source_.load(operands.second, source_place(tile), inputs.data());
          result_.load(operands.first, result_place(tile), outputs.data());
          Fetches fetches;
          if (const bool goes_on = index + 1 < first_tile(task + bundles_); goes_on || task + 1 < end) {
            const BoxPlace next =
                goes_on ? place_of(index + 1, task % bundles_) : place_of(first_tile(task + 1), (task + 1) % bundles_);
            const int64_t steps = Fetches::count_advances(
                std::ssize(points_of(tile)), c_.result.channels * count_steps(std::ssize(terms_), kTermsAtOnce));
            fetches = {source_.lookahead(operands.second, source_place(next), steps),
                       result_.lookahead(operands.first, result_place(next), steps)};
          }
          for (int64_t channel = 0; channel < c_.result.channels; ++channel) {
            sum_points(inputs.data(), points_of(tile), terms_, outputs.data() + result_.offset(channel, {}),
                       sums.data() + task * bundle_size + channel * filter_size, fetches);
          }
        }
      }
    });

    parallel_for(bundles_, grain_for(parts * bundle_size), [&](int64_t begin, int64_t end) {
      float* const total = sums.data() + begin * bundle_size;
      for (int64_t part = 1; part < parts; ++part) {
        const float* const own = total + part * bundles_ * bundle_size;
        simd::for_each<float>((end - begin) * bundle_size, [&](auto at) HWY_ATTR {
          at.store(hn::Add(at.load(total), at.load(own)), total);
        });
      }
      for_each_filter(begin, end, [&](int64_t filter, int64_t lane, int64_t, int64_t weight) {
        for (size_t i = 0; i < weights_.size(); ++i)
          operands.result[weight + weights_[i]] = sums[filter * filter_size + i * kGroupLanes + lane];
      });
    });
  }

 private:
  /// Calls `visit(filter among the bundles', lane, result channel, offset of the weights)` for a range of bundles.
  template <class Visit>
  void for_each_filter(int64_t begin, int64_t end, const Visit& visit) const {
    const int64_t channels = c_.result.channels;
    for (int64_t group = begin * kGroupLanes; group < std::min(end * kGroupLanes, c_.groups); ++group) {
      for (int64_t i = 0; i < channels; ++i) {
        visit(group / kGroupLanes * channels + i, group % kGroupLanes, group * channels + i,
              group * c_.group_weights + i * c_.result.weight_stride);
      }
    }
  }

  /// A tile's place among the points.
  BoxPlace place_of(int64_t tile, int64_t bundle) const {
    const int64_t group = bundle * kGroupLanes, plane = tile / bands_;
    return {plane / c_.points[0], group, std::min(kGroupLanes, c_.groups - group), plane % c_.points[0],
            tile % bands_ * rows_};
  }
  BoxPlace source_place(const BoxPlace& tile) const {
    return {tile.image, tile.group, tile.groups, tile.plane * c_.source.step[0] + reach_.low[0],
            tile.row * c_.source.step[1] + reach_.low[1]};
  }
  BoxPlace result_place(const BoxPlace& tile) const {
    return {tile.image, tile.group, tile.groups, tile.plane * c_.result.step[0], tile.row * c_.result.step[1]};
  }
  Offsets points_of(const BoxPlace& tile) const {
    return Offsets(points_).first(std::min(rows_, c_.points[1] - tile.row) * c_.points[2]);
  }

  const Correlation& c_;
  Reach reach_;
  int64_t rows_;
  int64_t threads_ = threads_for_convolution(c_);
  int64_t bands_ = count_steps(c_.points[1], rows_);
  int64_t tiles_ = c_.batch * c_.points[0] * bands_;
  int64_t bundles_ = count_steps(c_.groups, kGroupLanes);
  LaneBox source_{c_.source, source_extent(c_, reach_, rows_), -reach_.low[2]};
  LaneBox result_{c_.result, result_extent(c_, rows_), 0};
  std::vector<int32_t> points_;   ///< The offset in the source's box of each point of a tile.
  std::vector<int32_t> places_;   ///< The same in the result's box.
  std::vector<int32_t> terms_;    ///< The distance of each term from its point.
  std::vector<int64_t> weights_;  ///< The offset of each term's weight within a filter.
};

bool convolve(const Correlation& c, ConvolutionTarget target, const ConvolutionOperands<float>& operands) {
  const Reach reach(c);
  const int64_t rows = rows_in_tile(c, reach);
  if (vectors_in_tile(c, reach, rows) > kMostTileVectors) return false;
  const Tiles tiles(c, reach, rows);
  if (target == ConvolutionTarget::weight) {
    tiles.differentiate_weight(operands);
  } else {
    tiles.correlate(operands);
  }
  return true;
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE::depthwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

bool depthwise_convolve(const Convolution& problem, ConvolutionTarget target,
                        const ConvolutionOperands<float>& operands) {
  // A product gains from more channels in a group, and this kernel needs groups to fill its lanes.
  constexpr int64_t kMostChannels = 8, kLeastGroupsPerChannel = 3;
  if (std::max(problem.inputs, problem.outputs) > kMostChannels ||
      problem.groups < kLeastGroupsPerChannel * std::min(problem.inputs, problem.outputs)) {
    return false;
  }
  // Tiles span whole rows, so a single row is taken as a column.
  Convolution p = problem;
  if (is_pointwise(p.axes[1]) && p.axes[1].input == 1) std::swap(p.axes[1], p.axes[2]);
  return PULLBACK_DISPATCH(depthwise::convolve)(Correlation(p, target), target, operands);
}

}  // namespace pullback::kernels
#endif
