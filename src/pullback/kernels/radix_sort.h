// A stable sort by integer keys, for many items.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/base/thread_team.h"
#include "pullback/kernels/steps.h"

namespace pullback::kernels {

/// Sorts by the member `key`, from its lowest digit up. Bits in which no keys differ take no pass at either end.
template <auto key, class Item>
void radix_sort(std::span<Item> items) {
  constexpr int64_t kWidestDigit = 11, kLeastChunk = 16384;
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
  // Threads take chunks of the items, each of which has its own place for every digit.
  const int64_t count = std::ssize(items), chunks = std::clamp<int64_t>(count / kLeastChunk, 1, available_threads());
  const Scratch<int64_t> places(chunks * digits);
  const Scratch<Item> memory(count);
  std::span<Item> from = items, to(memory.data(), items.size());
  const auto for_each_chunk = [&](const auto& body) {
    parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = count * i / chunks;
        body(from.subspan(first, count * (i + 1) / chunks - first), &places[i * digits]);
      }
    });
  };
  for (int64_t shift = lowest; shift < lowest + bits; shift += width) {
    const auto digit = [rank, shift, digits](const Item& item) { return rank(item) >> shift & (digits - 1); };
    for_each_chunk([=](std::span<Item> chunk, int64_t* own) {
      std::fill_n(own, digits, 0);
      const auto digit_of = digit;  // It stays in registers, though the stores might alias the original.
      for (const Item& item : chunk) ++own[digit_of(item)];
    });
    for (int64_t value = 0, next = 0; value < digits; ++value) {
      for (int64_t i = 0; i < chunks; ++i) next += std::exchange(places[i * digits + value], int64_t{next});
    }
    for_each_chunk([=](std::span<Item> chunk, int64_t* own) {
      const auto digit_of = digit;
      for (const Item& item : chunk) to[own[digit_of(item)]++] = item;
    });
    std::swap(from, to);
  }
  if (from.data() != items.data()) std::ranges::copy(from, items.begin());
}

}  // namespace pullback::kernels
