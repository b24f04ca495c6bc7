// Communication that goes on in the background.
//
// `comm/` moves bytes between the processes of a job, and knows nothing of tensors. `transport.h` loads Open MPI when
// it is first needed, so a program on one rank runs without it. A `Message` is one send or receive, and a
// `Communicator` has MPI's own collectives. An `Operation` is rounds of messages with local work between them, perhaps
// followed by such collectives, and a `Work` is the handle of one that has started. `launch.h` starts the ranks.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "pullback/comm/communicator.h"
#include "pullback/comm/message.h"

namespace pullback::comm {

namespace detail {

struct Transfer {
  int rank;  ///< The other rank, numbered in the world.
  std::byte* data;
  size_t bytes;
};

/// Transfers that run together. A round starts when the one before it has ended.
struct Round {
  Address address;
  std::vector<Transfer> sends = {};
  std::vector<Transfer> receives = {};
  // These two run on any thread, and must not communicate.
  std::function<void()> then = {};                            ///< Runs after the transfers.
  std::function<std::vector<Transfer>()> late_receives = {};  ///< Gives `receives` that depend on earlier rounds.
  /// For a round whose sender first waits for others: all the ranks that may be holding it up.
  std::function<std::vector<int>()> suspects = {};
};

struct Operation {
  std::string_view name;  ///< Names the operation in errors. The text must outlive it.
  std::chrono::duration<double> timeout;
  std::vector<Round> rounds;
  std::shared_ptr<void> memory;  ///< Keeps the memory of the transfers alive.
  uint64_t signature = 0;  ///< The operation fails unless the ranks that it receives from have the same signature.
  /// If there is a communicator, `call` runs on its thread, after the rounds and after the calls of earlier operations.
  std::shared_ptr<Communicator> communicator = {};
  std::function<void(Communicator&)> call = {};
};

}  // namespace detail

/// A handle to a running operation, which goes on if the handle is dropped. A default-constructed handle is complete.
///
/// MPI makes progress only when it is called. So a thread that waits drives all operations, and while no thread waits,
/// a background thread polls.
class Work {
 public:
  Work() = default;
  explicit Work(detail::Operation operation);

  bool is_completed() const;

  /// Throws if the operation has failed, waits for a rank that has exited, or outlasts its timeout in this wait. It
  /// calls `now_and_then` every few dozen milliseconds, which may throw too.
  void wait(void (*now_and_then)() = nullptr) const;

  /// The rank from which the operation received its last message.
  int source() const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace pullback::comm
