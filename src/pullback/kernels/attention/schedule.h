// Cuts attention into tasks. No cut changes the order of any sum, so results do not depend on the number of threads.
#pragma once

#include <algorithm>
#include <vector>

#include "pullback/kernels/attention/documents.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// A task is a job for one head. A job's patches run in order, and so do the rounds. The tasks of a round write to
/// different places.
struct AttentionSchedule {
  using Job = std::vector<Patch>;
  using Round = std::vector<Job>;

  int64_t side;  ///< The most queries of a patch and, in the backward pass, the most keys.
  std::vector<Round> rounds;
};

/// With this many tasks for each thread, little time is lost waiting for the last.
inline constexpr int64_t kAttentionTasksPerThread = 4;

/// The most queries or keys whose two rows, one as wide as a key and one as a value, stay in the second-level cache.
template <class T>
int64_t cached_side(const Attention<T>& p, const Documents& documents) {
  constexpr int64_t kBytes = 256 << 10;
  const int64_t tile_bytes = kTileSide * std::max<int64_t>(p.key_width + p.value_width, 64) * sizeof(T);
  const int64_t longest = p.documents != nullptr ? documents.most_keys() : std::max(p.queries, p.keys);
  return kTileSide * std::max<int64_t>(1, std::min(kBytes / tile_bytes, count_steps(longest, kTileSide)));
}

inline int64_t halved_side(int64_t side) { return pad_to(side / 2, kTileSide); }

/// A job is a run of queries against all that they see. The last runs of a document see the most, so they come first.
template <class T>
AttentionSchedule forward_schedule(const Attention<T>& p, const Documents& documents, int64_t threads) {
  int64_t side = cached_side(p, documents);
  const auto tasks = [&] { return p.batch * p.heads * count_steps(p.queries, side); };
  while (threads > 1 && side > kTileSide && tasks() < 2 * kAttentionTasksPerThread * threads) side = halved_side(side);
  AttentionSchedule schedule{side, {{}}};
  for (int64_t i = 0; i < documents.count(); ++i) {
    const Document& document = documents[i];
    for (int64_t run = count_steps(document.queries.count, side) - 1; run >= 0; --run) {
      const int64_t begin = document.queries.begin + run * side;
      const Positions queries = clipped(document.queries, begin, begin + side);
      schedule.rounds[0].push_back({{&document, queries, visible_keys(p, document, queries)}});
    }
  }
  return schedule;
}

/// A document is cut into squares, which run diagonal by diagonal. Those of one diagonal share no query and no key, so
/// they can add to the gradients at the same time. A query always meets its keys from the last to the first, and a key
/// its queries from the first to the last. If there are heads enough, a job is a whole document.
template <class T>
AttentionSchedule backward_schedule(const Attention<T>& p, const Documents& documents, int64_t threads) {
  const int64_t heads = p.batch * p.heads, wanted = threads > 1 ? kAttentionTasksPerThread * threads : 0;
  const bool by_diagonals = heads * p.keys < wanted * documents.most_keys();
  int64_t side = cached_side(p, documents);
  const auto mean_tasks = [&] { return heads * count_steps(std::min(p.queries, p.keys), side) / 2; };
  while (by_diagonals && side > 2 * kTileSide && mean_tasks() < wanted) side = halved_side(side);

  const int64_t most_columns = count_steps(documents.most_keys(), side);
  AttentionSchedule schedule{side, {}};
  schedule.rounds.resize(by_diagonals ? most_columns + count_steps(p.queries, side) : 1);
  for (int64_t i = 0; i < documents.count(); ++i) {
    const Document& document = documents[i];
    const int64_t rows = count_steps(document.queries.count, side), columns = count_steps(document.keys.count, side);
    AttentionSchedule::Job whole;
    for (int64_t diagonal = 1 - columns; diagonal < rows; ++diagonal) {
      for (int64_t row = std::max<int64_t>(diagonal, 0); row < std::min(rows, diagonal + columns); ++row) {
        const int64_t query = document.queries.begin + row * side, key = document.keys.begin + (row - diagonal) * side;
        const Patch patch{
            &document, clipped(document.queries, query, query + side), clipped(document.keys, key, key + side)};
        if (seeing_queries(p, patch.queries, patch.keys).count == 0) continue;
        if (by_diagonals) {
          schedule.rounds[most_columns + diagonal].push_back({patch});
        } else {
          whole.push_back(patch);
        }
      }
    }
    if (!whole.empty()) schedule.rounds[0].push_back(std::move(whole));
  }
  return schedule;
}

}  // namespace pullback::kernels
