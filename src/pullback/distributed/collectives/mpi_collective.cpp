// A collective as calls of MPI's own.
//
// All tensors of the call travel together as streams of bytes: one set of streams in all, or one for each dtype if the
// call reduces. Streams pass through MPI in windows, which bounds the memory for copies and keeps MPI's counts small.
#include <map>
#include <mutex>

#include "pullback/base/scratch.h"
#include "pullback/comm/agreement.h"
#include "pullback/distributed/collectives/buffers.h"
#include "pullback/distributed/collectives/combine.h"
#include "pullback/distributed/collectives/operations.h"
#include "pullback/distributed/collectives/window.h"

namespace pullback::distributed::detail {
namespace {

using comm::detail::Communicator, comm::detail::Intent, comm::detail::Pieces, comm::detail::Reduction;

constexpr size_t kWindowBytes = 32 << 20;

/// MPI lacks the half dtypes and bools, and its minimum, maximum and sums of small integers are not Pullback's. So only
/// sums of floats and doubles are left to it. An average is summed here, and divided afterwards.
const Reduction& reduction_for(DType dtype, ReduceOp op) {
  static auto& made = *new std::map<std::pair<DType, ReduceOp>, Reduction>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  op = op == ReduceOp::avg ? ReduceOp::sum : op;
  if (const auto found = made.find({dtype, op}); found != made.end()) return found->second;
  const auto combine = [=](std::byte* result, std::byte* term, int count) {
    combine_terms(result, std::array{term, result}, dtype, count, op);
  };
  const Reduction reduction =
      op == ReduceOp::sum && dtype == DType::float32 ? Reduction::sum_of_floats()
      : op == ReduceOp::sum && dtype == DType::float64
          ? Reduction::sum_of_doubles()
          : Reduction(static_cast<int>(item_size(dtype)), combine);
  return made.emplace(std::pair(dtype, op), reduction).first->second;
}

uint64_t hash_of(IntList numbers) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)});
}

/// Each side has no stream, one, or one for each member. A call in place has only a target.
struct Streams {
  std::vector<Stream> sources;
  std::vector<Stream> targets;
};

class MpiCall {
 public:
  explicit MpiCall(const Collective& call)
      : kind_(call.kind), op_(call.op), root_(call.root), size_(call.group.size()), me_(call.group.rank()) {
    if (is_in_place()) {
      add_in_place(call.outputs);
      return;
    }
    const bool gathers = kind_ == Collective::all_gather || kind_ == Collective::gather;
    const bool scatters = kind_ == Collective::reduce_scatter || kind_ == Collective::scatter;
    const bool has_pieces = me_ == root_ || (kind_ != Collective::gather && kind_ != Collective::scatter);
    for (size_t i = 0; i < call.inputs.size() && (has_pieces || gathers); ++i)
      add(&Streams::sources, gathers ? 1 : size_, i, buffers_.readable(call.inputs[i]));
    for (size_t i = 0; i < call.outputs.size() && (has_pieces || scatters); ++i)
      add(&Streams::targets, scatters ? 1 : size_, i, buffers_.writable(call.outputs[i], false));
  }

  Intent intent(int64_t tag) const {
    Intent intent{hash_of({kind_, static_cast<int64_t>(op_), root_, tag}), 0, 0};
    Ints layout;
    for (const auto& [dtype, streams] : streams_) {
      for (const std::vector<Stream>* side : {&streams.sources, &streams.targets}) {
        for (const Stream& stream : *side) {
          intent.shortest_piece = std::min<uint64_t>(intent.shortest_piece, stream.size());
          intent.longest_piece = std::max<uint64_t>(intent.longest_piece, stream.size());
        }
      }
      if (!all_know_the_sizes()) continue;
      layout.push_back(static_cast<int64_t>(dtype));
      for (const Stream& stream : kind_ == Collective::reduce_scatter ? streams.sources : streams.targets) {
        layout.push_back(static_cast<int64_t>(stream.size()));
        intent.bytes += stream.size();
      }
    }
    intent.layout = hash_of(all_know_the_sizes() ? layout : Ints{std::ssize(streams_)});
    return intent;
  }

