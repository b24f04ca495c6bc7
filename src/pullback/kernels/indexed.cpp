#include "pullback/kernels/indexed.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <type_traits>

#include "pullback/base/error.h"
#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {
namespace {

// The operands of an indexed loop nest.
constexpr size_t kDense = 0;
constexpr size_t kIndexed = 1;
constexpr size_t kJumps = 2;

/// The index arrays, checked and summed into one array of offsets into the indexed operand. It spans only the axes
/// along which some index varies, so an embedding has one for each token. A lone array serves as it is, with a scale.
class IndexOffsets {
 public:
  IndexOffsets(Extents shape, const Indices& indices)
      : shape_(varying_shape(shape, indices)), strides_(shape.size(), 0), count_(lay_out()) {
    if (indices.arrays.size() == 1 && is_within_axis(indices.arrays[0])) {
      lone_ = indices.arrays.data();
      return;
    }
    sums_.emplace(count_);
    if (indices.arrays.empty()) std::fill_n(sums_->data(), count_, 0);
    for (const IndexArray& array : indices.arrays) add(array, indices, &array == &*indices.arrays.begin());
  }

  const int64_t* data() const { return lone_ != nullptr ? lone_->data : sums_->data(); }
  const int64_t* strides() const { return lone_ != nullptr ? lone_->strides : strides_.data(); }
  int64_t scale() const { return lone_ != nullptr ? lone_->axis_stride : 1; }

 private:
  using Sizes = SmallVector<int64_t, 6>;

  static Sizes varying_shape(Extents shape, const Indices& indices) {
    Sizes sizes(shape.size(), 1);
    for (const IndexArray& array : indices.arrays) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (array.strides[axis] != 0) sizes[axis] = shape[axis];
      }
    }
    return sizes;
  }

  /// Sets the strides and returns the number of elements.
  int64_t lay_out() {
    int64_t count = 1;
    for (size_t axis = shape_.size(); axis-- > 0; count *= shape_[axis]) {
      if (shape_[axis] > 1) strides_[axis] = count;
    }
    return count;
  }

  bool is_within_axis(const IndexArray& array) const {
    LoopNest nest = make_nest(shape_, std::array{array.strides});
    sort_loops(nest, 0);
    merge_loops(nest, 1);
    if (count_ > 1 && nest.front().strides[0] != 1) return false;
    std::atomic<bool> within = true;
    parallel_for(count_, 2 * kElementsPerThread, [&](int64_t begin, int64_t end) {
      for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
        const auto* const positions = reinterpret_cast<const uint64_t*>(array.data + at[0]);
        const uint64_t last = array.axis_size - 1;
        uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
        for (int64_t i = 0; i < count; ++i) signs |= positions[i] | (last - positions[i]);
        if (static_cast<int64_t>(signs) < 0) within = false;
      });
    });
    return within;
  }

  void add(const IndexArray& array, const Indices& indices, bool is_first) {
    LoopNest nest = make_nest(shape_, std::array<const int64_t*, 2>{strides_.data(), array.strides});
    merge_loops(nest, 1);
    parallel_for(count_, kElementsPerThread, [&](int64_t begin, int64_t end) {
      for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
        // Local copies stay in registers, though the stores below might alias their originals.
        const int64_t step = nest.front().strides[1], size = array.axis_size, stride = array.axis_stride;
        const int64_t lowest = indices.from_end ? -size : 0;
        const bool starts = is_first;
        int64_t* jumps = sums_->data() + at[0];
        const int64_t* positions = array.data + at[1];
        for (int64_t i = 0; i < count; ++i) {
          const int64_t index = positions[i * step];
          if (index < lowest || index >= size) [[unlikely]] {
            fail<IndexError>("{}: index {} is out of bounds for dimension {} with size {}", indices.op, int64_t{index},
                             array.axis, array.axis_size);
          }
          jumps[i] = (starts ? 0 : jumps[i]) + (index < 0 ? index + size : index) * stride;
        }
      });
    });
  }

  Sizes shape_;
  Sizes strides_;
  int64_t count_;
  const IndexArray* lone_ = nullptr;
  std::optional<Scratch<int64_t>> sums_;
};

