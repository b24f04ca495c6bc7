#include "pullback/kernels/indexed/indexed.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <type_traits>

#include "pullback/base/error.h"
#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/indexed/move_groups.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {
namespace {

// The operands of an indexed loop nest.
constexpr size_t kDense = 0;
constexpr size_t kIndexed = 1;
constexpr size_t kJumps = 2;

/// Checks an index along one axis.
struct Jump {
  Jump(const Indices& all, const IndexArray* own)
      : size(own != nullptr ? own->axis_size : std::numeric_limits<int64_t>::max()),
        stride(own != nullptr ? own->axis_stride : 1),
        indices(&all),
        array(own) {}

  int64_t position(int64_t index) const {
    if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]] {
      return index;
    }
    if (index >= 0 || index < -size || !indices->from_end) refuse(index, *indices, *array);
    return index + size;
  }

  [[noreturn, gnu::noinline]] static void refuse(int64_t index, const Indices& all, const IndexArray& own) {
    fail<IndexError>(
        "{}: index {} is out of bounds for dimension {} with size {}", all.op, index, own.axis, own.axis_size);
  }

  int64_t size;
  int64_t stride;
  const Indices* indices;
  const IndexArray* array;  ///< Null for offsets, which have been checked.
};

/// The index arrays, checked and summed into one array of offsets into the indexed operand. It spans only the axes
/// along which some index varies, so an embedding has one for each token. A lone array serves as it is, and unless
/// `checks_first` is set, it is checked only as it is used.
class IndexOffsets {
 public:
  IndexOffsets(Extents shape, const Indices& indices, bool checks_first)
      : indices_(indices), shape_(varying_shape(shape, indices)), strides_(shape.size(), 0), count_(lay_out()) {
    if (indices.arrays.size() == 1 && (!checks_first || is_within_axis(indices.arrays[0]))) {
      lone_ = indices.arrays.data();
      return;
    }
    sums_.emplace(count_);
    if (indices.arrays.empty()) std::fill_n(sums_->data(), count_, 0);
    for (const IndexArray& array : indices.arrays) add(array, &array == &*indices.arrays.begin());
  }

  const int64_t* data() const { return lone_ != nullptr ? lone_->data : sums_->data(); }
  const int64_t* strides() const { return lone_ != nullptr ? lone_->strides : strides_.data(); }
  Jump jump() const { return {indices_, lone_}; }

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

  void add(const IndexArray& array, bool is_first) {
    LoopNest nest = make_nest(shape_, std::array<const int64_t*, 2>{strides_.data(), array.strides});
    merge_loops(nest, 1);
    parallel_for(count_, kElementsPerThread, [&](int64_t begin, int64_t end) {
      for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
        // Local copies stay in registers, though the stores below might alias their originals.
        const int64_t step = nest.front().strides[1];
        const Jump jump(indices_, &array);
        const bool starts = is_first;
        int64_t* jumps = sums_->data() + at[0];
        const int64_t* positions = array.data + at[1];
        for (int64_t i = 0; i < count; ++i)
          jumps[i] = (starts ? 0 : jumps[i]) + jump.position(positions[i * step]) * jump.stride;
      });
    });
  }

  const Indices& indices_;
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

/// Whether each run of the loop has one index.
bool is_row(const Loop& loop) { return loop.size > 1 && loop.strides[kJumps] == 0; }

bool is_contiguous_row(const Loop& loop) {
  return is_row(loop) && loop.strides[kDense] == 1 && loop.strides[kIndexed] == 1;
}

LoopNest without_innermost(const LoopNest& nest) {
  return nest.size() > 1 ? LoopNest(nest.begin() + 1, nest.end()) : LoopNest(1);
}

/// Calls `body(offset in the indexed operand, offset in the dense one)` along a run of the loop. It works on local
/// copies, which stay in registers though the body's stores might alias their originals.
template <class Body>
void jump_along(const Loop& loop, const Offsets& at, int64_t count, const IndexOffsets& jumps, Body body) {
  const Jump jump = jumps.jump();
  const int64_t index_step = loop.strides[kJumps], indexed_step = loop.strides[kIndexed],
                dense_step = loop.strides[kDense];
  const int64_t* index = jumps.data() + at[kJumps];
  int64_t indexed = at[kIndexed], dense = at[kDense];
  if (index_step == 1 && indexed_step == 0 && dense_step == 1 && jump.stride == 1) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) body(indexed + jump.position(index[i]), dense + i);
    return;
  }
  for (; count > 0; --count, index += index_step, indexed += indexed_step, dense += dense_step)
    body(indexed + jump.position(*index) * jump.stride, dense);
}

