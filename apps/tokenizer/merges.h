// Byte-pair encoding: the ranked rules that join two tokens into one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace pullback::apps {

using Token = int32_t;

class Merges {
 public:
  /// Rules rank in the order in which they are added.
  void add(Token left, Token right, Token joined) { rules_[key(left, right)] = {next_rank_++, joined}; }
  void reserve(size_t rules) { rules_.reserve(rules); }
  bool empty() const { return rules_.empty(); }
  size_t size() const { return rules_.size(); }

  /// Joins the neighbours of lowest rank, leftmost first, until no rule applies. Takes O(n log n) time.
  void apply(std::vector<Token>& word) const;

 private:
  struct Rule {
    int32_t rank;
    Token joined;
  };

  static uint64_t key(Token left, Token right) { return static_cast<uint64_t>(left) << 32 | right; }
  const Rule* find(Token left, Token right) const;

  std::unordered_map<uint64_t, Rule> rules_;
  int32_t next_rank_ = 0;
};

}  // namespace pullback::apps
