#include "pullback/kernels/reduce/reduce.h"

#include <algorithm>
#include <array>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/reduce/folds.h"

namespace pullback::kernels {
namespace {

/// Reduces a strip of neighbouring outputs at a time. The values of each output are numbered in memory order and summed
/// as a tree whose shape depends on the operands alone; threads take whole strips, or whole branches of the tree.
template <class T>
class Reducer {
 public:
  Reducer(Reduction reduction, Extents shape, const Strided& out, const Strided& input)
      : folds_(folds_for<T>(reduction, input.dtype)),
        merge_(folds_for<T>(reduction == Reduction::sum_of_squares ? Reduction::sum : reduction).across),
        out_(out),
        input_(input) {
    LoopNest nest = make_nest(shape, std::array{out.strides, input.strides});
    sort_loops(nest, kInput);
    for (const Loop& loop : nest) (loop.strides[kOut] == 0 ? reduced_ : strips_).push_back(loop);
    merge_loops(reduced_, 1);
    merge_loops(strips_, 1);
    kept_ = strips_.front();
    depth_ = count_points(reduced_);
    choose_direction();
    strips_.front() = kept_.in_pieces(width_);
  }

  void run() const {
    const int64_t strips = count_points(strips_);
    if (strips == 0) return;
    const int64_t strip_work = width_ * depth_;
    const int64_t branches = std::min({kMostTasks / strips, strip_work / (2 * kElementsPerThread), depth_});
    if (branches <= 1) {
      parallel_for(strips, grain_for(strip_work), [&](int64_t begin, int64_t end) {
        alignas(detail::kAlignment) T totals[kWidestStrip];
        for (Cursor strip(strips_, begin); begin < end; ++begin, strip.next()) {
          fold_tree(strip, 0, depth_, totals);
          write(strip, totals);
        }
      });
      return;
    }

    const Scratch<T> partials(strips * branches * width_);
    parallel_for(strips * branches, 1, [&](int64_t begin, int64_t end) {
      alignas(detail::kAlignment) T totals[kWidestStrip];
      for (int64_t task = begin; task < end; ++task) {
        const Cursor strip(strips_, task / branches);
        const int64_t branch = task % branches;
        fold_tree(strip, depth_ * branch / branches, depth_ * (branch + 1) / branches, totals);
        std::copy_n(totals, width_of(strip), &partials[task * width_]);
      }
    });
    Cursor strip(strips_, 0);
    for (int64_t i = 0; i < strips; ++i, strip.next()) {
      T* totals = &partials[i * branches * width_];
      merge_(totals, width_of(strip), branches - 1, totals + width_, width_);
      write(strip, totals);
    }
  }

 private:
  static constexpr size_t kOut = 0;
  static constexpr size_t kInput = 1;
  static constexpr int64_t kWidestStrip = 1024;
  static constexpr int64_t kStageElements = 4096;
  static constexpr int64_t kLongestChain = 64;  ///< The most folds into one total, in a leaf of the tree.
  static constexpr int64_t kShortLine = 8;
  static constexpr int64_t kMostTasks = 128;
  static constexpr int64_t kNarrowRow = 32;
  static constexpr int64_t kPackedRows = 16;

  /// Vectors run along the reduced loop or across the kept one: whichever is closer in memory, unless it is short.
  void choose_direction() {
    const Loop& line = reduced_.front();
    packed_ = input_.dtype == folds_.reads && kept_.size < kNarrowRow && kept_.strides[kInput] == 1 &&
              line.strides[kInput] == kept_.size && line.size >= 4 * kPackedRows;
    if (packed_) {
      along_ = false;
    } else if (std::min(line.size, kept_.size) < kShortLine) {
      along_ = line.size > kept_.size;
    } else {
      along_ =
          kept_.strides[kInput] == 0 || (line.strides[kInput] != 0 && line.strides[kInput] < kept_.strides[kInput]);
    }
    staged_ = input_.dtype != folds_.reads || (along_ ? line : kept_).strides[kInput] != 1;
    const int64_t run = std::max<int64_t>(line.size, 1);
    // Outputs that are interleaved in memory share a strip, so that it is read once.
    const bool interleaved = kept_.strides[kInput] < line.strides[kInput];
    const int64_t widest = !along_ || interleaved ? kWidestStrip : std::min(kStageElements / run, kWidestStrip);
    width_ = std::max<int64_t>(std::min(kept_.size, widest), 1);
    leaf_ = along_ ? std::min(kLongestChain * run, kStageElements) : kLongestChain * (packed_ ? kPackedRows : 1);
  }

