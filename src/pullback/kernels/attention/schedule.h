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

  int64_t side;  ///< The most queries of a patch, or in the backward pass the most keys.
  std::vector<Round> rounds;
};

/// With this many tasks for each thread, little time is lost waiting for the last.
inline constexpr int64_t kAttentionTasksPerThread = 4;

/// The most queries or keys whose two rows, one as wide as a key and one as a value, stay in the second-level cache.
template <class T>
int64_t cached_side(const Attention<T>& p, const Documents& documents) {
  constexpr int64_t kBytes = 256 << 10;
  const int64_t tile_bytes = kScoreTileSide * std::max<int64_t>(p.key_width + p.value_width, 64) * sizeof(T);
  const int64_t longest = p.documents != nullptr ? documents.most_keys() : std::max(p.queries, p.keys);
  return kScoreTileSide * std::max<int64_t>(1, std::min(kBytes / tile_bytes, count_steps(longest, kScoreTileSide)));
}

inline Positions nth_run(Positions all, int64_t n, int64_t side) {
  return clipped(all, all.begin + n * side, all.begin + (n + 1) * side);
}

inline int64_t halved_side(int64_t side) { return pad_to(side / 2, kScoreTileSide); }

/// A job is a run of queries against all that they see. The last runs of a document see the most, so they come first.
template <class T>
AttentionSchedule forward_schedule(const Attention<T>& p, const Documents& documents, int64_t threads) {
  int64_t side = cached_side(p, documents);
  const auto tasks = [&] { return p.batch * p.heads * count_steps(p.queries, side); };
  while (threads > 1 && side > kScoreTileSide && tasks() < 2 * kAttentionTasksPerThread * threads)
    side = halved_side(side);
  AttentionSchedule schedule{side, {{}}};
  for (int64_t i = 0; i < documents.count(); ++i) {
    const Document& document = documents[i];
    for (int64_t run = count_steps(document.queries.count, side) - 1; run >= 0; --run) {
      const Positions queries = nth_run(document.queries, run, side);
      schedule.rounds[0].push_back({{&document, queries, visible_keys(p, document, queries)}});
    }
  }
  return schedule;
}

/// A job is a whole document, as one run of keys after another.
template <class T>
AttentionSchedule schedule_by_documents(const Attention<T>& p, const Documents& documents, int64_t side) {
  AttentionSchedule schedule{side, {{}}};
  for (int64_t i = 0; i < documents.count(); ++i) {
    const Document& document = documents[i];
    AttentionSchedule::Job job;
    for (int64_t run = count_steps(document.keys.count, side) - 1; run >= 0; --run) {
      const Positions keys = nth_run(document.keys, run, side), seeing = seeing_queries(p, document.queries, keys);
      const int64_t first = seeing.begin - (seeing.begin - document.queries.begin) % kScoreTileSide;
      if (seeing.count > 0)
        job.push_back(
            {&document, clipped(document.queries, first, first + pad_to(seeing.end() - first, kScoreTileSide)), keys});
    }
    if (!job.empty()) schedule.rounds[0].push_back(std::move(job));
  }
  return schedule;
}

/// A job is a square of a document, and a round is a diagonal of squares, which share no query and no key.
template <class T>
AttentionSchedule schedule_by_diagonals(const Attention<T>& p, const Documents& documents, int64_t side) {
  const int64_t most_columns = count_steps(documents.most_keys(), side);
  AttentionSchedule schedule{side, std::vector<AttentionSchedule::Round>(most_columns + count_steps(p.queries, side))};
  for (int64_t i = 0; i < documents.count(); ++i) {
    const Document& document = documents[i];
    for (int64_t row = 0; row * side < document.queries.count; ++row) {
      const Positions queries = nth_run(document.queries, row, side), visible = visible_keys(p, document, queries);
      for (int64_t column = (visible.begin - document.keys.begin) / side;
           visible.count > 0 && document.keys.begin + column * side < visible.end(); ++column) {
        schedule.rounds[most_columns + row - column].push_back(
            {{&document, queries, nth_run(document.keys, column, side)}});
      }
    }
  }
  return schedule;
}

/// A query always meets its keys from the last to the first, and a key its queries from the first to the last. Heads
/// are cut only if they are too few for the threads.
template <class T>
AttentionSchedule backward_schedule(const Attention<T>& p, const Documents& documents, int64_t threads) {
  const int64_t heads = p.batch * p.heads, wanted = threads > 1 ? kAttentionTasksPerThread * threads : 0;
  int64_t side = cached_side(p, documents);
  if (heads * p.keys >= wanted * documents.most_keys()) return schedule_by_documents(p, documents, side);
  const auto mean_tasks = [&] { return heads * count_steps(std::min(p.queries, p.keys), side) / 2; };
  while (side > 2 * kScoreTileSide && mean_tasks() < wanted) side = halved_side(side);
  return schedule_by_diagonals(p, documents, side);
}

}  // namespace pullback::kernels