/// Lists a move for each of the points [begin, end), out of the indexed operand or into it.
template <bool kGathers>
int64_t list_moves(const LoopNest& nest, const IndexOffsets& jumps, int64_t begin, int64_t end, RowMove* moves) {
  for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
    jump_along(nest.front(), at, count, jumps, [next = moves](int64_t indexed, int64_t dense) mutable {
      next->to = kGathers ? dense : indexed;
      next->from = kGathers ? indexed : dense;
      ++next;
    });
    moves += count;
  });
  return end - begin;
}

void gather_rows(const LoopNest& nest, const Strided& out, const Strided& source, const IndexOffsets& jumps) {
  constexpr int64_t kWidestStrip = 8192;
  const LoopNest rows = without_innermost(nest);
  const int64_t length = nest.front().size, count = count_points(rows), strips = count_steps(length, kWidestStrip);
  parallel_for(strips * count, grain_for(length / strips + 8), [&](int64_t begin, int64_t end) {
    std::array<RowMove, kMovesPerBatch> moves;
    while (begin < end) {
      const int64_t column = begin / count * kWidestStrip, row = begin % count;
      const int64_t size = std::min({kMovesPerBatch, count - row, end - begin});
      begin += list_moves<true>(rows, jumps, row, row + size, moves.data());
      copy_rows(std::span(moves).first(size), std::min(kWidestStrip, length - column), item_size(out.dtype),
                element_at(out, column), element_at(source, column));
    }
  });
}

template <class T>
void gather_elements(const LoopNest& nest, T* out, const T* source, const IndexOffsets& jumps) {
  parallel_for(count_points(nest), kElementsPerThread / 2, [&](int64_t begin, int64_t end) {
    for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
      jump_along(nest.front(), at, count, jumps, [=](int64_t from, int64_t to) { out[to] = source[from]; });
    });
  });
}

/// A scatter's loops for one dtype and one way of combining.
struct Landing {
  /// Lands the columns [first, first + count) of rows whose elements lie as `row` says.
  FunctionRef<void(std::span<const RowMove> moves, const Loop& row, int64_t first, int64_t count)> rows;
  /// Lands all the points of a part of the nest, in order.
  FunctionRef<void(const LoopNest& part, const Offsets& origin)> elements;
};

/// Decides how threads share a scatter.
class Scatter {
 public:
  Scatter(Extents shape, const Strided& target, const Strided& values, const Indices& indices)
      : indices_(indices),
        jumps_(shape, indices, indices.checks_first),
        nest_(make_indexed_nest(shape, values, target, jumps_)),
        item_bytes_(item_size(target.dtype)) {}

  /// Calls `land(offset in the target, offset in the values)` for every point. If given,
  /// `contiguous(moves, first, count)` lands columns of contiguous rows instead.
  template <class Land, class Contiguous = std::nullptr_t>
  void run(const Land& land, const Contiguous& contiguous = nullptr) const {
    const auto rows = [&](std::span<const RowMove> moves, const Loop& row, int64_t first, int64_t count) {
      if constexpr (!std::is_null_pointer_v<Contiguous>) {
        if (is_contiguous_row(row)) return contiguous(moves, first, count);
      }
      const Land own = land;
      const int64_t to_step = row.strides[kIndexed], from_step = row.strides[kDense];
      for (const RowMove& move : moves) {
        const int64_t to = move.to, from = move.from;
        if (std::is_null_pointer_v<Contiguous> && to_step == 1 && from_step == 1) {
#pragma omp simd
          for (int64_t j = first; j < first + count; ++j) own(to + j, from + j);
        } else {
          for (int64_t j = first; j < first + count; ++j) own(to + j * to_step, from + j * from_step);
        }
      }
    };
    const auto elements = [&](const LoopNest& part, const Offsets& origin) {
      for_each_run(part, 0, count_points(part), [&](Offsets at, int64_t count) {
        for (const size_t operand : {kDense, kIndexed, kJumps}) at[operand] += origin[operand];
        jump_along(part.front(), at, count, jumps_, land);
      });
    };
    share({rows, elements});
  }

