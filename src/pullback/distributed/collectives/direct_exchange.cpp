// A collective as one round of messages between all members, or two for a large all-reduce. Among a few ranks of one
// machine this beats MPI's collectives: it needs no agreement, no other thread, and no copy of large tensors.
#include <map>

#include "pullback/distributed/collectives/buffers.h"
#include "pullback/distributed/collectives/combine.h"
#include "pullback/distributed/collectives/operations.h"
#include "pullback/distributed/collectives/stream.h"

namespace pullback::distributed::detail {
namespace {

using comm::detail::Round, comm::detail::Transfer;
using Bytes = std::span<std::byte>;

/// To copy a transfer of up to this size costs less than a message.
constexpr size_t kLargestBundledBytes = 8 << 10;

/// The small transfers to or from one rank, which travel as one message.
struct Bundle {
  Stream parts;
  Bytes memory = {};
};

struct Sum {
  Bytes out;
  DType dtype;
  std::vector<std::byte*> terms = {};
};

/// The memory of an exchange, and the work between its rounds.
struct Exchange {
  /// Replaces the small transfers of each rank that has several by one, which comes first.
  std::vector<Bundle> bundle(std::vector<Transfer>& transfers) {
    std::map<int, std::vector<Bytes>> small;
    for (const Transfer& each : transfers) {
      if (each.bytes <= kLargestBundledBytes) small[each.rank].emplace_back(each.data, each.bytes);
    }
    std::erase_if(small, [](const auto& entry) { return entry.second.size() == 1; });
    std::erase_if(transfers, [&](const Transfer& each) {
      return each.bytes <= kLargestBundledBytes && small.contains(each.rank);
    });
    std::vector<Bundle> bundles;
    for (const auto& [rank, parts] : small) {
      Bundle& made = bundles.emplace_back();
      for (const Bytes part : parts) made.parts.append(part);
      made.memory = byte_span(buffers.fresh(Shape{static_cast<int64_t>(made.parts.size())}, DType::uint8));
      transfers.insert(transfers.begin(), {rank, made.memory.data(), made.memory.size()});
    }
    return bundles;
  }

  void before_round(size_t round) const {
    for (const Bundle& each : sent[round]) each.parts.read(0, each.memory);
  }
  void after_round(size_t round) const {
    for (const Bundle& each : received[round]) each.parts.write(0, each.memory);
  }

  Buffers buffers;
  std::vector<Sum> sums;
  std::array<std::vector<Bundle>, 2> sent;
  std::array<std::vector<Bundle>, 2> received;
};

class RoundBuilder {
 public:
  explicit RoundBuilder(const Collective& call) : call_(call), size_(call.group.size()), me_(call.group.rank()) {}

  comm::detail::Operation build(std::string_view name) {
    const bool is_message = call_.kind == Collective::send || call_.kind == Collective::receive;
    GroupState& group = call_.group.state();
    const int64_t number = is_message ? call_.tag : 2 * group.collectives++;
    const Channel channel = is_message ? Channel::message : Channel::collective;
    rounds_ = {{group.address(channel, number)}, {group.address(channel, number ^ 1)}};
    add_transfers();
    Exchange& exchange = *exchange_;
    for (size_t round = 0; round < 2 && !is_message; ++round) {
      exchange.sent[round] = exchange.bundle(rounds_[round].sends);
      exchange.received[round] = exchange.bundle(rounds_[round].receives);
    }
    exchange.before_round(0);
    rounds_[0].then = [&exchange, op = call_.op] {
      exchange.after_round(0);
      for (const auto& [out, dtype, terms] : exchange.sums)
        combine_terms(out.data(), terms, dtype, std::ssize(out) / item_size(dtype), op);
      exchange.before_round(1);
    };
    rounds_[1].then = [&exchange] {
      exchange.after_round(1);
      exchange.buffers.finish();
    };
    const uint64_t signature = is_message ? 0 : static_cast<uint64_t>(call_.tag) << 8 | call_.kind;
    return {name, call_.group.timeout(), std::move(rounds_), exchange_, signature};
  }

 private:
  Bytes readable(const Tensor& tensor) { return byte_span(exchange_->buffers.readable(tensor)); }
  Bytes writable(const Tensor& target, bool is_read = false) {
    return byte_span(exchange_->buffers.writable(target, is_read));
  }
  void keep(const Tensor& target, const Tensor& source) { exchange_->buffers.keep(target, source); }

  Transfer transfer(int member, Bytes bytes) const {
    return {member < 0 ? comm::detail::kAnyRank : call_.group.ranks()[member], bytes.data(), bytes.size()};
  }
  void send(int member, Bytes bytes, size_t round = 0) { rounds_[round].sends.push_back(transfer(member, bytes)); }
  void receive(int member, Bytes bytes, size_t round = 0) {
    rounds_[round].receives.push_back(transfer(member, bytes));
  }

