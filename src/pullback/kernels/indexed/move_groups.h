// Shares out moves of rows whose targets may repeat. All the moves to one row fall in one group, and keep their order
// there. So groups are independent tasks, and no result depends on how many there are or on who runs them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "pullback/base/function_ref.h"
#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/indexed/moves.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

/// `list(begin, end, moves)` writes the moves of the entries [begin, end), at most one for each, and returns their
/// number. It may throw.
template <class Move>
using MoveLister = FunctionRef<int64_t(int64_t, int64_t, Move*)>;

/// Whether the entries read their source from start to end. Groups skip through it instead, at half the speed.
enum class Source : uint8_t { streamed, scattered };

/// How many groups repay their sorting, for `count` moves of `row_bytes` each.
inline int64_t groups_for(int64_t count, int64_t row_bytes, Source source) {
  // In bytes moved: what any move costs, what putting it in a group adds, and the most that a skip adds.
  constexpr int64_t kMove = 32, kGrouping = 128, kSkip = 384, kLeastWork = 16 * kElementsPerThread, kMostGroups = 512;
  const int64_t threads = available_threads(), cost = row_bytes + kMove;
  const int64_t added = kGrouping + (source == Source::streamed ? std::min(row_bytes, kSkip) : 0);
  if (cost + added >= threads * cost) return 1;
  return std::clamp<int64_t>(count * cost / kLeastWork, 1, std::min({2 * threads, count, kMostGroups}));
}

/// The moves of the entries [first, first + count). Each chunk of entries is sorted by group on its own.
template <class Move>
class MoveGroups {
 public:
  MoveGroups(int64_t first, int64_t count, int64_t groups, MoveLister<Move> list)
      : groups_(groups), chunks_(count_steps(count, kChunk)), moves_(count), starts_(chunks_ * (groups + 1)) {
    parallel_for(chunks_, 2, [&](int64_t begin, int64_t end) {
      std::array<Move, kChunk> listed;
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const int64_t start = chunk * kChunk, last = std::min(start + kChunk, count);
        sort_chunk(chunk, std::span(listed.data(), list(first + start, first + last, listed.data())));
      }
    });
  }

  int64_t size_of(int64_t group) const {
    int64_t size = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) size += std::ssize(part(chunk, group));
    return size;
  }

  /// Calls `body(moves)` on consecutive batches of a group's moves.
  template <class Body>
  void for_each_batch(int64_t group, const Body& body) const {
    std::array<Move, kMovesPerBatch + kChunk> batch;
    int64_t size = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      size = std::ranges::copy(part(chunk, group), batch.begin() + size).out - batch.begin();
      if (size >= kMovesPerBatch || chunk + 1 == chunks_)
        body(std::span<const Move>(batch.data(), std::exchange(size, 0)));
    }
  }

 private:
  static constexpr int64_t kChunk = 2048;

  /// A hash spreads popular ranges of rows. Short rows that are neighbours stay together, as they share cache lines.
  static int64_t group_of(const Move& move, uint64_t groups) {
    return static_cast<int64_t>((static_cast<uint64_t>(move.to >> 7) * 0x9E3779B97F4A7C15 >> 32) * groups >> 32);
  }

  void sort_chunk(int64_t chunk, std::span<const Move> listed) {
    const int64_t groups = groups_;
    int32_t* const starts = &starts_[chunk * (groups + 1)];
    Move* const sorted = &moves_[chunk * kChunk];
    std::fill_n(starts, groups + 1, 0);
    if (groups == 1) {
      starts[1] = static_cast<int32_t>(std::ranges::copy(listed, sorted).out - sorted);
      return;
    }
    for (const Move& move : listed) ++starts[group_of(move, groups)];
    // Each group's mark begins at the group's end, and moves to its start as the group is filled from behind.
    std::inclusive_scan(starts, starts + groups + 1, starts);
    for (size_t i = listed.size(); i-- > 0;) sorted[--starts[group_of(listed[i], groups)]] = listed[i];
  }

  std::span<const Move> part(int64_t chunk, int64_t group) const {
    const int32_t* const start = &starts_[chunk * (groups_ + 1) + group];
    return {moves_.data() + chunk * kChunk + start[0], static_cast<size_t>(start[1] - start[0])};
  }

  int64_t groups_;
  int64_t chunks_;
  Scratch<Move> moves_;
  Scratch<int32_t> starts_;
};

/// Calls `land(moves, first column, columns)` until the `length` columns of the moves of `count` entries are covered.
/// Each element of the target gets its moves in order. Two target rows are the same or have no element in common.
template <class Move>
void land_in_order(int64_t count, int64_t length, int64_t item_bytes, Source source, MoveLister<Move> list,
                   FunctionRef<void(std::span<const Move>, int64_t, int64_t)> land) {
  constexpr int64_t kWidestStrip = 8192;
  constexpr int64_t kMostGrouped = 1 << 20;  // Bounds the memory of the groups.
  if (length == 0) return;
  const int64_t strips = count_steps(length, kWidestStrip);
  const auto land_strip = [&](std::span<const Move> moves, int64_t strip) {
    land(moves, strip * kWidestStrip, std::min(kWidestStrip, length - strip * kWidestStrip));
  };
  for (int64_t first = 0; first < count; first += kMostGrouped) {
    const int64_t size = std::min(kMostGrouped, count - first);
    const int64_t groups = groups_for(size, std::min(length, kWidestStrip) * item_bytes, source);
    if (groups == 1 && strips == 1) {
      std::array<Move, kMovesPerBatch> batch;
      for (int64_t i = first; i < first + size; i += kMovesPerBatch)
        land_strip(std::span(batch.data(), list(i, std::min(i + kMovesPerBatch, first + size), batch.data())), 0);
      continue;
    }
    const MoveGroups<Move> grouped(first, size, groups, list);
    parallel_for(groups * strips, grain_for(size * length / (groups * strips) * 4), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task)
        grouped.for_each_batch(task / strips, [&](std::span<const Move> moves) { land_strip(moves, task % strips); });
    });
  }
}

}  // namespace pullback::kernels
