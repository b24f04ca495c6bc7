// Messages that are matched by an address of their own, which is far wider than MPI's tags.
#pragma once

#include <compare>
#include <memory>

#include "pullback/base/error.h"
#include "pullback/comm/transport.h"

namespace pullback::comm {

/// What has come is not what the receiver expects, so the ranks have made different calls.
struct MismatchError : Error {
  using Error::Error;
};

namespace detail {

/// Messages between two ranks arrive in order if they have the same address, and never meet otherwise.
struct Address {
  uint64_t context;
  int64_t number;

  friend auto operator<=>(const Address&, const Address&) = default;
};

/// A send or a receive that has started. One thread at a time may call into this class.
class Message {
 public:
  /// The receiver learns the sender's `signature`, by which it can tell that both are in the same call.
  static Message send(int rank, Address address, uint64_t signature, const std::byte* data, size_t bytes);
  static Message receive(int rank, Address address, std::byte* data, size_t bytes);

  /// What was sent. A receive that has room for another number of bytes gets unspecified ones.
  struct Outcome {
    int rank;
    size_t bytes;
    uint64_t signature;
  };

  /// Makes progress with all messages, and says how this one ended if it has. Call it no more after that.
  std::optional<Outcome> test();
  /// Withdraws a receive that nothing has matched.
  void cancel();

  /// For a receive from any rank, `kAnyRank`.
  int rank() const;
  size_t bytes() const;

  struct State;

 private:
  explicit Message(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Stops listening for messages, as MPI requires before it ends.
void close_mailbox();

}  // namespace detail
}  // namespace pullback::comm
