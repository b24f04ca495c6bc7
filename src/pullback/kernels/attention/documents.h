// Which keys the queries of attention see. Each document is a problem of its own, so no tile spans two.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "pullback/base/small_vector.h"
#include "pullback/kernels/attention/attention.h"

namespace pullback::kernels {

/// Scores are computed for a tile of keys and a block of queries at a time. Both are counted from their document's
/// start, and have this size, with which the operands of a product stay in the first-level cache.
inline constexpr int64_t kScoreTileSide = 64;

/// Scores are skipped in square cells of this side, which is a whole number of vectors on every target.
inline constexpr int64_t kCellSide = 16;

/// A run of keys or queries.
struct Positions {
  int64_t begin;
  int64_t count;

  int64_t end() const { return begin + count; }
  bool operator==(const Positions&) const = default;
};

/// The part of `run` from `begin` up to `end`, which may be empty.
inline Positions clipped(Positions run, int64_t begin, int64_t end) {
  begin = std::clamp(begin, run.begin, run.end());
  return {begin, std::clamp(end, begin, run.end()) - begin};
}

inline Positions overlap(Positions a, Positions b) { return clipped(a, b.begin, b.end()); }

struct Document {
  Positions queries;
  Positions keys;
};

/// Some blocks of a document's queries, against some tiles of its keys.
struct Patch {
  const Document* document;
  Positions queries;
  Positions keys;
};

/// A patch of one head. Without a patch, it stands for no work.
struct HeadPatch {
  int64_t head = 0;
  const Patch* patch = nullptr;
};

/// The keys of a document that the given queries see between them.
template <class T>
Positions visible_keys(const Attention<T>& p, const Document& document, Positions queries) {
  if (!p.causal) return document.keys;
  const int64_t own = p.first_query + queries.begin;
  return clipped(document.keys, p.window > 0 ? own + 1 - p.window : 0, own + queries.count);
}

/// Those of `queries` that see any of `keys`, which are of the same document.
template <class T>
Positions seeing_queries(const Attention<T>& p, Positions queries, Positions keys) {
  if (!p.causal) return queries;
  return clipped(
      queries, keys.begin - p.first_query, p.window > 0 ? keys.end() - 1 + p.window - p.first_query : queries.end());
}

/// The documents of a problem. The longest come first, so that the last tasks that threads claim are short.
class Documents {
 public:
  template <class T>
  explicit Documents(const Attention<T>& p) {
    if (p.documents == nullptr) {
      all_.push_back({{0, p.queries}, {0, p.keys}});
      return;
    }
    for (int64_t begin = 0, end = 0; begin < p.keys; begin = end) {
      while (end < p.keys && p.documents[end] == p.documents[begin]) ++end;
      all_.push_back({clipped({0, p.queries}, begin - p.first_query, end - p.first_query), {begin, end - begin}});
    }
    std::ranges::sort(all_, std::greater(), [](const Document& each) { return each.keys.count; });
  }

  int64_t count() const { return std::ssize(all_); }
  const Document& operator[](int64_t i) const { return all_[i]; }
  int64_t most_keys() const { return all_.empty() ? 0 : all_[0].keys.count; }

 private:
  SmallVector<Document, 8> all_;
};

}  // namespace pullback::kernels
