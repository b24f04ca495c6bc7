// A stable sort by integer keys, for many items.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "pullback/base/scratch.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// Sorts by the member `key`, from its lowest digit up. Bits in which no keys differ take no pass at either end.
template <auto key, class Item>
void radix_sort(std::span<Item> items) {
  constexpr int64_t kWidestDigit = 11;
  if (items.empty()) return;
  int64_t least = items[0].*key;
  for (const Item& item : items) least = std::min(least, item.*key);
  const auto rank = [least](const Item& item) { return static_cast<uint64_t>(item.*key) - least; };
  uint64_t used = 0;
  for (const Item& item : items) used |= rank(item);
  if (used == 0) return;

  // A pass also costs a step for each value of a digit, so few items take narrow digits.
  const int64_t lowest = std::countr_zero(used), bits = static_cast<int64_t>(std::bit_width(used)) - lowest;
  const int64_t passes = count_steps(bits, std::min<int64_t>(std::bit_width(items.size()), kWidestDigit));
  const int64_t width = count_steps(bits, passes), digits = int64_t{1} << width;
  const Scratch<Item> memory(std::ssize(items));
  std::span<Item> from = items, to(memory.data(), items.size());
  for (int64_t shift = lowest; shift < lowest + bits; shift += width) {
    const auto digit = [&](const Item& item) { return rank(item) >> shift & (digits - 1); };
    std::array<int64_t, 1 << kWidestDigit> places;
    std::fill_n(places.begin(), digits, 0);
    for (const Item& item : from) ++places[digit(item)];
    std::exclusive_scan(places.begin(), places.begin() + digits, places.begin(), int64_t{0});
    for (const Item& item : from) to[places[digit(item)]++] = item;
    std::swap(from, to);
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

}  // namespace pullback::kernels
