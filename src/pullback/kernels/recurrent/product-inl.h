// The product that a sweep makes at each step, with a weight that is packed once.
#if defined(PULLBACK_KERNELS_RECURRENT_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_RECURRENT_PRODUCT_INL_H_
#undef PULLBACK_KERNELS_RECURRENT_PRODUCT_INL_H_
#else
#define PULLBACK_KERNELS_RECURRENT_PRODUCT_INL_H_
#endif

#include <algorithm>

#include "pullback/base/function_ref.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/gemm/gemm.h"
#include "pullback/kernels/gemm/pack-inl.h"
#include "pullback/kernels/gemm/tile-inl.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/recurrent/order.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// A finished part of a step's product: some units of every gate, for some sequences.
template <class T>
struct StepBlock {
  Sequences sequences;
  int64_t first_unit;
  int64_t units;
  const T* sums;
  int64_t row_stride;
  int64_t gate_stride;
  int64_t ahead = 0;  ///< The thread's next block probably starts so many units further on.

  /// Fetches the next block's part of `gates` runs, of which the first has this block's part at `run`. Blocks are so
  /// narrow that the hardware does not foresee that.
  HWY_INLINE void prefetch(const T* run, int64_t gates = 1, int64_t width = 0) const {
    for (int64_t gate = 0; gate < gates; ++gate) {
      for (int64_t i = 0; i < units; i += kCacheLineSize<T>)
        hwy::Prefetch(run + gate * width + ahead + i + (ahead > 0 ? kCacheLineSize<T> - 1 : 0));
    }
  }

  const T* row(int64_t sequence) const { return sums + (sequence - sequences.begin) * row_stride; }
};

/// Multiplies rows of `depth` elements by a [depth, gates * width] weight. The weight is packed in blocks that hold all
/// the gates of a few units, so that a task can go on to activate what it has computed.
template <class T>
class StepProduct {
 public:
  /// `threads` will share each step. Without a weight, there is nothing to run.
  StepProduct(Matrix<const T> weight, int64_t depth, int64_t gates, int64_t width, int64_t steps, int64_t threads)
      : weight_(weight),
        depth_(depth),
        gates_(gates),
        width_(width),
        units_(units_per_block(gates, width, threads)),
        blocks_(count_steps(width, units_)),
        panel_width_(std::min(gates * units_, kPanelWidth<T>)),
        block_size_(pad_to(gates * units_, panel_width_) * depth),
        is_packed_(weight.data != nullptr && steps >= kFewestPackedSteps),
        packed_(is_packed_ ? blocks_ * block_size_ : 0) {
    parallel_for(is_packed_ ? blocks_ : 0, grain_for(block_size_), [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) pack(block);
    });
  }

  /// `rows` starts with that of the batch's first sequence. Each call of `finish` may be on another thread.
  void run(int64_t step, const T* rows, Sequences sequences, FunctionRef<void(const StepBlock<T>&)> finish) const {
    const int64_t count = sequences.count();
    if (count == 0) return;
    if (!is_packed_) return run_unpacked(rows, sequences, finish);
    const int64_t group = even_block(count, kMostRows, kTileRows), groups = count_steps(count, group);
    const int64_t work = std::max<int64_t>(std::min(group, count), 4) * (block_size_ + 1);
    parallel_for(blocks_ * groups, count_steps(kStepWorkPerThread, work), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        // Every other step goes the other way, and so starts with the blocks that are still in the cache.
        const int64_t task = step % 2 == 0 ? i : begin + end - 1 - i, first = sequences.begin + task % groups * group;
        run_block(
            task / groups, step % 2 == 0 ? units_ : -units_, rows, sequences.from(first).below(first + group), finish);
      }
    });
  }

 private:
  static constexpr int64_t kFewestPackedSteps = 3;
  static constexpr int64_t kMostRows = 8 * kTileRows;
  /// So many rows of a panel stay in the first-level cache while each strip of sequences reads them.
  static constexpr int64_t kLayerDepth = 128;
  static constexpr int64_t kMostColumns = std::max(4 * kCacheLineSize<T>, kPanelWidth<T>);

  /// Whole cache lines, so that no two threads write to one.
  static int64_t units_per_block(int64_t gates, int64_t width, int64_t threads) {
    int64_t units = gates > 1 ? kCacheLineSize<T> : kMostColumns;
    while (units > kCacheLineSize<T> && (units >= 2 * width || count_steps(width, units) < threads)) units /= 2;
    return units;
  }

  void pack(int64_t block) const {
    T* const panels = packed_.data() + block * block_size_;
    const int64_t first = block * units_, units = std::min(units_, width_ - first);
    if (units < units_) std::fill_n(panels, block_size_, T{0});
    const int64_t run = std::min(units_, panel_width_);
    for (int64_t gate = 0; gate < gates_; ++gate) {
      for (int64_t unit = 0; unit < units; unit += run) {
        const int64_t column = gate * units_ + unit;
        copy_matrix(corner(weight_, 0, gate * width_ + first + unit), depth_, std::min(run, units - unit),
                    panels + (column - column % panel_width_) * depth_ + column % panel_width_, panel_width_);
      }
    }
  }

  void run_block(int64_t block, int64_t ahead, const T* rows, Sequences sequences,
                 FunctionRef<void(const StepBlock<T>&)> finish) const {
    HWY_ALIGN T sums[kMostRows * kMostColumns];
    const int64_t first = block * units_, units = std::min(units_, width_ - first);
    const Product<T> product{
        .m = sequences.count(),
        .n = (gates_ - 1) * units_ + pad_to(units, kVectorSize<T>),
        .k = depth_,
        .a = {rows + sequences.begin * depth_, depth_, 1},
        .b = {packed_.data() + block * block_size_, panel_width_, 1},
        .out = sums,
        .out_row_stride = kMostColumns};
    const int64_t layer = even_block(std::max<int64_t>(depth_, 1), kLayerDepth, 1);
    for (int64_t k = 0; k == 0 || k < depth_; k += layer)
      multiply_panels(product_layer(product, k, layer), panel_width_ * depth_);
    finish({sequences, first, units, sums, kMostColumns, units_, ahead});
  }

  void run_unpacked(const T* rows, Sequences sequences, FunctionRef<void(const StepBlock<T>&)> finish) const {
    const int64_t columns = gates_ * width_;
    const Scratch<T> sums(sequences.count() * columns);
    gemm<T>({.m = sequences.count(),
             .n = columns,
             .k = depth_,
             .a = {rows + sequences.begin * depth_, depth_, 1},
             .b = weight_,
             .out = sums.data(),
             .out_row_stride = columns});
    parallel_for(sequences.count(), grain_for(4 * columns), [&](int64_t begin, int64_t end) {
      finish({{sequences.begin + begin, sequences.begin + end}, 0, width_, &sums[begin * columns], columns, width_});
    });
  }

  Matrix<const T> weight_;
  int64_t depth_;
  int64_t gates_;
  int64_t width_;
  int64_t units_;  ///< Of each gate in a block.
  int64_t blocks_;
  int64_t panel_width_;
  int64_t block_size_;
  bool is_packed_;
  Scratch<T> packed_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
