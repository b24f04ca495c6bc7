#include "apps/tokenizer/merges.h"

#include <functional>
#include <numeric>
#include <queue>
#include <utility>

namespace pullback::apps {

const Merges::Rule* Merges::find(Token left, Token right) const {
  const auto found = rules_.find(key(left, right));
  return found == rules_.end() ? nullptr : &found->second;
}

void Merges::apply(std::vector<Token>& word) const {
  // The tokens stay where they are, as a linked list. A merge keeps the left one's place and unlinks the right one.
  constexpr Token kUnlinked = -1;
  const int64_t size = std::ssize(word);
  std::vector<int64_t> previous(size);
  std::vector<int64_t> next(size);
  std::iota(previous.begin(), previous.end(), -1);
  std::iota(next.begin(), next.end(), 1);
  const auto rule_at = [&](int64_t left) {
    return left >= 0 && word[left] != kUnlinked && next[left] < size ? find(word[left], word[next[left]]) : nullptr;
  };

  using RankAndPlace = std::pair<int32_t, int64_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> candidates;
  const auto propose = [&](int64_t left) {
    if (const Rule* rule = rule_at(left)) candidates.emplace(rule->rank, left);
  };
  for (int64_t left = 0; left < size; ++left) propose(left);

  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Rule* rule = rule_at(left);
    if (rule == nullptr || rule->rank != rank) continue;  // Another merge took one of the two.
    const int64_t right = next[left];
    word[left] = rule->joined;
    word[right] = kUnlinked;
    next[left] = next[right];
    if (next[left] < size) previous[next[left]] = left;
    propose(previous[left]);
    propose(left);
  }
  std::erase(word, kUnlinked);
}

}  // namespace pullback::apps
