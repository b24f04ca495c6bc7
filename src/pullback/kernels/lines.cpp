#include "pullback/kernels/lines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/base/small_vector.h"
#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/reduce/folds.h"

namespace pullback::kernels {
namespace {

/// Neighbouring lines are copied together, so that those which interleave in memory use up each cache line.
constexpr int64_t kLinesPerBlock = 16;
constexpr int64_t kMostBlockElements = 1 << 18;

/// Copies between lines in a buffer and those of a tensor, where rows are lines.
void copy_lines(Converter convert, int64_t lines, int64_t length, const Strided& to, const Strided& from) {
  constexpr int64_t kPiece = 64;
  // Where lines interleave, short pieces of all of them share their cache lines. The writes set the direction.
  const bool gathers = from.strides[0] < from.strides[1], scatters = to.strides[0] < to.strides[1];
  const int64_t piece = lines > 1 && (gathers || scatters) ? kPiece : length;
  const size_t rows = lines > 1 && scatters ? 1 : 0;
  for (int64_t i = 0; i < length; i += piece) {
    const std::array sizes = {lines, std::min(piece, length - i)};
    convert(sizes[rows], sizes[1 - rows], {element_at(to, i * to.strides[1]), to.strides[rows], to.strides[1 - rows]},
            {element_at(from, i * from.strides[1]), from.strides[rows], from.strides[1 - rows]});
  }
}

/// Calls `body(values, out_offset)` for each line, with its values copied to a buffer of `T` that the body may change.
/// If it `Replaces` them, they are then copied to `out`. `cost` is the body's work for each element, in copies.
template <class T, bool Replaces = false, class Body>
void for_each_line(Extents shape, int64_t axis, const Strided& out, const Strided& input, int64_t cost,
                   const Body& body) {
  const int64_t length = shape[axis];
  if (length == 0) return;
  SmallVector<int64_t, 6> others(shape.begin(), shape.end());
  others[axis] = 1;
  LoopNest nest = make_nest(others, std::array{out.strides, input.strides});
  sort_loops(nest, 1);
  merge_loops(nest, 1);
  const Offsets next = nest.front().strides;
  const int64_t block = std::clamp<int64_t>(kMostBlockElements / length, 1, kLinesPerBlock);
  // One more cache line keeps the lines from competing for a set.
  const std::array<int64_t, 2> in_buffer = {length + 16, 1};
  const std::array in_out = {next[0], out.strides[axis]}, in_input = {next[1], input.strides[axis]};
  const Converter read = converter(dtype_of<T>, input.dtype), write = converter(out.dtype, dtype_of<T>);
  parallel_for(count_points(nest), grain_for(cost * length), [&](int64_t begin, int64_t end) {
    const Scratch<T> values(block * in_buffer[0]);
    const Strided buffer = {values.data(), dtype_of<T>, in_buffer.data()};
    for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
      for (int64_t first = 0; first < count; first += block) {
        const int64_t lines = std::min(block, count - first), offset = at[0] + first * next[0];
        copy_lines(
            read, lines, length, buffer, {element_at(input, at[1] + first * next[1]), input.dtype, in_input.data()});
        for (int64_t i = 0; i < lines; ++i) body(std::span(&values[i * in_buffer[0]], length), offset + i * next[0]);
        if constexpr (Replaces) {
          copy_lines(write, lines, length, {element_at(out, offset), out.dtype, in_out.data()}, buffer);
        }
      }
    });
  });
}

/// Calls `visitor(T{})` with the type, float, double, int64_t or uint64_t, that holds every value of `dtype`.
template <class Visitor>
void visit_widest(DType dtype, const Visitor& visitor) {
  if (dtype == DType::uint64) return visitor(uint64_t{});
  if (!is_floating(dtype)) return visitor(int64_t{});
  dtype == DType::float64 ? visitor(double{}) : visitor(float{});
}

template <class Combine>
void accumulate_lines(Extents shape, int64_t axis, const Strided& out, const Strided& input, int identity,
                      Combine combine) {
  visit_widest(input.dtype, [&]<class T>(T) {
    for_each_line<T, true>(shape, axis, out, input, 8, [&](std::span<T> values, int64_t) {
      std::conditional_t<std::is_integral_v<T>, uint64_t, double> total = identity;  // Integers wrap on overflow.
      for (T& value : values) {
        total = combine(total, value);
        value = static_cast<T>(total);
      }
    });
  });
}

