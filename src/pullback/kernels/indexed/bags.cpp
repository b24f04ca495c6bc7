#include "pullback/kernels/indexed/bags.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "pullback/base/error.h"
#include "pullback/kernels/indexed/move_groups.h"
#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/indexed/bags.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN T dot_of_rows(int64_t width, const T* a, const T* b) {
  return simd::sum<T>(width, [&](auto at) HWY_ATTR { return hn::Mul(at.load(a), at.load(b)); });
}

template <class T>
void keep_larger_of_row(int64_t width, const T* row, int64_t id, T* best, int64_t* winners) {
#pragma omp simd
  for (int64_t j = 0; j < width; ++j) {
    const T value = row[j], old = best[j];
    const int64_t wins = static_cast<int64_t>(!(value <= old)) & static_cast<int64_t>(!std::isnan(old));
    winners[j] ^= (winners[j] ^ id) & -wins;
    best[j] = wins != 0 ? value : old;
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

bool counts_in_bag(const BagEntries& entries, int64_t i) {
  const int64_t id = entries.ids[i], bag = entries.bags[i];
  if (id < 0 || id >= entries.table_rows) [[unlikely]] {
    fail<IndexError>(
        "embedding_bag: index {} is out of bounds for a table of {} rows", int64_t{id}, int64_t{entries.table_rows});
  }
  return id != entries.padding && bag >= 0 && bag < entries.bag_count;
}

/// Calls `land(moves, first column, columns, source)`, where the source holds values of `T`. Rows of another dtype are
/// converted a few at a time, and their moves then point into that buffer.
template <class Move, class T, class Land>
void land_bag_rows(const BagEntries& entries, bool transposed, const T* weights, const void* source, DType dtype,
                   const Land& land) {
  const auto list = [=](int64_t begin, int64_t end, Move* moves) {
    const BagEntries own = entries;  // It stays in registers, though the stores might alias the original.
    const int64_t *const targets = transposed ? own.ids : own.bags, *const sources = transposed ? own.bags : own.ids;
    int64_t count = 0;
    for (int64_t i = begin; i < end; ++i) {
      if (!counts_in_bag(own, i)) continue;
      moves[count].to = targets[i] * own.width;
      moves[count].from = sources[i] * own.width;
      if constexpr (std::is_same_v<Move, ScaledRowMove>) moves[count].scale = weights[i];
      ++count;
    }
    return count;
  };
  land_in_order<Move>(entries.count, entries.width, sizeof(T), Source::scattered, list,
                      [&](std::span<const Move> moves, int64_t first, int64_t columns) {
                        if (dtype == dtype_of<T>)
                          return land(moves, moves, first, columns, static_cast<const T*>(source) + first);
                        constexpr size_t kStagedRows = 16;
                        const Converter convert = converter(dtype_of<T>, dtype);
                        const Scratch<T> stage(kStagedRows * columns);
                        const auto row = [&](const Move& move) {
                          return static_cast<const std::byte*>(source) + (move.from + first) * item_size(dtype);
                        };
                        for (; !moves.empty(); moves = moves.subspan(std::min(kStagedRows, moves.size()))) {
                          const auto some = moves.first(std::min(kStagedRows, moves.size()));
                          std::array<Move, kStagedRows> staged;
                          for (size_t i = 0; i < some.size(); ++i) {
                            if (i + kStagedRows < moves.size())
                              prefetch_row(row(moves[i + kStagedRows]), columns * item_size(dtype));
                            staged[i] = some[i];
                            staged[i].from = static_cast<int64_t>(i) * columns;
                            convert(1, columns, {&stage[staged[i].from], 0, 1}, {row(some[i]), 0, 1});
                          }
                          land(some, std::span<const Move>(staged.data(), some.size()), first, columns, stage.data());
                        }
                      });
}

template <class T>
void fill_in_parallel(int64_t count, T* out, T value) {
  parallel_for(count, 2 * kElementsPerThread, [=](int64_t begin, int64_t end) {
    converter(dtype_of<T>, dtype_of<T>)(1, end - begin, {out + begin, 0, 1}, {&value, 0, 0});
  });
}

template <class T>
void find_maxima_as(const BagEntries& entries, const void* table, DType dtype, int64_t* winners) {
  const int64_t width = entries.width;
  const Scratch<T> best(entries.bag_count * width);
  const auto keep_larger = PULLBACK_DISPATCH(keep_larger_of_row<T>);
  fill_in_parallel<int64_t>(entries.bag_count * width, winners, -1);
  using Moves = std::span<const RowMove>;
  const auto land = [&](Moves listed, Moves moves, int64_t first, int64_t columns, const T* rows) {
    const size_t ahead = rows_ahead(columns * sizeof(T));
    for (size_t i = 0; i < moves.size(); ++i) {
      if (i + ahead < moves.size()) prefetch_row(rows + moves[i + ahead].from, columns * sizeof(T));
      const int64_t to = moves[i].to + first, id = listed[i].from / width;
      if (winners[to] >= 0) {
        keep_larger(columns, rows + moves[i].from, id, &best[to], winners + to);
      } else {
        std::copy_n(rows + moves[i].from, columns, &best[to]);
        std::fill_n(winners + to, columns, id);
      }
    }
  };
  land_bag_rows<RowMove, T>(entries, false, nullptr, table, dtype, land);
}

}  // namespace

template <class T>
void sum_bags(const BagEntries& entries, bool transposed, const T* weights, const void* source, DType dtype, T* out) {
  fill_in_parallel<T>((transposed ? entries.table_rows : entries.bag_count) * entries.width, out, 0);
  if (weights == nullptr) {
    land_bag_rows<RowMove>(
        entries, transposed, weights, source, dtype,
        [=](auto, auto moves, int64_t first, int64_t columns, const T* rows) {
          combine_rows(Combine::add, moves, columns, out + first, rows);
        });
  } else {
    land_bag_rows<ScaledRowMove>(
        entries, transposed, weights, source, dtype,
        [=](auto, auto moves, int64_t first, int64_t columns, const T* rows) {
          add_scaled_rows(moves, columns, out + first, rows);
        });
  }
}

template <class T>
void dot_bags(const BagEntries& entries, const T* table, const T* bag_rows, T* out) {
  const auto dot = PULLBACK_DISPATCH(dot_of_rows<T>);
  const int64_t width = entries.width, ahead = rows_ahead(width * sizeof(T));
  parallel_for(entries.count, grain_for(width + 16), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (width > 0 && i + ahead < end && counts_in_bag(entries, i + ahead))
        prefetch_row(table + entries.ids[i + ahead] * width, width * sizeof(T));
      out[i] = counts_in_bag(entries, i)
                   ? dot(width, table + entries.ids[i] * width, bag_rows + entries.bags[i] * width)
                   : 0;
    }
  });
}

void find_bag_maxima(const BagEntries& entries, const void* table, DType dtype, int64_t* winners) {
  (dtype == DType::float64 ? find_maxima_as<double> : find_maxima_as<float>)(entries, table, dtype, winners);
}

template void sum_bags(const BagEntries&, bool, const float*, const void*, DType, float*);
template void sum_bags(const BagEntries&, bool, const double*, const void*, DType, double*);
template void dot_bags(const BagEntries&, const float*, const float*, float*);
template void dot_bags(const BagEntries&, const double*, const double*, double*);

}  // namespace pullback::kernels
#endif
