// Each message starts with an envelope, which holds its address. All envelopes use the same MPI tag. A short message's
// bytes are enclosed in the envelope. A long message's bytes follow under a tag of their own, straight into the
// receiver's memory.
#include "pullback/comm/message.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <vector>

namespace pullback::comm::detail {
namespace {

constexpr int kEnvelopeTag = 0;
/// With its header, an envelope stays within what Open MPI sends without a handshake.
constexpr size_t kLargestEnclosure = 3968;

struct Header {
  Address address;
  uint64_t signature;
  uint64_t bytes;
  int64_t tag;  ///< The MPI tag under which the bytes follow, or `kEnvelopeTag` if they are enclosed.
};

}  // namespace

struct Message::State {
  int rank;
  Address address;
  std::byte* data;
  size_t bytes;
  uint64_t serial = 0;                  ///< Orders the receives by age.
  std::optional<Outcome> outcome = {};  ///< Known once a receive has its envelope.
  std::vector<std::byte> envelope = {};
  std::array<Request, 2> requests = {};
};

namespace {

class Mailbox {
 public:
  /// Never destroyed: it is used until the process ends.
  static Mailbox& instance() {
    static Mailbox& mailbox = *new Mailbox;
    return mailbox;
  }

  /// A tag comes round again only after all others, which is long after its message has been received.
  int next_tag(int rank) {
    int& tag = latest_tags_[rank];
    return tag = tag % largest_tag() + 1;
  }

  void post(const std::shared_ptr<Message::State>& receive) {
    const auto found = arrived_.lower_bound({receive->address, receive->rank});
    if (found != arrived_.end() && found->first.first == receive->address &&
        (receive->rank == kAnyRank || found->first.second == receive->rank)) {
      deliver(*receive, found->first.second, found->second.data());
      arrived_.erase(found);
      return;
    }
    receive->serial = receives_posted_++;
    posted_.emplace(Key(receive->address, receive->rank), receive);
  }

  void withdraw(const std::shared_ptr<Message::State>& receive) {
    std::erase_if(posted_, [&](const auto& entry) { return entry.second == receive; });
  }

  /// Handles the envelopes that have arrived.
  void collect() {
    for (;;) {
      if (!listening_.is_active()) listening_ = Request::receive(kAnyRank, kEnvelopeTag, slot_.data(), slot_.size());
      const std::optional<Request::Status> status = listening_.test();
      if (!status) return;
      const Address address = header_of(slot_.data()).address;
      auto receive = oldest_posted({address, status->rank});
      const auto from_any = oldest_posted({address, kAnyRank});
      if (from_any != posted_.end() && (receive == posted_.end() || from_any->second->serial < receive->second->serial))
        receive = from_any;
      if (receive == posted_.end()) {
        arrived_.emplace(Key(address, status->rank), std::vector(slot_.begin(), slot_.begin() + status->bytes));
      } else {
        deliver(*posted_.extract(receive).mapped(), status->rank, slot_.data());
      }
    }
  }

  void close() { listening_.abandon(); }

 private:
  /// An address and the other rank. Entries with equal keys keep the order in which they came.
  using Key = std::pair<Address, int>;
  using Receives = std::multimap<Key, std::shared_ptr<Message::State>>;

  static Header header_of(const std::byte* envelope) {
    Header header{};
    std::memcpy(&header, envelope, sizeof(Header));
    return header;
  }

  static void deliver(Message::State& receive, int sender, const std::byte* envelope) {
    const Header header = header_of(envelope);
    receive.outcome = {sender, header.bytes, header.signature};
    if (header.tag != kEnvelopeTag) {
      // A message of the wrong size is still received, into a spare buffer, so that its sender does not wait for ever.
      if (header.bytes != receive.bytes) receive.envelope.resize(header.bytes);
      std::byte* target = header.bytes == receive.bytes ? receive.data : receive.envelope.data();
      receive.requests[0] = Request::receive(sender, static_cast<int>(header.tag), target, header.bytes);
    } else if (header.bytes == receive.bytes) {
      std::copy_n(envelope + sizeof(Header), header.bytes, receive.data);
    }
  }

  Receives::iterator oldest_posted(const Key& key) {
    const auto found = posted_.lower_bound(key);
    return found != posted_.end() && found->first == key ? found : posted_.end();
  }

  Receives posted_;
  std::multimap<Key, std::vector<std::byte>> arrived_;
  std::map<int, int> latest_tags_;
  uint64_t receives_posted_ = 0;
  Request listening_;
  std::array<std::byte, sizeof(Header) + kLargestEnclosure> slot_{};
};

}  // namespace

Message Message::send(int rank, Address address, uint64_t signature, const std::byte* data, size_t bytes) {
  const bool is_enclosed = bytes <= kLargestEnclosure;
  const int tag = is_enclosed ? kEnvelopeTag : Mailbox::instance().next_tag(rank);
  const Header header{address, signature, bytes, tag};
  const auto state = std::make_shared<State>(State{rank, address, nullptr, bytes});
  state->outcome = {rank, bytes, signature};
  state->envelope.resize(sizeof(Header) + (is_enclosed ? bytes : 0));
  std::memcpy(state->envelope.data(), &header, sizeof(Header));
  if (is_enclosed) std::copy_n(data, bytes, state->envelope.data() + sizeof(Header));
  state->requests[0] = Request::send(rank, kEnvelopeTag, state->envelope.data(), state->envelope.size());
  if (!is_enclosed) state->requests[1] = Request::send(rank, tag, data, bytes);
  return Message(state);
}

Message Message::receive(int rank, Address address, std::byte* data, size_t bytes) {
  const auto state = std::make_shared<State>(State{rank, address, data, bytes});
  Mailbox::instance().post(state);
  return Message(state);
}

std::optional<Message::Outcome> Message::test() {
  if (!state_->outcome) Mailbox::instance().collect();
  for (Request& request : state_->requests) {
    if (request.is_active() && !request.test()) return std::nullopt;
  }
  return state_->outcome;
}

void Message::cancel() {
  if (state_->outcome) return;
  Mailbox::instance().withdraw(state_);
  state_->outcome = {state_->rank, 0, 0};
}

int Message::rank() const { return state_->rank; }
size_t Message::bytes() const { return state_->bytes; }

void close_mailbox() { Mailbox::instance().close(); }

}  // namespace pullback::comm::detail