 private:
  void share(const Landing& landing) const {
    if (is_row(nest_.front()) && rows_stay_apart()) return share_rows(nest_.front(), without_innermost(nest_), landing);
    // If lines stay apart, threads share the outermost loop that moves from line to line.
    size_t shared = nest_.size() - 1;
    while (shared > 0 && nest_[shared].strides[kIndexed] == 0) --shared;
    const Loop& loop = nest_[shared];
    const int64_t points = count_points(nest_);
    const bool has_lines = indices_.keeps_lines_apart && loop.strides[kIndexed] != 0;
    if ((!has_lines || loop.size < available_threads()) && groups_for(points, item_bytes_, Source::streamed) > 1)
      return share_rows(Loop(), nest_, landing);
    parallel_for(loop.size, has_lines ? grain_for(2 * points / loop.size) : loop.size, [&](int64_t begin, int64_t end) {
      LoopNest part = nest_;
      part[shared].size = end - begin;
      landing.elements(
          part, {begin * loop.strides[kDense], begin * loop.strides[kIndexed], begin * loop.strides[kJumps]});
    });
  }

  /// Whether two rows of the target are always the same or disjoint.
  bool rows_stay_apart() const {
    int64_t pitch = 0;  // Every row starts at a multiple of it.
    for (size_t i = 1; i < nest_.size(); ++i) pitch = std::gcd(pitch, nest_[i].strides[kIndexed]);
    for (const IndexArray& array : indices_.arrays)
      pitch = std::gcd(pitch, array.axis_size > 1 ? array.axis_stride : 0);
    const int64_t step = nest_.front().strides[kIndexed];
    return step != 0 && (pitch == 0 || pitch > (nest_.front().size - 1) * step);
  }

  void share_rows(const Loop& row, const LoopNest& rows, const Landing& landing) const {
    land_in_order<RowMove>(
        count_points(rows), row.size, item_bytes_, Source::streamed,
        [&](int64_t begin, int64_t end, RowMove* moves) { return list_moves<false>(rows, jumps_, begin, end, moves); },
        [&](std::span<const RowMove> moves, int64_t first, int64_t count) { landing.rows(moves, row, first, count); });
  }

  const Indices& indices_;
  IndexOffsets jumps_;
  LoopNest nest_;
  int64_t item_bytes_;
};

template <class T>
T sum_of(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));  // Wraps on overflow.
  } else {
    return a + b;
  }
}

template <class T>
T extreme_of(bool largest, T old, T arrived) {
  using Value = std::conditional_t<is_half(dtype_of<T>), float, T>;
  const auto a = static_cast<Value>(old), b = static_cast<Value>(arrived);
  return (largest ? b > a : b < a) || std::isnan(b) ? arrived : old;
}

/// Calls `visitor(T{})` with a type of the dtype's size, for loops that only copy.
template <class Visitor>
void visit_item_size(DType dtype, const Visitor& visitor) {
  switch (item_size(dtype)) {
    case 1: return visitor(std::array<char, 1>{});
    case 2: return visitor(std::array<char, 2>{});
    case 4: return visitor(std::array<char, 4>{});
    case 8: return visitor(std::array<char, 8>{});
    default: return visitor(std::array<char, 16>{});
  }
}

/// One more than the largest offset that a point can have in the indexed operand.
int64_t indexed_span(Extents shape, const Strided& indexed, const Indices& indices) {
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) span += (shape[axis] - 1) * indexed.strides[axis];
  for (const IndexArray& array : indices.arrays) span += (array.axis_size - 1) * array.axis_stride;
  return span;
}

