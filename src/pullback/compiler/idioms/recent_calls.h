// The last few calls that have reached autograd, as something to match patterns against.
#pragma once

#include "pullback/autograd/node.h"
#include "pullback/compiler/passes/pattern.h"

namespace pullback::idioms {

/// A tensor as it was at some moment. If a later `Sighting` of it is equal, it has the same elements and history.
class Sighting {
 public:
  explicit Sighting(const Tensor& tensor);

  const Tensor& tensor() const { return tensor_; }
  bool operator==(const Sighting& other) const {
    return tensor_.impl() == other.tensor_.impl() && storage_ == other.storage_ && writes_ == other.writes_ &&
           history_ == other.history_;
  }

 private:
  Tensor tensor_;
  const void* storage_;
  const void* history_;
  uint32_t writes_;
};

/// Holds only the calls that an idiom can be part of. Those have names that say more than their ops' do: a "sum" is
/// along the last axis and keeps it, for example. A copy that changes nothing has no name, and patterns see through it.
class RecentCalls final : public graph::Expressions {
 public:
  struct Entry {
    std::string_view name;
    bool grad_enabled;
    SmallVector<Sighting, 3> operands;
    SmallVector<Sighting, 2> results;
    size_t data_bytes = 0;  ///< Of the operands that already have memory, and that the program may be done with.
  };

  /// Notes the operands of a call that is about to be made. Returns nothing if no idiom has such a call.
  std::optional<Entry> begin(const Call& call);
  /// Adds the call, which the results complete, and forgets the oldest if there are too many. Returns its number.
  int32_t add(Entry entry, TensorList results);
  /// Notes that the first result of the latest call has been given a new history.
  void update_latest();
  void clear();

  /// The operand that stands for the first result of a call.
  static int32_t result_of(int32_t call) { return call * kOperandsPerCall + kOperandsPerCall - 1; }
  const Entry& entry(int32_t call) const { return entries_[call % kMostCalls]; }
  const Sighting& sighting(int32_t operand) const;

  int32_t maker(int32_t operand) const override;
  bool is_named(int32_t call, std::string_view name) const override { return entry(call).name == name; }
  SmallVector<int32_t, 4> operands(int32_t call) const override;
  bool are_same(int32_t operand, int32_t other) const override { return sighting(operand) == sighting(other); }

 private:
  static constexpr int32_t kMostCalls = 24;
  /// Beyond these many calls, the oldest are forgotten if they may be all that keeps this much data alive.
  static constexpr int32_t kLeastCalls = 6;
  static constexpr size_t kMostDataBytes = 16 << 20;
  static constexpr int32_t kLongestRest = 12;
  /// No call that is kept has more than three tensors, and the last place is for its result.
  static constexpr int32_t kOperandsPerCall = 4;

  SmallVector<Entry, kMostCalls> entries_;  ///< A ring.
  int32_t first_ = 0;                       ///< The oldest call that is still known.
  int32_t count_ = 0;
  int32_t calls_left_ = 0;  ///< How many more calls are kept, unless one comes with which a spelling can begin.
  size_t data_bytes_ = 0;
};

}  // namespace pullback::idioms