  void run(Communicator& communicator, const Intent& agreed, std::string_view name) const {
    const bool is_even = agreed.shortest_piece == agreed.longest_piece;
    for (const auto& [dtype, streams] : streams_) {
      if (is_in_place()) {
        for (size_t first = 0; first < streams.targets[0].size(); first += kWindowBytes)
          run_in_place(communicator, dtype, streams.targets, first);
        continue;
      }
      if (!is_even && !all_know_the_sizes()) compare_sizes(communicator, streams, name);
      const size_t step = std::max<size_t>(kWindowBytes / size_ / 4096, 4) * 4096;
      const size_t longest = all_know_the_sizes() ? longest_of(streams) : agreed.longest_piece;
      for (size_t first = 0; first < longest; first += step) {
        // MPI's two buffers must not overlap, as the caller's may. So the side with one piece always gets a copy.
        const Window sent(streams.sources, first, step, streams.sources.size() > 1);
        const Window received(streams.targets, first, step, streams.sources.size() == 1);
        sent.load();
        run_on_pieces(communicator, dtype, sent, received, is_even);
        received.store();
      }
    }
    buffers_.finish();
  }

 private:
  bool is_in_place() const {
    return kind_ == Collective::all_reduce || kind_ == Collective::reduce || kind_ == Collective::broadcast;
  }
  bool reduces() const {
    return kind_ == Collective::all_reduce || kind_ == Collective::reduce || kind_ == Collective::reduce_scatter;
  }
  /// Whether a partial result would suffer in `dtype`: halves are rounded, and the sum of an average may overflow.
  bool needs_wider(DType dtype) const {
    return compute_dtype(dtype) != dtype && (is_floating(dtype) || op_ == ReduceOp::avg);
  }
  bool all_know_the_sizes() const { return is_in_place() || reduces() || kind_ == Collective::all_gather; }

  static size_t longest_of(const Streams& streams) {
    return std::ranges::max_element(streams.sources.size() > 1 ? streams.sources : streams.targets, {}, &Stream::size)
        ->size();
  }

  /// Tensor `i` of a list belongs to stream `i` modulo `count`.
  void add(std::vector<Stream> Streams::* side, size_t count, size_t i, const Tensor& tensor) {
    std::vector<Stream>& streams = streams_[reduces() ? real_dtype(tensor.dtype()) : DType::uint8].*side;
    streams.resize(count);
    streams[i % count].append(byte_span(tensor));
  }

  // Where their bytes matter little, narrow dtypes travel as the wider ones that they need.
  void add_in_place(const Tensors& tensors) {
    size_t narrow_bytes = 0;
    for (const Tensor& tensor : tensors)
      narrow_bytes += needs_wider(tensor.dtype()) ? tensor.numel() * item_size(tensor.dtype()) : 0;
    const bool widens = kind_ == Collective::reduce || (reduces() && narrow_bytes < kSmallReductionBytes);
    const bool is_written = kind_ == Collective::all_reduce || (me_ == root_) == (kind_ == Collective::reduce);
    for (const Tensor& tensor : tensors) {
      const DType dtype = widens && needs_wider(tensor.dtype()) ? compute_dtype(tensor.dtype()) : tensor.dtype();
      add(&Streams::targets, 1, 0,
          is_written ? buffers_.writable(tensor, reduces(), dtype) : buffers_.readable(tensor, dtype));
    }
  }

  void run_in_place(Communicator& communicator, DType dtype, const std::vector<Stream>& streams, size_t first) const {
    const Window window(streams, first, kWindowBytes, true);
    const Communicator::Bytes data = window.bytes();
    if (reduces() || me_ == root_) window.load();
    if (kind_ == Collective::broadcast) {
      communicator.broadcast(data, root_);
      if (me_ != root_) window.store();
      return;
    }
    if (kind_ == Collective::reduce) {
      communicator.reduce(data, reduction_for(dtype, op_), root_);
      if (me_ != root_) return;
      finish_average(data, dtype);
    } else if (needs_wider(dtype)) {
      all_reduce_narrow(communicator, data, dtype);
    } else {
      communicator.all_reduce(data, reduction_for(dtype, op_));
      finish_average(data, dtype);
    }
    window.store();
  }

