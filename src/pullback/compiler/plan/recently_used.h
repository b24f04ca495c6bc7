// A cache whose keys are long lists of words.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <vector>

namespace pullback::capture {

/// It compares a key with its own from the most recently used on. That needs no hash: the first is nearly always the
/// one, and the others differ early.
template <class Value>
class RecentlyUsed {
 public:
  using Key = std::vector<int64_t>;

  const Value* find(const Key& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return &found->value;
  }

  /// `calls` is how many op calls the value describes, which stands for its size.
  void add(Key key, Value value, size_t calls) {
    entries_.push_front({std::move(key), std::move(value), calls});
    calls_ += calls;
    while (entries_.size() > kMostEntries || (calls_ > kMostCalls && entries_.size() > 2)) erase(--entries_.end());
  }

  /// Removes and returns the first value that passes a test, or else returns `Value()`.
  template <class Test>
  Value take(const Test& test) {
    const auto found = std::ranges::find_if(entries_, test, &Entry::value);
    return found != entries_.end() ? erase(found) : Value();
  }

  void clear() { *this = {}; }

 private:
  // A plan takes about 2 kB for each call.
  static constexpr size_t kMostEntries = 512;
  static constexpr size_t kMostCalls = 1 << 17;

  struct Entry {
    Key key;
    Value value;
    size_t calls;
  };

  Value erase(std::list<Entry>::iterator entry) {
    calls_ -= entry->calls;
    Value value = std::move(entry->value);
    entries_.erase(entry);
    return value;
  }

  std::list<Entry> entries_;
  size_t calls_ = 0;
};

}  // namespace pullback::capture
