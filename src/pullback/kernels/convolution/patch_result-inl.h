// A correlation's result as products of filters and patches.
#if defined(PULLBACK_KERNELS_CONVOLUTION_PATCH_RESULT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_PATCH_RESULT_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_PATCH_RESULT_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_PATCH_RESULT_INL_H_
#endif

#include <algorithm>
#include <optional>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/kernels/convolution/patches-inl.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Patches, filters and results each come in blocks of at most this many elements, for the second-level cache.
inline constexpr int64_t kPatchBlockSize = 64 << 10;
inline constexpr int64_t kMostBlockPoints = 1024;

/// How many source channels give a layer about `terms` terms (see `product_layer`).
inline int64_t channels_in_layer(const Correlation& c, int64_t terms) {
  const int64_t most = std::max<int64_t>(terms / c.most_taps, 1);
  const int64_t multiple = c.source.channels_last && most >= kVectorSize<float> / 2 ? kVectorSize<float> : 1;
  return std::min(c.source.channels, even_block(c.source.channels, most, multiple));
}

/// `copy_matrix`, with wider vectors where it transposes whole ones.
inline void copy_filters(Matrix<const float> from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  if (from.row_stride != 1 || columns % kVectorSize<float> != 0) return copy_matrix(from, rows, columns, to, to_stride);
  simd::planes_to_pixels(from.data, from.column_stride, columns, rows, to, to_stride);
}

/// The filters of each group and phase, as the operand that meets the patches: rows [results, terms], or panels of
/// [terms, results] for each layer if the result has its channels last.
class PatchFilters {
 public:
  PatchFilters(const Correlation& c, const float* weight, int64_t layer) : c_(c), weight_(weight) {
    const int64_t results = c.result.channels_last ? pad_to(c.result.channels, kPanelWidth<float>) : c.result.channels;
    for (const CorrelationPhase& phase : c.phases) {
      starts_.push_back(group_size_);
      group_size_ += std::ssize(phase.reads) * c.source.channels * results;
    }
    const int64_t taps = std::ssize(c.phases[0].reads);
    if (!c.result.channels_last && c.phases.size() == 1 && c.source.weight_stride == taps &&
        c.result.weight_stride == c.source.channels * taps) {
      return;
    }
    copy_.emplace(std::max<int64_t>(c.groups * group_size_, 1));
    const int64_t strips = count_steps(results, kPanelWidth<float>), layers = count_steps(c.source.channels, layer);
    parallel_for(c.groups * strips * layers, grain_for(group_size_ / strips / layers), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t source = i % layers * layer;
        for (size_t phase = 0; phase < c.phases.size(); ++phase) {
          pack(i / layers / strips, phase, i / layers % strips * kPanelWidth<float>, source,
               std::min(layer, c.source.channels - source));
        }
      }
    });
  }

  /// The filters from `result` on, for the layer of `sources` channels from `source`.
  Matrix<const float> at(int64_t group, size_t phase, int64_t result, int64_t source, int64_t sources) const {
    const int64_t terms = std::ssize(c_.phases[phase].reads) * c_.source.channels;
    return {(copy_ ? copy_->data() : weight_) + offset(group, phase, result, source, sources),
            c_.result.channels_last ? kPanelWidth<float> : terms, 1};
  }

 private:
  int64_t offset(int64_t group, size_t phase, int64_t result, int64_t source, int64_t sources) const {
    const int64_t within =
        c_.result.channels_last
            ? source * pad_to(c_.result.channels, kPanelWidth<float>) + result * sources
            : result * c_.source.channels + source;
    return group * group_size_ + starts_[phase] + within * std::ssize(c_.phases[phase].reads);
  }

  /// Copies a layer for one panel's width of results.
  void pack(int64_t group, size_t phase, int64_t result, int64_t source, int64_t sources) const {
    const std::vector<Tap>& taps = c_.phases[phase].reads;
    const int64_t results = std::min(kPanelWidth<float>, c_.result.channels - result), count = std::ssize(taps);
    const Matrix<const float> filters = corner<const float>(
        {weight_ + group * c_.group_weights, c_.source.weight_stride, c_.result.weight_stride}, source, result);
    float* const to = copy_->data() + offset(group, phase, result, source, sources);
    for (int64_t tap = 0; tap < count; ++tap) {
      const Matrix<const float> from = {filters.data + taps[tap].weight, filters.row_stride, filters.column_stride};
      if (c_.result.channels_last) {
        const int64_t first = c_.source.channels_last ? tap * sources : tap, step = c_.source.channels_last ? 1 : count;
        copy_padded(from, sources, results, to + first * kPanelWidth<float>, step * kPanelWidth<float>);
      } else if (count == 1) {
        copy_filters(transposed(from), results, sources, to, c_.source.channels);
      } else {
        for (int64_t i = 0; i < results; ++i) {
          for (int64_t j = 0; j < sources; ++j)
            to[(i * c_.source.channels + j) * count + tap] = *corner(from, j, i).data;
        }
      }
    }
  }

  const Correlation& c_;
  const float* weight_;
  int64_t group_size_ = 0;
  std::vector<int64_t> starts_;  ///< Of each phase within a group.
  std::optional<Scratch<float>> copy_;
};