  /// Receives the others' terms, and combines them with this rank's.
  void sum_into(Bytes out, Bytes own, DType dtype) {
    if (size_ == 1) return;
    Sum& sum = exchange_->sums.emplace_back(out, real_dtype(dtype));
    for (int member = 0; member < size_; ++member) {
      const Bytes term =
          member == me_ ? own : byte_span(exchange_->buffers.fresh(Shape{std::ssize(own)}, DType::uint8));
      sum.terms.push_back(term.data());
      if (member != me_) receive(member, term);
    }
  }

  template <class Visit>
  void for_others(const Visit& visit) const {
    for (int step = 1; step < size_; ++step) visit((me_ + step) % size_);
  }

  // A small tensor is sent in full to every rank, and each computes the sum. A large one is reduce-scattered in the
  // first round and all-gathered in the second.
  void add_all_reduce(const Tensor& tensor) {
    const Bytes whole = writable(tensor, true);
    if (whole.size() < kSmallReductionBytes) {
      for_others([&](int member) { send(member, whole); });
      sum_into(whole, whole, tensor.dtype());
      return;
    }
    const auto share = [&](int64_t member) {
      const int64_t first = tensor.numel() * member / size_, end = tensor.numel() * (member + 1) / size_;
      return whole.subspan(first * item_size(tensor.dtype()), (end - first) * item_size(tensor.dtype()));
    };
    sum_into(share(me_), share(me_), tensor.dtype());
    for_others([&](int member) {
      send(member, share(member));
      send(member, share(me_), 1);
      receive(member, share(member), 1);
    });
  }

  void add_rooted(const Tensor& tensor) {
    if (call_.kind == Collective::reduce && me_ == call_.root) {
      const Bytes whole = writable(tensor, true);
      sum_into(whole, whole, tensor.dtype());
    } else if (call_.kind == Collective::reduce) {
      send(call_.root, readable(tensor));
    } else if (me_ == call_.root) {
      for_others([&, whole = readable(tensor)](int member) { send(member, whole); });
    } else {
      receive(call_.root, writable(tensor));
    }
  }

  void add_gather(size_t i) {
    const bool to_all = call_.kind == Collective::all_gather;
    const Tensor own = exchange_->buffers.readable(call_.inputs[i]);
    for_others([&](int member) {
      if (to_all || member == call_.root) send(member, byte_span(own));
      if (to_all || me_ == call_.root) receive(member, writable(call_.outputs[i * size_ + member]));
    });
    if (to_all || me_ == call_.root) keep(call_.outputs[i * size_ + me_], own);
  }

  void add_scatter(size_t i) {
    const bool reduces = call_.kind == Collective::reduce_scatter;
    const Tensor& output = call_.outputs[i];
    if (!reduces && me_ != call_.root) {
      receive(call_.root, writable(output));
      return;
    }
    for_others([&](int member) { send(member, readable(call_.inputs[i * size_ + member])); });
    if (reduces && size_ > 1) {
      sum_into(writable(output), readable(call_.inputs[i * size_ + me_]), output.dtype());
    } else {
      keep(output, call_.inputs[i * size_ + me_]);
    }
  }

  void add_pair(int member, const Tensor& output, const Tensor& input) {
    if (member == me_) {
      keep(output, input);
      return;
    }
    send(member, readable(input));
    receive(member, writable(output));
  }

  void add_transfers() {
    const Tensors &outputs = call_.outputs, &inputs = call_.inputs;
    switch (call_.kind) {
      case Collective::all_reduce:
        for (const Tensor& tensor : outputs) add_all_reduce(tensor);
        break;
      case Collective::reduce:
      case Collective::broadcast:
        for (const Tensor& tensor : outputs) add_rooted(tensor);
        break;
      case Collective::all_gather:
      case Collective::gather:
        for (size_t i = 0; i < inputs.size(); ++i) add_gather(i);
        break;
      case Collective::reduce_scatter:
      case Collective::scatter:
        for (size_t i = 0; i < outputs.size(); ++i) add_scatter(i);
        break;
      case Collective::all_to_all:
        for (size_t i = 0; i < outputs.size(); ++i) add_pair(static_cast<int>(i % size_), outputs[i], inputs[i]);
        break;
      case Collective::barrier:
        for_others([&](int member) {
          send(member, {});
          receive(member, {});
        });
        break;
      case Collective::send:
        for (const Tensor& tensor : inputs) send(call_.root, readable(tensor));
        break;
      case Collective::receive:
        for (const Tensor& tensor : outputs) receive(call_.root, writable(tensor));
    }
  }

  const Collective& call_;
  int size_;
  int me_;
  std::vector<Round> rounds_;
  std::shared_ptr<Exchange> exchange_ = std::make_shared<Exchange>();
};

}  // namespace

comm::detail::Operation direct_exchange(const Collective& call, std::string_view name) {
  return RoundBuilder(call).build(name);
}

}  // namespace pullback::distributed::detail