  int64_t width_of(const Cursor& strip) const { return std::min(width_, kept_.size - strip.index(0) * width_); }

  /// Sets `totals` to the reduction of the values [begin, end) of each output in the strip.
  void fold_tree(const Cursor& strip, int64_t begin, int64_t end, T* totals) const {
    const int64_t width = width_of(strip);
    if (end - begin <= leaf_) {
      std::fill_n(totals, width, folds_.identity);
      for_each_run(reduced_, begin, end, [&](const Offsets& run, int64_t depth) {
        fold_run(totals, width, depth, strip.offsets()[kInput] + run[kInput]);
      });
      return;
    }
    const int64_t middle = begin + count_steps(end - begin, leaf_) / 2 * leaf_;
    alignas(detail::kAlignment) T later[kWidestStrip];
    fold_tree(strip, begin, middle, totals);
    fold_tree(strip, middle, end, later);
    merge_(totals, width, 1, later, 0);
  }

  /// Not inlined, or its buffer would be on the stack once for each level of the tree.
  [[gnu::noinline]] void fold_run(T* totals, int64_t width, int64_t depth, int64_t offset) const {
    const int64_t kept_stride = kept_.strides[kInput];
    const int64_t line_stride = reduced_.front().strides[kInput];
    if (!staged_) {
      if (packed_) return fold_packed(totals, width, depth, offset);
      const void* values = element_at(input_, offset);
      return along_ ? folds_.along(totals, width, depth, values, kept_stride)
                    : folds_.across(totals, width, depth, values, line_stride);
    }
    const Converter convert = converter(folds_.reads, input_.dtype);
    alignas(detail::kAlignment) T stage[kStageElements];
    for (int64_t done = 0; done < depth; done += kStageElements / width) {
      const int64_t count = std::min(depth - done, kStageElements / width);
      const void* values = element_at(input_, offset + done * line_stride);
      if (along_) {
        convert(width, count, {stage, count, 1}, {values, kept_stride, line_stride});
        folds_.along(totals, width, count, stage, count);
      } else {
        convert(count, width, {stage, width, 1}, {values, line_stride, kept_stride});
        folds_.across(totals, width, count, stage, width);
      }
    }
  }

  /// Narrow rows that lie end to end are folded as fewer, wider ones, which fill the vectors.
  void fold_packed(T* totals, int64_t width, int64_t depth, int64_t offset) const {
    const int64_t wide = kPackedRows * width;
    alignas(detail::kAlignment) T wide_totals[kPackedRows * kNarrowRow];
    std::fill_n(wide_totals, wide, folds_.identity);
    folds_.across(wide_totals, wide, depth / kPackedRows, element_at(input_, offset), wide);
    folds_.across(
        wide_totals, depth % kPackedRows * width, 1, element_at(input_, offset + depth / kPackedRows * wide), 0);
    merge_(totals, width, kPackedRows, wide_totals, width);
  }

  void write(const Cursor& strip, const T* totals) const {
    converter(out_.dtype, dtype_of<T>)(
        1, width_of(strip), {element_at(out_, strip.offsets()[kOut]), 0, kept_.strides[kOut]}, {totals, 0, 1});
  }

  Folds<T> folds_;
  typename Folds<T>::Fold merge_;  ///< Folds totals into totals.
  Strided out_;
  Strided input_;
  LoopNest reduced_;
  LoopNest strips_;
  Loop kept_;      ///< The loop that strips cut.
  int64_t depth_;  ///< The number of values for each output.
  int64_t width_;  ///< The outputs in a full strip.
  int64_t leaf_;   ///< The most values of one output that are folded without splitting them.
  bool along_;     ///< Whether vectors run along the reduced loop.
  bool staged_;    ///< Whether values pass through a buffer, for their dtype or their strides.
  bool packed_;    ///< Whether `fold_packed` applies.
};

}  // namespace

void reduce(Reduction reduction, Extents shape, const Strided& out, const Strided& input) {
  switch (compute_dtype(out.dtype)) {
    case DType::float32: return Reducer<float>(reduction, shape, out, input).run();
    case DType::float64: return Reducer<double>(reduction, shape, out, input).run();
    case DType::uint64: return Reducer<uint64_t>(reduction, shape, out, input).run();
    default: return Reducer<int64_t>(reduction, shape, out, input).run();
  }
}

}  // namespace pullback::kernels