LoopNest make_indexed_nest(Extents shape, const Strided& dense, const Strided& indexed, const IndexOffsets& jumps) {
  LoopNest nest = make_nest(shape, std::array{dense.strides, indexed.strides, jumps.strides()});
  merge_loops(nest, 1);
  return nest;
}

/// Whether each run of the loop has one index and is contiguous on both sides.
bool moves_rows(const Loop& loop) {
  return loop.size >= 8 && loop.strides[kDense] == 1 && loop.strides[kIndexed] == 1 && loop.strides[kJumps] == 0;
}

template <class T>
void gather_elements(const LoopNest& nest, T* out, const T* source, const IndexOffsets& jumps) {
  parallel_for(count_points(nest), kElementsPerThread, [&](int64_t begin, int64_t end) {
    for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
      const Loop inner = nest.front();
      const int64_t scale = jumps.scale();
      T* to = out + at[kDense];
      const T* from = source + at[kIndexed];
      const int64_t* jump = jumps.data() + at[kJumps];
      if (moves_rows(inner)) {
        std::copy_n(from + *jump * scale, count, to);
        return;
      }
      for (int64_t i = 0; i < count; ++i) {
        to[i * inner.strides[kDense]] = from[i * inner.strides[kIndexed] + jump[i * inner.strides[kJumps]] * scale];
      }
    });
  });
}

template <class T>
T sum_of(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));  // Wraps on overflow.
  } else {
    return a + b;
  }
}

// Each scatter calls `land(offset in the target, offset in the values)` for every point.

/// Every thread walks all the rows, and writes only the parts that fall in its own pages of the target. Each element
/// thus gets its writes from one thread, in order, however the rows overlap.
template <class Land>
void scatter_rows(const LoopNest& nest, const IndexOffsets& jumps, const Land& land) {
  constexpr int64_t kPage = 1024;
  constexpr int64_t kShortestSharedRow = 64;
  const int64_t points = count_points(nest);
  const int64_t wanted = nest.front().size < kShortestSharedRow ? 1 : points / kElementsPerThread;
  parallel_region(static_cast<int>(std::min<int64_t>(wanted, num_threads())), [&](int thread, int threads) {
    for_each_run(nest, 0, points, [&](const Offsets& at, int64_t count) {
      const int64_t start = at[kIndexed] + jumps.data()[at[kJumps]] * jumps.scale();
      const int64_t from = at[kDense];
      const Land local = land;  // Its pointers stay in registers, though the stores might alias the original.
      for (int64_t page = start / kPage; page * kPage < start + count; ++page) {
        if (threads > 1 && page % threads != thread) continue;
        const int64_t begin = std::max<int64_t>(page * kPage - start, 0);
        const int64_t end = std::min((page + 1) * kPage - start, count);
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) local(start + i, from + i);
      }
    });
  });
}

template <class Land>
void scatter_in_order(const LoopNest& nest, const Offsets& origin, const IndexOffsets& jumps, const Land& land) {
  for_each_run(nest, 0, count_points(nest), [&](const Offsets& at, int64_t count) {
    const Loop inner = nest.front();
    const Land local = land;
    const int64_t to = origin[kIndexed] + at[kIndexed], from = origin[kDense] + at[kDense], scale = jumps.scale();
    const int64_t* jump = jumps.data() + origin[kJumps] + at[kJumps];
    for (int64_t i = 0; i < count; ++i)
      local(
          to + i * inner.strides[kIndexed] + jump[i * inner.strides[kJumps]] * scale, from + i * inner.strides[kDense]);
  });
}

