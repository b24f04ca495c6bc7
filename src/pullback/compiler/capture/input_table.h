// Finds where a segment tracks a storage that it has not made.
#pragma once

#include <vector>

#include "pullback/core/storage.h"

namespace pullback::capture {

/// A hash table with open addressing, which allocates nothing once it has reached its size.
class InputTable {
 public:
  static constexpr int32_t kAbsent = -1;

  int32_t find(const detail::Storage* storage) const {
    return slots_.empty() ? kAbsent : slots_[slot_of(storage)].place;
  }

  /// The storage must be absent.
  void add(const detail::Storage* storage, int32_t place) {
    if (2 * ++count_ > slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(std::max<size_t>(4 * slots_.size(), 64)))) {
        if (slot.storage != nullptr) slots_[slot_of(slot.storage)] = slot;
      }
    }
    slots_[slot_of(storage)] = {storage, place};
  }

  void clear() {
    if (slots_.size() > 16 * std::max<size_t>(count_, 4)) slots_ = {};
    std::ranges::fill(slots_, Slot());
    count_ = 0;
  }

 private:
  struct Slot {
    const detail::Storage* storage = nullptr;
    int32_t place = kAbsent;
  };

  size_t slot_of(const detail::Storage* storage) const {
    const size_t mask = slots_.size() - 1;
    size_t slot = (reinterpret_cast<uintptr_t>(storage) * 0x9E3779B97F4A7C15U >> 32U) & mask;
    while (slots_[slot].storage != nullptr && slots_[slot].storage != storage) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace pullback::capture