  void run_on_pieces(Communicator& communicator, DType dtype, const Window& sent, const Window& received,
                     bool is_even) const {
    if (kind_ == Collective::all_gather) {
      communicator.all_gather(sent.bytes(), received.pieces(), is_even);
    } else if (kind_ == Collective::gather) {
      communicator.gather(sent.bytes(), received.pieces(), root_, is_even);
    } else if (kind_ == Collective::scatter) {
      communicator.scatter(sent.pieces(), received.bytes(), root_, is_even);
    } else if (kind_ == Collective::all_to_all) {
      communicator.all_to_all(sent.pieces(), received.pieces(), is_even);
    } else if (needs_wider(dtype)) {
      reduce_scatter_narrow(communicator, sent.pieces(), received.bytes(), dtype);
    } else {
      communicator.reduce_scatter(sent.pieces(), received.bytes(), reduction_for(dtype, op_));
      finish_average(received.bytes(), dtype);
    }
  }

  void finish_average(Communicator::Bytes sums, DType dtype) const {
    if (op_ == ReduceOp::avg) divide_sums(sums.data(), dtype, std::ssize(sums) / item_size(dtype), size_);
  }

  static bool have_one_size(const Pieces& pieces) {
    return std::ranges::min(pieces.bytes) == std::ranges::max(pieces.bytes);
  }

  /// Each member receives all terms of its piece and rounds their sum once. That sends no more than a ring would.
  void reduce_scatter_narrow(Communicator& communicator, const Pieces& all, Communicator::Bytes own,
                             DType dtype) const {
    const Scratch<std::byte> memory(std::ssize(own) * size_);
    communicator.all_to_all(all, {memory.data(), std::vector(size_, all.bytes[me_])}, have_one_size(all));
    std::vector<std::byte*> terms(size_);
    for (int member = 0; member < size_; ++member) terms[member] = memory.data() + member * own.size();
    combine_terms(own.data(), terms, dtype, std::ssize(own) / item_size(dtype), op_);
  }

  void all_reduce_narrow(Communicator& communicator, Communicator::Bytes data, DType dtype) const {
    const int64_t count = std::ssize(data) / item_size(dtype);
    Pieces all{data.data()};
    for (int64_t member = 0; member < size_; ++member)
      all.bytes.push_back(static_cast<int>((count * (member + 1) / size_ - count * member / size_) * item_size(dtype)));
    const Scratch<std::byte> memory(all.bytes[me_]);
    const Communicator::Bytes own(memory.data(), all.bytes[me_]);
    reduce_scatter_narrow(communicator, all, own, dtype);
    communicator.all_gather(own, all, have_one_size(all));
  }

  /// Only its two ends know the size of a piece. Each adds a hash of it to a checksum, where the two cancel.
  void compare_sizes(Communicator& communicator, const Streams& streams, std::string_view name) const {
    uint64_t checksum = 0;
    const auto other = [&](const std::vector<Stream>& side, int64_t i) { return side.size() > 1 ? i : root_; };
    for (int64_t i = 0; i < std::ssize(streams.sources); ++i)
      checksum ^= hash_of({me_, other(streams.sources, i), static_cast<int64_t>(streams.sources[i].size())});
    for (int64_t i = 0; i < std::ssize(streams.targets); ++i)
      checksum ^= hash_of({other(streams.targets, i), me_, static_cast<int64_t>(streams.targets[i].size())});
    communicator.all_reduce(
        std::as_writable_bytes(std::span(&checksum, 1)), reduction_for(DType::int64, ReduceOp::bit_xor));
    check<comm::MismatchError>(
        checksum == 0, "{}: a rank sends other than the bytes that its receiver expects. Their shapes or dtypes differ",
        name);
  }

  Collective::Kind kind_;
  ReduceOp op_;
  int root_;
  int size_;
  int me_;
  Buffers buffers_;
  std::map<DType, Streams> streams_;
};

}  // namespace

comm::detail::Operation mpi_collective(const Collective& call, std::string_view name) {
  GroupState& group = call.group.state();
  const auto made = std::make_shared<const MpiCall>(call);
  comm::detail::Operation operation{name, group.timeout};
  if (!group.communicator) group.communicator = std::make_shared<Communicator>(group.ranks, group.context);
  group.communicator->check_in_step(name);
  const auto agreed = add_agreement(
      operation, made->intent(call.tag), group.address(Channel::collective, group.collectives++),
      {group.communicator, &group.communicator->ranks()}, group.rank);
  if (call.kind == Collective::barrier) return operation;  // The agreement is one.
  operation.communicator = group.communicator;
  operation.call = [made, agreed, name](Communicator& communicator) { made->run(communicator, *agreed, name); };
  return operation;
}

}  // namespace pullback::distributed::detail