/// If lines stay apart, threads share the outermost loop that moves from line to line.
template <class Land>
void scatter_elements(const LoopNest& nest, const IndexOffsets& jumps, bool lines_apart, const Land& land) {
  if (moves_rows(nest.front())) return scatter_rows(nest, jumps, land);
  size_t shared = nest.size() - 1;
  while (shared > 0 && nest[shared].strides[kIndexed] == 0) --shared;
  const Loop& loop = nest[shared];
  const int64_t grain =
      lines_apart && loop.strides[kIndexed] != 0 ? grain_for(count_points(nest) / loop.size) : loop.size;
  parallel_for(loop.size, grain, [&](int64_t begin, int64_t end) {
    LoopNest part = nest;
    part[shared].size = end - begin;
    const Offsets origin = {begin * loop.strides[kDense], begin * loop.strides[kIndexed], begin * loop.strides[kJumps]};
    scatter_in_order(part, origin, jumps, land);
  });
}

/// One more than the largest offset that a point can have in the indexed operand.
int64_t indexed_span(Extents shape, const Strided& indexed, const Indices& indices) {
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) span += (shape[axis] - 1) * indexed.strides[axis];
  for (const IndexArray& array : indices.arrays) span += (array.axis_size - 1) * array.axis_stride;
  return span;
}

bool has_no_points(Extents shape) { return std::ranges::find(shape, 0) != shape.end(); }

}  // namespace

void gather(Extents shape, const Strided& out, const Strided& source, const Indices& indices) {
  if (has_no_points(shape)) return;
  const IndexOffsets jumps(shape, indices);
  const LoopNest nest = make_indexed_nest(shape, out, source, jumps);
  visit_dtype(out.dtype, [&]<class T>(T) {
    gather_elements(nest, static_cast<T*>(out.data), static_cast<const T*>(source.data), jumps);
  });
}

void scatter(Extents shape, const Strided& target, const Strided& values, const Indices& indices, bool accumulate) {
  if (has_no_points(shape)) return;
  const IndexOffsets jumps(shape, indices);
  const LoopNest nest = make_indexed_nest(shape, values, target, jumps);
  visit_dtype(target.dtype, [&]<class T>(T) {
    auto* const out = static_cast<T*>(target.data);
    const auto* const in = static_cast<const T*>(values.data);
    const auto run = [&](const auto& land) { scatter_elements(nest, jumps, indices.keeps_lines_apart, land); };
    if (!accumulate) {
      run([=](int64_t to, int64_t from) { out[to] = in[from]; });
    } else if constexpr (is_half(dtype_of<T>)) {
      // A sum in a half dtype would stop growing after a few hundred terms, so the sums are kept in float32. Only the
      // elements that receive terms are converted.
      const Scratch<float> memory(indexed_span(shape, target, indices));
      float* const sums = memory.data();
      run([=](int64_t to, int64_t) { sums[to] = out[to]; });
      run([=](int64_t to, int64_t from) { sums[to] += in[from]; });
      run([=](int64_t to, int64_t) { out[to] = T(sums[to]); });
    } else {
      run([=](int64_t to, int64_t from) { out[to] = sum_of(out[to], in[from]); });
    }
  });
}

void list_positions(Extents shape, const bool* mask, int64_t count, int64_t* coordinates) {
  constexpr int64_t kPiece = 1024;
  const size_t outer = shape.size() - 1;
  const int64_t length = shape.back();
  SmallVector<int64_t, 6> row(outer, 0);
  // Borrowed memory may hold any nonzero byte for true.
  for (const auto* bytes = reinterpret_cast<const uint8_t*>(mask); count > 0; bytes += length) {
    for (int64_t first = 0; first < length; first += kPiece) {
      // Without a branch, which a mixed mask would mispredict half of the time.
      std::array<int64_t, kPiece> columns;
      int64_t found = 0;
      for (int64_t j = first; j < std::min(first + kPiece, length); ++j) {
        columns[found] = j;
        found += bytes[j] != 0 ? 1 : 0;
      }
      found = std::min(found, count);
      for (size_t axis = 0; axis <= outer; ++axis) {
        for (int64_t i = 0; i < found; ++i)
          coordinates[i * shape.size() + axis] = axis < outer ? row[axis] : columns[i];
      }
      coordinates += found * shape.size();
      count -= found;
    }
    for (size_t axis = outer; axis-- > 0; row[axis] = 0) {
      if (++row[axis] < shape[axis]) break;
    }
  }
}

}  // namespace pullback::kernels