/// Lists at most `count` of the true elements [begin, end).
void list_positions_between(Extents shape, const uint8_t* mask, int64_t begin, int64_t end, int64_t count,
                            int64_t* coordinates) {
  constexpr int64_t kPiece = 1024;
  if (begin == end) return;
  const size_t outer = shape.size() - 1;
  const int64_t length = shape.back();
  SmallVector<int64_t, 6> row(outer, 0);
  for (int64_t rest = begin / length, axis = std::ssize(row); axis-- > 0; rest /= shape[axis])
    row[axis] = rest % shape[axis];
  for (int64_t start = begin - begin % length; start < end && count > 0; start += length) {
    const int64_t last = std::min(length, end - start);
    for (int64_t first = std::max<int64_t>(begin - start, 0); first < last; first += kPiece) {
      // Without a branch, which a mixed mask would mispredict half of the time.
      std::array<int64_t, kPiece> columns;
      int64_t found = 0;
      for (int64_t j = first; j < std::min(first + kPiece, last); ++j) {
        columns[found] = j;
        found += mask[start + j] != 0 ? 1 : 0;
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

bool has_no_points(Extents shape) { return std::ranges::find(shape, 0) != shape.end(); }

}  // namespace

void gather(Extents shape, const Strided& out, const Strided& source, const Indices& indices) {
  if (has_no_points(shape)) return;
  const IndexOffsets jumps(shape, indices, false);
  const LoopNest nest = make_indexed_nest(shape, out, source, jumps);
  if (is_contiguous_row(nest.front())) return gather_rows(nest, out, source, jumps);
  visit_item_size(out.dtype, [&]<class T>(T) {
    gather_elements(nest, static_cast<T*>(out.data), static_cast<const T*>(source.data), jumps);
  });
}

void scatter(Extents shape, const Strided& target, const Strided& values, const Indices& indices, Combine combine) {
  if (has_no_points(shape)) return;
  const Scatter plan(shape, target, values, indices);
  using Moves = std::span<const RowMove>;
  if (combine == Combine::replace) {
    const auto copy = [&](Moves moves, int64_t first, int64_t count) {
      copy_rows(moves, count, item_size(target.dtype), element_at(target, first), element_at(values, first));
    };
    return visit_item_size(target.dtype, [&]<class T>(T) {
      auto* const out = static_cast<T*>(target.data);
      const auto* const in = static_cast<const T*>(values.data);
      plan.run([=](int64_t to, int64_t from) { out[to] = in[from]; }, copy);
    });
  }
  visit_dtype(target.dtype, [&]<class T>(T) {
    auto* const out = static_cast<T*>(target.data);
    const auto* const in = static_cast<const T*>(values.data);
    const auto run = [&](const auto& land) {
      if constexpr (std::is_floating_point_v<T>) {
        plan.run(land, [=](Moves moves, int64_t first, int64_t count) {
          combine_rows(combine, moves, count, out + first, in + first);
        });
      } else {
        plan.run(land);
      }
    };
    if (combine != Combine::add) {
      if constexpr (!is_complex(dtype_of<T>))
        run([=](int64_t to, int64_t from) { out[to] = extreme_of(combine == Combine::max, out[to], in[from]); });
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
  // Borrowed memory may hold any nonzero byte for true.
  const auto* const bytes = reinterpret_cast<const uint8_t*>(mask);
  const int64_t size = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  const int64_t chunks = available_threads() > 1 ? std::max<int64_t>(size / (2 * kElementsPerThread), 1) : 1;
  const auto start_of = [&](int64_t chunk) { return chunk == chunks ? size : size / chunks * chunk; };
  const Scratch<int64_t> found_before(chunks);
  found_before[0] = 0;
  parallel_for(chunks - 1, 4, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      int32_t found = 0;
      const int64_t last = start_of(chunk + 1);
#pragma omp simd reduction(+ : found)
      for (int64_t i = start_of(chunk); i < last; ++i) found += bytes[i] != 0 ? 1 : 0;
      found_before[chunk + 1] = found;
    }
  });
  std::inclusive_scan(found_before.data(), found_before.data() + chunks, found_before.data());
  parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
    const int64_t skipped = std::min(found_before[begin], count);
    list_positions_between(
        shape, bytes, start_of(begin), start_of(end), count - skipped, coordinates + skipped * shape.size());
  });
}

}  // namespace pullback::kernels
