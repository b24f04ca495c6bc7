// MPI's own collectives, on the communicator of one group.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace pullback::comm::detail {

/// How MPI combines the items of two ranks. What it registers with MPI is never freed, so make each once.
class Reduction {
 public:
  /// MPI's own sum, which a network can do in its switches.
  static Reduction sum_of_floats();
  static Reduction sum_of_doubles();
  /// `combine` updates `count` items of `result` with those of `term`. It must be commutative, and may run on any
  /// thread.
  using Combine = std::function<void(std::byte* result, std::byte* term, int count)>;
  Reduction(int item_size, Combine combine);

 private:
  friend class Communicator;
  Reduction(int item_size, const char* type_symbol);

  int item_size_;
  void* type_ = nullptr;
  void* op_ = nullptr;
};

/// Memory that holds one piece for each member, one after the other.
struct Pieces {
  std::byte* data = nullptr;
  std::vector<int> bytes = {};
};

/// The collectives that MPI tunes are the blocking ones, so a communicator has a thread for them. Each has its own,
/// because ranks may start the collectives of different groups in different orders.
class Communicator {
 public:
  /// `ranks` are the members' ranks in the world. Communicators that share a member must differ in `context`. This does
  /// not communicate: MPI's communicator is made at the first collective.
  Communicator(std::vector<int> ranks, uint64_t context);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  const std::vector<int>& ranks() const;

  /// Runs `job` on the communicator's thread, after the earlier jobs. It must not throw, and must keep the communicator
  /// alive.
  void enqueue(std::function<void()> job);

  /// Says that this rank leaves out a collective which the others may have entered. MPI would pair theirs with its
  /// next, so from then on `check_in_step` throws.
  void fall_out_of_step() { is_in_step_ = false; }
  void check_in_step(std::string_view collective) const;

  // All that follows is for jobs. A collective blocks, whatever becomes of the other members, so call it only once all
  // are known to make the same call. Memory is under 2 GiB. `is_even` says that all pieces on all ranks have one size.
  using Bytes = std::span<std::byte>;
  void all_reduce(Bytes data, const Reduction& reduction);
  void reduce(Bytes data, const Reduction& reduction, int root);
  void broadcast(Bytes data, int root);
  void all_gather(Bytes own, const Pieces& all, bool is_even);
  void gather(Bytes own, const Pieces& all, int root, bool is_even);
  void scatter(const Pieces& all, Bytes own, int root, bool is_even);
  void reduce_scatter(const Pieces& all, Bytes own, const Reduction& reduction);
  void all_to_all(const Pieces& sent, const Pieces& received, bool is_even);

 private:
  struct Thread;
  class Use;

  std::shared_ptr<Thread> thread_;
  std::atomic<bool> is_in_step_ = true;
};

}  // namespace pullback::comm::detail
