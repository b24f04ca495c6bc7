#include "pullback/kernels/lines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>
#include <vector>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/base/small_vector.h"
#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/radix_sort.h"
#include "pullback/kernels/reduce/folds.h"

namespace pullback::kernels {
namespace {

/// Neighbouring lines are copied together, so that lines which interleave in memory use all of each cache line.
constexpr int64_t kLinesPerBlock = 16;
constexpr int64_t kMostBlockElements = 1 << 18;  ///< A longer line is copied alone, and if possible in pieces.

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

/// Part of a line, copied to a buffer.
template <class T>
struct LinePiece {
  std::span<T> values;
  int64_t first;   ///< The position of `values` in the line.
  int64_t offset;  ///< The offset of the line in the output.
  bool is_last;
};

/// Calls `body(piece)` for the pieces of each line in order. A piece has at most `most` values. Each thread has its own
/// copy of the body, so the body may carry state along a line. If `Replaces` is set, the body changes the values, which
/// are then copied to `out`. `cost` is the body's work for each element, where copying one takes 1.
template <class T, bool Replaces = false, class Body>
void for_each_line(Extents shape, int64_t axis, const Strided& out, const Strided& input, int64_t cost, int64_t most,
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
  const std::array<int64_t, 2> in_buffer = {std::min(length, most) + 16, 1};
  const std::array in_out = {next[0], out.strides[axis]}, in_input = {next[1], input.strides[axis]};
  const Converter read = converter(dtype_of<T>, input.dtype), write = converter(out.dtype, dtype_of<T>);
  parallel_for(count_points(nest), grain_for(cost * length), [&](int64_t begin, int64_t end) {
    Body own = body;
    const Scratch<T> values(block * in_buffer[0]);
    const Strided buffer = {values.data(), dtype_of<T>, in_buffer.data()};
    for_each_run(nest, begin, end, [&](const Offsets& at, int64_t count) {
      for (int64_t first = 0; first < count; first += block) {
        const int64_t lines = std::min(block, count - first), offset = at[0] + first * next[0];
        for (int64_t done = 0; done < length; done += most) {
          const int64_t size = std::min(most, length - done);
          void* const source = element_at(input, at[1] + first * next[1] + done * in_input[1]);
          copy_lines(read, lines, size, buffer, {source, input.dtype, in_input.data()});
          for (int64_t i = 0; i < lines; ++i)
            own(LinePiece<T>{
                std::span(&values[i * in_buffer[0]], size), done, offset + i * next[0], done + size == length});
          if constexpr (Replaces) {
            copy_lines(
                write, lines, size, {element_at(out, offset + done * in_out[1]), out.dtype, in_out.data()}, buffer);
          }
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

/// Not inlined, or the total would live on the stack, because it is carried across calls.
template <class T, class Total, class Combine>
[[gnu::noinline]] Total accumulate_values(std::span<T> values, Total total, Combine combine) {
  for (T& value : values) {
    total = combine(total, value);
    value = static_cast<T>(total);
  }
  return total;
}

template <class Combine>
void accumulate_lines(Extents shape, int64_t axis, const Strided& out, const Strided& input, int identity,
                      Combine combine) {
  visit_widest(input.dtype, [&]<class T>(T) {
    using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;  // Integers wrap on overflow.
    const auto scan = [&, carried = Total()](const LinePiece<T>& piece) mutable {
      carried = accumulate_values(piece.values, piece.first == 0 ? Total(identity) : carried, combine);
    };
    for_each_line<T, true>(shape, axis, out, input, 8, kMostBlockElements, scan);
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
  const int64_t sign = std::bit_cast<int64_t>(value) >> 63;
  return (std::bit_cast<int64_t>(std::abs(value)) ^ sign) - sign;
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

template <class T>
SortEntry sort_entry(T value, int64_t position, bool descending) {
  return {descending ? ~sort_key(value) : sort_key(value), position};
}

/// Brings the first `count` entries of the sorted order to the front. The entries start in the order of their
/// positions.
void sort_front(std::span<SortEntry> entries, int64_t count) {
  constexpr int64_t kMostSelected = 8, kShortestForRadix = 96;
  const int64_t length = std::ssize(entries);
  if (length >= kShortestForRadix && count > kMostSelected) return radix_sort<&SortEntry::key>(entries);
  if (count > kMostSelected) return std::sort(entries.begin(), entries.end());
  // A search for the least key has no branch to mispredict. The rest stay in order, so the first of equal keys wins.
  for (int64_t rank = 0; rank < count; ++rank) {
    int64_t best = rank, least = entries[rank].key;
    for (int64_t i = rank + 1; i < length; ++i) {
      best ^= (best ^ i) & -static_cast<int64_t>(entries[i].key < least);
      least = std::min(least, entries[i].key);
    }
    const SortEntry found = entries[best];
    std::copy_backward(entries.begin() + rank, entries.begin() + best, entries.begin() + best + 1);
    entries[rank] = found;
  }
}

/// Finds the first few entries of a line's sorted order with a heap. That beats a sort when nearly every value is
/// rejected by one comparison with the heap's top.
template <class T>
class FrontOfLine {
 public:
  FrontOfLine(int64_t count, bool descending) : count_(count), descending_(descending) {}

  /// After the last piece of a line, the entries are sorted.
  void add(const LinePiece<T>& piece) {
    if (piece.first == 0) heap_.clear();
    const auto entry = [&](int64_t i) {
      return Entry{sort_entry(piece.values[i], piece.first + i, descending_), piece.values[i]};
    };
    int64_t i = 0;
    for (; i < std::ssize(piece.values) && std::ssize(heap_) < count_; ++i) {
      heap_.push_back(entry(i));
      std::push_heap(heap_.begin(), heap_.end());
    }
    for (T worst = heap_[0].value; i < std::ssize(piece.values); ++i) {
      if ((descending_ ? piece.values[i] <= worst : piece.values[i] >= worst) || !(entry(i) < heap_[0])) continue;
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.back() = entry(i);
      std::push_heap(heap_.begin(), heap_.end());
      worst = heap_[0].value;
    }
    if (piece.is_last) std::sort(heap_.begin(), heap_.end());
  }

  int64_t position(int64_t rank) const { return heap_[rank].position; }

 private:
  struct Entry : SortEntry {
    T value;
  };

  int64_t count_;
  bool descending_;
  std::vector<Entry> heap_;
};

}  // namespace

void arg_extreme(bool largest, Extents shape, int64_t axis, const Strided& positions, const Strided& input) {
  visit_widest(input.dtype, [&]<class T>(T) {
    const Folds<T> folds = folds_for<T>(largest ? Reduction::max : Reduction::min);
    const auto search = [&, best = T()](const LinePiece<T>& piece) mutable {
      const int64_t place = first_extreme(folds, largest, piece.values);
      const T found = piece.values[place];
      if (piece.first > 0 && (std::isnan(best) || (largest ? found <= best : found >= best))) return;
      best = found;
      static_cast<int64_t*>(positions.data)[piece.offset] = piece.first + place;
    };
    for_each_line<T>(shape, axis, positions, input, 2, kMostBlockElements, search);
  });
}

void cumulative_sum(Extents shape, int64_t axis, const Strided& out, const Strided& input) {
  accumulate_lines(shape, axis, out, input, 0, std::plus());
}

void cumulative_product(Extents shape, int64_t axis, const Strided& out, const Strided& input) {
  accumulate_lines(shape, axis, out, input, 1, std::multiplies());
}

void arg_select(Extents shape, int64_t axis, const Strided& ranks, const Strided& input) {
  const int64_t length = shape[axis];
  visit_dtype(input.dtype, [&]<class Element>(Element) {
    // Integers stay as narrow as they are. Complex numbers have no order, and never arrive here.
    using T = std::conditional_t<std::is_class_v<Element>, float, Element>;
    using Key = std::conditional_t<std::is_integral_v<T>, T, int64_t>;
    const auto key_of = [](T value) -> Key {
      if constexpr (std::is_integral_v<T>) {
        return value;
      } else {
        return sort_key(value);
      }
    };
    for_each_line<T>(shape, axis, ranks, input, 16, length, [&](const LinePiece<T>& line) {
      const Scratch<Key> keys(length);
      std::ranges::transform(line.values, keys.data(), key_of);
      int64_t& result = static_cast<int64_t*>(ranks.data)[line.offset];
      const int64_t rank = std::clamp<int64_t>(result, 0, length - 1);
      std::nth_element(keys.data(), keys.data() + rank, keys.data() + length);
      // Equal values rank by their positions.
      int64_t earlier = std::count(keys.data(), keys.data() + rank, keys[rank]);
      result = 0;
      while (key_of(line.values[result]) != keys[rank] || earlier-- > 0) ++result;
    });
  });
}

void arg_sort(bool descending, int64_t count, Extents shape, int64_t axis, const Strided& positions,
              const Strided& input) {
  if (count == 0) return;
  visit_widest(input.dtype, [&]<class T>(T) {
    const int64_t length = shape[axis], step = positions.strides[axis];
    auto* const out = static_cast<int64_t*>(positions.data);
    if (constexpr int64_t kHeapPaysBelow = 32; count * kHeapPaysBelow < length) {
      const auto choose = [&, front = FrontOfLine<T>(count, descending)](const LinePiece<T>& piece) mutable {
        front.add(piece);
        for (int64_t i = 0; piece.is_last && i < count; ++i) out[piece.offset + i * step] = front.position(i);
      };
      return for_each_line<T>(shape, axis, positions, input, 32, kMostBlockElements, choose);
    }
    for_each_line<T>(shape, axis, positions, input, 32, length, [&](const LinePiece<T>& line) {
      const Scratch<SortEntry> entries(length);
      for (int64_t i = 0; i < length; ++i) entries[i] = sort_entry(line.values[i], i, descending);
      sort_front(std::span(entries.data(), length), count);
      for (int64_t i = 0; i < count; ++i) out[line.offset + i * step] = entries[i].position;
    });
  });
}

}  // namespace pullback::kernels