/// Finds the first piece that holds the extreme with vectors, and then its place in that piece.
template <class T>
int64_t first_extreme(const Folds<T>& folds, bool largest, std::span<T> values) {
  constexpr int64_t kPiece = 256;
  T best = folds.identity;
  int64_t start = 0;
  for (int64_t i = 0; i < std::ssize(values) && !std::isnan(best); i += kPiece) {
    T extreme = folds.identity;
    folds.along(&extreme, 1, std::min(kPiece, std::ssize(values) - i), &values[i], 0);
    if (largest ? extreme <= best : extreme >= best) continue;
    best = extreme;
    start = i;
  }
  const auto rest = values.subspan(start);
  const auto found = std::isnan(best) ? std::ranges::find_if(rest, [](T x) { return std::isnan(x); })
                                      : std::find(rest.begin(), rest.end(), best);
  return start + (found - rest.begin());
}

/// An integer that orders as the value does. Every NaN is the largest, and the two zeros are equal.
int64_t sort_key(double value) {
  if (std::isnan(value)) return std::numeric_limits<int64_t>::max();
  const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

int64_t sort_key(int64_t value) { return value; }
int64_t sort_key(uint64_t value) { return static_cast<int64_t>(value ^ uint64_t{1} << 63); }

/// Equal keys order by position, which makes any sort stable.
struct SortEntry {
  int64_t key;
  int64_t position;

  bool operator<(const SortEntry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// Puts the first `count` entries of a line's order at the start of `entries`, which has room for the whole line.
template <class T>
void sort_front(std::span<T> values, bool descending, int64_t count, SortEntry* entries) {
  const auto entry = [&](int64_t i) { return SortEntry{descending ? ~sort_key(values[i]) : sort_key(values[i]), i}; };
  constexpr int64_t kHeapPaysBelow = 32;  // A heap wins when nearly every value loses to its top at once.
  const int64_t length = std::ssize(values), kept = count * kHeapPaysBelow < length ? count : length;
  for (int64_t i = 0; i < kept; ++i) entries[i] = entry(i);
  if (kept == length) {
    std::nth_element(entries, entries + count, entries + length);
  } else {
    std::make_heap(entries, entries + count);
    T worst = values[entries->position];
    for (int64_t i = count; i < length; ++i) {
      if ((descending ? values[i] <= worst : values[i] >= worst) || !(entry(i) < *entries)) continue;
      std::pop_heap(entries, entries + count);
      entries[count - 1] = entry(i);
      std::push_heap(entries, entries + count);
      worst = values[entries->position];
    }
  }
  std::sort(entries, entries + count);
}

}  // namespace

void arg_extreme(bool largest, Extents shape, int64_t axis, const Strided& positions, const Strided& input) {
  visit_widest(input.dtype, [&]<class T>(T) {
    const Folds<T> folds = folds_for<T>(largest ? Reduction::max : Reduction::min);
    for_each_line<T>(shape, axis, positions, input, 2, [&](std::span<T> values, int64_t offset) {
      static_cast<int64_t*>(positions.data)[offset] = first_extreme(folds, largest, values);
    });
  });
}

void cumulative_sum(Extents shape, int64_t axis, const Strided& out, const Strided& input) {
  accumulate_lines(shape, axis, out, input, 0, std::plus());
}

void cumulative_product(Extents shape, int64_t axis, const Strided& out, const Strided& input) {
  accumulate_lines(shape, axis, out, input, 1, std::multiplies());
}

void arg_select(Extents shape, int64_t axis, const Strided& ranks, const Strided& input) {
  visit_widest(input.dtype, [&]<class T>(T) {
    for_each_line<T>(shape, axis, ranks, input, 16, [&](std::span<T> values, int64_t offset) {
      const Scratch<SortEntry> entries(shape[axis]);
      for (int64_t i = 0; i < shape[axis]; ++i) entries[i] = {sort_key(values[i]), i};
      int64_t& rank = static_cast<int64_t*>(ranks.data)[offset];
      rank = std::clamp<int64_t>(rank, 0, shape[axis] - 1);
      std::nth_element(entries.data(), entries.data() + rank, entries.data() + shape[axis]);
      rank = entries[rank].position;
    });
  });
}

void arg_sort(bool descending, int64_t count, Extents shape, int64_t axis, const Strided& positions,
              const Strided& input) {
  if (count == 0) return;
  visit_widest(input.dtype, [&]<class T>(T) {
    for_each_line<T>(shape, axis, positions, input, 32, [&](std::span<T> values, int64_t offset) {
      const Scratch<SortEntry> entries(shape[axis]);
      sort_front(values, descending, count, entries.data());
      int64_t* line = static_cast<int64_t*>(positions.data) + offset;
      for (int64_t i = 0; i < count; ++i) line[i * positions.strides[axis]] = entries[i].position;
    });
  });
}

}  // namespace pullback::kernels
