#include "pullback/kernels/lines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>

#include "pullback/base/allocator.h"
#include "pullback/base/parallel.h"
#include "pullback/base/small_vector.h"
#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {
namespace {

/// Calls `body(values, out_offset)` for each line, with its values copied to a buffer of `T` that the body may change.
/// `cost` is the body's work for each element, in copies.
template <class T, class Body>
void for_each_line(Extents shape, int64_t axis, const Strided& out, const Strided& input, int64_t cost,
                   const Body& body) {
  const int64_t length = shape[axis];
  if (length == 0) return;
  SmallVector<int64_t, 6> others(shape.begin(), shape.end());
  others[axis] = 1;
  LoopNest nest = make_nest(others, std::array{out.strides, input.strides});
  sort_loops(nest, 1);
  merge_loops(nest, 1);
  const Converter convert = converter(dtype_of<T>, input.dtype);
  parallel_for(count_points(nest), grain_for(cost * length), [&](int64_t begin, int64_t end) {
    const Scratch<T> values(length);
    for (Cursor line(nest, begin); begin < end; ++begin, line.next()) {
      convert(1, length, {values.data(), 0, 1}, {element_at(input, line.offsets()[1]), 0, input.strides[axis]});
      body(std::span(values.data(), length), line.offsets()[0]);
    }
  });
}

/// Calls `visitor(T{})` with the type, double or int64_t, that holds every value of `dtype`.
template <class Visitor>
void visit_widest(DType dtype, const Visitor& visitor) {
  is_floating(dtype) ? visitor(double{}) : visitor(int64_t{});
}

template <class Combine>
void accumulate_lines(Extents shape, int64_t axis, const Strided& out, const Strided& input, int identity,
                      Combine combine) {
  visit_widest(input.dtype, [&]<class T>(T) {
    const Converter convert = converter(out.dtype, dtype_of<T>);
    for_each_line<T>(shape, axis, out, input, 8, [&](std::span<T> values, int64_t offset) {
      std::conditional_t<std::is_integral_v<T>, uint64_t, T> total = identity;  // Integers wrap on overflow.
      for (T& value : values) {
        total = combine(total, value);
        value = static_cast<T>(total);
      }
      convert(1, shape[axis], {element_at(out, offset), 0, out.strides[axis]}, {values.data(), 0, 1});
    });
  });
}

template <bool Largest, class T>
int64_t first_extreme(std::span<T> values) {
  int64_t position = 0;
  T best = values[0];
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (Largest ? values[i] <= best : values[i] >= best) [[likely]] {
      continue;
    }
    if (std::isnan(values[i])) return i;
    best = values[i];
    position = i;
  }
  return position;
}

/// An integer that orders as the value does. Every NaN is the largest, and the two zeros are equal.
int64_t sort_key(double value) {
  if (std::isnan(value)) return std::numeric_limits<int64_t>::max();
  const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

int64_t sort_key(int64_t value) { return value; }

/// Equal keys order by position, which makes any sort stable.
struct SortEntry {
  int64_t key;
  int64_t position;

  bool operator<(const SortEntry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

/// Puts the first `count` of `entries` in place.
void sort_front(std::span<SortEntry> entries, int64_t count) {
  constexpr int64_t kHeapPaysBelow = 32;  // A heap wins when nearly every entry loses to its top at once.
  const auto middle = entries.begin() + count;
  if (count * kHeapPaysBelow < std::ssize(entries)) return std::partial_sort(entries.begin(), middle, entries.end());
  std::nth_element(entries.begin(), middle, entries.end());
  std::sort(entries.begin(), middle);
}

}  // namespace

void arg_extreme(bool largest, Extents shape, int64_t axis, const Strided& positions, const Strided& input) {
  visit_widest(input.dtype, [&]<class T>(T) {
    for_each_line<T>(shape, axis, positions, input, 4, [&](std::span<T> values, int64_t offset) {
      static_cast<int64_t*>(positions.data)[offset] =
          largest ? first_extreme<true>(values) : first_extreme<false>(values);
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
      for (int64_t i = 0; i < shape[axis]; ++i) {
        const int64_t key = sort_key(values[i]);
        entries[i] = {descending ? ~key : key, i};
      }
      sort_front({entries.data(), values.size()}, count);
      int64_t* line = static_cast<int64_t*>(positions.data) + offset;
      for (int64_t i = 0; i < count; ++i) line[i * positions.strides[axis]] = entries[i].position;
    });
  });
}

}  // namespace pullback::kernels