/// A task computes a block of points for some result channels of one group, in every phase. The vectors of a product
/// run along whichever of the two is contiguous in the result.
class PatchResult {
 public:
  PatchResult(const Correlation& c, const ConvolutionOperands<float>& operands)
      : c_(c), operands_(operands), filters_(c, operands.second, layer_) {}

  void compute() const {
    const int64_t parts = count_steps(c_.result.channels, results_), tasks = blocks_.count() * c_.groups * parts;
    parallel_for(tasks, convolution_grain(tasks, threads_), [&](int64_t begin, int64_t end) {
      Workspace space{
          {c_, c_.source, operands_.first, layer_ * c_.most_taps, blocks_.largest(), !c_.result.channels_last},
          Scratch<float>(woven_ * sums_size_),
          Scratch<float>(woven_ * blocks_.largest() * kRowsAtOnce)};
      for (int64_t index = begin; index < end; ++index) {
        const int64_t result = index % parts * results_, group = index / parts % c_.groups;
        const Task task{blocks_[index / parts / c_.groups], group, result,
                        std::min(results_, c_.result.channels - result), group * c_.result.channels + result};
        for (size_t phase = 0; phase < c_.phases.size(); phase += woven_) compute_phases(task, phase, space);
        if (operands_.epilogue != nullptr) finish(task);
      }
    });
  }

 private:
  static constexpr int64_t kLayerTerms = 512;
  static constexpr int64_t kMostResults = 512;
  static constexpr int64_t kMostWovenResults = 2048;
  /// With fewer points or results than these, a task would mostly read filters or copy patches.
  static constexpr int64_t kLeastPoints = 128;
  static constexpr int64_t kLeastResults = 48;
  /// Planes that lie a power of two apart evict each other, so only this many are written side by side.
  static constexpr int64_t kRowsAtOnce = 8;

  struct Task {
    PointBlock block;
    int64_t group;
    int64_t result;  ///< The first channel, within the group.
    int64_t results;
    int64_t channel;  ///< The first channel, among all.
  };

  struct Workspace {
    Patches patches;
    Scratch<float> sums;
    Scratch<float> woven;
    std::vector<PointRun> runs = {};
  };

  int64_t wanted_tasks() const {
    return threads_ > 1 ? count_steps(threads_ * kConvolutionTasksPerThread, c_.groups) : 1;
  }

  int64_t most_points() const {
    const int64_t terms = layer_ * c_.most_taps, sums = std::min(c_.result.channels, kMostResults) * woven_;
    const int64_t shared = std::max(c_.batch * volume_of(c_.points) / wanted_tasks(), kLeastPoints);
    return std::clamp(
        std::min({kPatchBlockSize / sums, kPatchBlockSize / 2 / terms, shared}), kPanelWidth<float>, kMostBlockPoints);
  }

  int64_t results_in_task() const {
    const int64_t shared = count_steps(c_.result.channels, count_steps(wanted_tasks(), blocks_.count()));
    return even_block(c_.result.channels,
                      std::min(std::clamp(shared, kLeastResults, kMostResults), count_steps(kMostWovenResults, woven_)),
                      c_.result.channels_last ? kPanelWidth<float> : kTileRows);
  }

  void compute_phases(const Task& task, size_t first, Workspace& space) const {
    const Tap& write = c_.phases[first].write;
    const int64_t columns = c_.result.channels_last ? task.results : task.block.count;
    Product<float> p = {
        .m = c_.result.channels_last ? task.block.count : task.results, .n = pad_to(columns, kVectorSize<float>)};
    if (p.n == columns && lies_in_place(c_, c_.result, {&write, 1}, task.block)) {
      const Matrix<float> out = matrix_in_place(c_.result, operands_.result, task.channel, task.block);
      p.out = out.data;
      p.out_row_stride = c_.result.channels_last ? out.column_stride : out.row_stride;
      return multiply(task, first, p, space.patches);
    }
    p.out_row_stride = p.n;
    for (int64_t i = 0; i < woven_; ++i) {
      p.out = space.sums.data() + i * sums_size_;
      multiply(task, first + i, p, space.patches);
    }
    c_.result.channels_last ? store_pixels(task, write, p.n, space) : store_planes(task, write, p.n, space);
  }

