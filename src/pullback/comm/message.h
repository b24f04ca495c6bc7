// Messages that are matched by an address of their own, which is far wider than MPI's tags.
#pragma once

#include <compare>
#include <memory>

#include "pullback/base/error.h"
#include "pullback/comm/transport.h"

namespace pullback::comm {

/// A message is not what the receiver expects, which means that the ranks have made different calls.
struct MismatchError : Error {
  using Error::Error;
};

namespace detail {

/// A receive matches only a send with the same address. Between two ranks, messages with one address arrive in order.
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

  /// Describes what was sent. If its size differs from the receive's, the contents of the receive's buffer are
  /// unspecified.
  struct Outcome {
    int rank;
    size_t bytes;
    uint64_t signature;
  };

  /// Makes progress with all messages, and returns this one's outcome if it has ended. Do not call it again after that.
  std::optional<Outcome> test();
  /// Withdraws a receive that nothing has matched.
  void cancel();

  /// The other rank; `kAnyRank` for a receive from any rank.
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