  /// Computes one phase into the result of `p`.
  void multiply(const Task& task, size_t phase, Product<float> p, Patches& copies) const {
    const std::vector<Tap>& reads = c_.phases[phase].reads;
    for (int64_t i = 0; i < p.m && reads.empty(); ++i) std::fill_n(p.out + i * p.out_row_stride, p.n, 0.0F);

    for (int64_t source = 0; source < c_.source.channels && !reads.empty(); source += layer_, p.accumulate = true) {
      const int64_t sources = std::min(layer_, c_.source.channels - source);
      const Matrix<const float> filters = filters_.at(task.group, phase, task.result, source, sources);
      const Matrix<const float> patches =
          copies.read(reads, task.block, task.group * c_.source.channels + source, sources);
      p.k = sources * std::ssize(reads);
      p.a = c_.result.channels_last ? transposed(patches) : filters;
      const float* const panels = c_.result.channels_last ? filters.data : patches.data;
      const int64_t width = even_block(p.n, count_steps(kPatchBlockSize, p.k), kPanelWidth<float>);
      for (int64_t column = 0; column < p.n; column += width) {
        Product<float> part = p;
        part.n = std::min(width, p.n - column);
        part.b = {panels + column * p.k, kPanelWidth<float>, 1};
        part.out += column;
        multiply_panels(part, p.k * kPanelWidth<float>);
      }
    }
    if (operands_.bias != nullptr) add_bias(p, operands_.bias + task.channel, task.results);
  }

  HWY_FLATTEN void add_bias(const Product<float>& p, const float* bias, int64_t channels) const {
    for (int64_t i = 0; i < p.m; ++i) {
      float* const row = p.out + i * p.out_row_stride;
      if (c_.result.channels_last) {
        simd::for_each<float>(channels, [=](auto at) HWY_ATTR { at.store(hn::Add(at.load(row), at.load(bias)), row); });
      } else {
        const auto shift = simd::broadcast(bias[i]);
        simd::for_each<float>(p.n, [&](auto at) HWY_ATTR { at.store(hn::Add(at.load(row), shift), row); });
      }
    }
  }

  HWY_FLATTEN void store_pixels(const Task& task, const Tap& write, int64_t stride, Workspace& space) const {
    find_runs(c_.result, c_.points, {&write, 1}, task.block, space.runs);
    for (const PointRun& run : space.runs) {
      if (!run.is_inside) continue;
      copy_short_rows(space.sums.data() + run.point * stride, stride, run.count, task.results,
                      operands_.result + run.element + task.channel, c_.result.step[2] * c_.result.position_stride);
    }
  }

  HWY_FLATTEN void store_planes(const Task& task, const Tap& write, int64_t stride, Workspace& space) const {
    CorrelatedImages images = c_.result;
    images.step[2] = 1;
    const Triple points = {c_.points[0], c_.points[1], c_.points[2] * woven_};
    const Tap whole = tap_at(images, points, write.offset);
    find_runs(images, points, {&whole, 1}, {task.block.first * woven_, task.block.count * woven_}, space.runs);
    for (int64_t row = 0; row < task.results; row += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, task.results - row);
      const float* from = space.sums.data() + row * stride;
      if (woven_ > 1) from = weave(from, rows * stride, space.woven.data());
      float* const to = operands_.result + (task.channel + row) * images.channel_stride;
      for (const PointRun& run : space.runs) {
        if (!run.is_inside) continue;
        copy_short_rows(from + run.point, stride * woven_, rows, run.count, to + run.element, images.channel_stride);
      }
    }
  }

  /// Interleaves `count` sums of each phase, which are a whole number of vectors.
  const float* weave(const float* sums, int64_t count, float* to) const {
    const simd::Tag<float> d;
    if (woven_ == 2) {
      for (int64_t i = 0; i < count; i += kVectorSize<float>)
        hn::StoreInterleaved2(hn::Load(d, sums + i), hn::Load(d, sums + sums_size_ + i), d, to + 2 * i);
    } else {
      copy_matrix<float>({sums, 1, sums_size_}, count, woven_, to, woven_);
    }
    return to;
  }

  void finish(const Task& task) const {
    const int64_t positions = volume_of(c_.points), end = task.block.first + task.block.count;
    for (int64_t point = task.block.first; point < end;) {
      const int64_t count = std::min(positions - point % positions, end - point);
      (*operands_.epilogue)({point / positions, task.channel, task.results, point % positions, count});
      point += count;
    }
  }

  const Correlation& c_;
  const ConvolutionOperands<float>& operands_;
  int64_t threads_ = threads_for_convolution(c_);
  int64_t layer_ = channels_in_layer(c_, kLayerTerms);
  /// The phases that share the rows of a plane. Their results are interleaved before they are stored.
  int64_t woven_ = c_.result.channels_last ? 1 : c_.result.step[2];
  PointBlocks blocks_{c_, most_points(), kVectorSize<float>, kPanelWidth<float>};
  int64_t results_ = results_in_task();
  int64_t sums_size_ = pad_to(std::min(results_, c_.result.channels), kVectorSize<float>) * blocks_.largest();
  PatchFilters filters_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
