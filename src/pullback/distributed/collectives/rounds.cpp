// Every collective is one direct exchange between the members, or two for a large all-reduce. MPI's own are not used:
// they lack the half dtypes, stop at 2^31 elements, add in no fixed order, and cannot say which rank is missing.
#include "pullback/base/scratch.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/distributed/collectives/collectives.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/pointwise/pointwise.h"

namespace pullback::distributed::detail {
namespace {

using namespace pullback::detail;

/// Below this, a second round costs more than sending all of a tensor to everyone.
constexpr int64_t kLeastScatteredBytes = 64 << 10;

const kernels::PointwiseKernel& combining_kernel(ReduceOp op) {
  switch (op) {
    case ReduceOp::product: return kernels::pointwise_kernel<scalar::Mul>();
    case ReduceOp::min: return kernels::pointwise_kernel<scalar::Minimum>();
    case ReduceOp::max: return kernels::pointwise_kernel<scalar::Maximum>();
    case ReduceOp::bit_and: return kernels::pointwise_kernel<scalar::BitwiseAnd>();
    case ReduceOp::bit_or: return kernels::pointwise_kernel<scalar::BitwiseOr>();
    case ReduceOp::bit_xor: return kernels::pointwise_kernel<scalar::BitwiseXor>();
    default: return kernels::pointwise_kernel<scalar::Add>();
  }
}

/// Combines contiguous terms, one of which may be `out`. It works in blocks that stay in the cache, in the dtype in
/// which kernels compute, and on the calling thread alone.
void combine_terms(const Tensor& out, const Tensors& terms, ReduceOp op) {
  constexpr int64_t kBlock = kernels::kElementsPerThread / 8, kUnit = 1, kRepeat = 0;
  // Complex numbers are only summed or averaged, which works part by part.
  const DType dtype = real_dtype(out.dtype()), compute = compute_dtype(dtype);
  const int64_t elements = out.numel() * (out.is_complex() ? 2 : 1);
  const Scratch<double> memory(kBlock);
  const kernels::Strided running{memory.data(), compute, &kUnit};
  auto count = static_cast<double>(terms.size());
  for (int64_t first = 0; first < elements; first += kBlock) {
    const int64_t length = std::min(kBlock, elements - first);
    const auto block = [&](const Tensor& t) {
      return kernels::Strided{static_cast<std::byte*>(t.data_ptr()) + first * item_size(dtype), dtype, &kUnit};
    };
    for (size_t i = 1; i < terms.size(); ++i) {
      const bool is_last = i + 1 == terms.size() && op != ReduceOp::avg;
      kernels::pointwise(combining_kernel(op), compute, {&length, 1}, is_last ? block(out) : running,
                         std::array{i == 1 ? block(terms[0]) : running, block(terms[i])});
    }
    if (op != ReduceOp::avg) continue;
    const auto& divide = is_floating(dtype) ? kernels::pointwise_kernel<scalar::Div>()
                                            : kernels::pointwise_kernel<scalar::TruncDivide>();
    kernels::pointwise(divide, compute, {&length, 1}, block(out),
                       std::array{running, kernels::Strided{&count, DType::float64, &kRepeat}});
  }
}

/// `count` elements of a contiguous tensor.
Tensor flat_part(const Tensor& tensor, int64_t first, int64_t count) {
  return plain_view(tensor, {{count}, {1}, tensor.geometry().offset + first});
}

class RoundBuilder {
 public:
  explicit RoundBuilder(const Collective& call) : call_(call), size_(call.group.size()), me_(call.group.rank()) {}

  comm::detail::Operation build() {
    const bool is_message = call_.kind == Collective::send || call_.kind == Collective::receive;
    detail::GroupState& group = call_.group.state();
    const int64_t number = is_message ? call_.tag : 2 * group.collectives++;
    const detail::Channel channel = is_message ? detail::Channel::message : detail::Channel::collective;
    std::vector<comm::detail::Round> rounds{{group.address(channel, number)}, {group.address(channel, number ^ 1)}};
    first_ = rounds.data();
    second_ = &rounds[1];
    add_transfers();
    first_->then = [sums = std::move(sums_), op = call_.op] {
      for (const auto& [out, terms] : sums) combine_terms(out, terms, op);
    };
    second_->then = [copies = std::move(copies_)] {
      for (const auto& [target, source] : copies) copy_elements(target, source);
    };
    const uint64_t signature = is_message ? 0 : static_cast<uint64_t>(call_.tag) << 8 | call_.kind;
    return {to_string(call_.kind), call_.group.timeout(), std::move(rounds),
            std::make_shared<Tensors>(std::move(held_)), signature};
  }

 private:
  /// Keeps the tensor's memory alive until the operation ends. It holds an alias without a Python object, because the
  /// progress thread may be the one that releases it.
  Tensor hold(const Tensor& tensor) { return held_.emplace_back(plain_view(tensor, tensor.geometry())); }
  Tensor readable(const Tensor& tensor) { return hold(packed(tensor)); }
  Tensor fresh_like(const Tensor& tensor) {
    return hold(allocate_tensor(tensor.shape().copy(), {}, tensor.dtype(), Device::cpu));
  }

  /// Contiguous memory whose contents end up in `target`.
  Tensor writable(const Tensor& target, bool is_read) {
    if (target.is_contiguous()) return hold(target);
    return copies_.emplace_back(hold(target), is_read ? readable(target) : fresh_like(target)).second;
  }

  comm::detail::Transfer transfer(int member, const Tensor& tensor) const {
    return {
        member < 0 ? comm::detail::kAnyRank : call_.group.ranks()[member], static_cast<std::byte*>(tensor.data_ptr()),
        static_cast<size_t>(tensor.numel() * item_size(tensor.dtype()))};
  }
  void send(int member, const Tensor& tensor) { first_->sends.push_back(transfer(member, tensor)); }
  void receive(int member, const Tensor& tensor) { first_->receives.push_back(transfer(member, tensor)); }

  // Copies `source` to `target` at the end, for data that stays on this rank.
  void keep(const Tensor& target, const Tensor& source) {
    const Tensor whole = readable(source);
    copies_.emplace_back(
        hold(target),
        plain_view(whole, {target.shape().copy(), contiguous_strides(target.shape()), whole.geometry().offset}));
  }

  /// Receives the others' terms, and combines them with this rank's.
  void sum_into(const Tensor& out, const Tensor& own) {
    if (size_ == 1) {
      if (out.data_ptr() != own.data_ptr())
        copy_elements(flat_part(out, 0, out.numel()), flat_part(own, 0, out.numel()));
      return;
    }
    Tensors terms;
    for (int member = 0; member < size_; ++member) {
      terms.push_back(member == me_ ? own : fresh_like(own));
      if (member != me_) receive(member, terms.back());
    }
    sums_.emplace_back(out, std::move(terms));
  }

  template <class Visit>
  void for_others(const Visit& visit) const {
    for (int step = 1; step < size_; ++step) visit((me_ + step) % size_);
  }

  // A small tensor is sent in full to every rank, and each computes the sum. A large one is reduce-scattered in the
  // first round and all-gathered in the second.
  void add_all_reduce(const Tensor& whole) {
    if (whole.numel() * item_size(whole.dtype()) < kLeastScatteredBytes) {
      for_others([&](int member) { send(member, whole); });
      sum_into(whole, whole);
      return;
    }
    const auto share = [&](int64_t member) {
      const int64_t first = whole.numel() * member / size_;
      return flat_part(whole, first, whole.numel() * (member + 1) / size_ - first);
    };
    sum_into(share(me_), share(me_));
    for_others([&](int member) {
      send(member, share(member));
      second_->sends.push_back(transfer(member, share(me_)));
      second_->receives.push_back(transfer(member, share(member)));
    });
  }

  void add_rooted(const Tensor& tensor) {
    if (call_.kind == Collective::reduce && me_ == call_.root) {
      const Tensor whole = writable(tensor, true);
      sum_into(whole, whole);
    } else if (call_.kind == Collective::reduce) {
      send(call_.root, readable(tensor));
    } else if (me_ == call_.root) {
      for_others([&, whole = readable(tensor)](int member) { send(member, whole); });
    } else {
      receive(call_.root, writable(tensor, false));
    }
  }

  void add_gather(size_t i) {
    const bool to_all = call_.kind == Collective::all_gather;
    const Tensor own = readable(call_.inputs[i]);
    for_others([&](int member) {
      if (to_all || member == call_.root) send(member, own);
      if (to_all || me_ == call_.root) receive(member, writable(call_.outputs[i * size_ + member], false));
    });
    if (to_all || me_ == call_.root) keep(call_.outputs[i * size_ + me_], own);
  }

  void add_scatter(size_t i) {
    const bool reduces = call_.kind == Collective::reduce_scatter;
    if (!reduces && me_ != call_.root) {
      receive(call_.root, writable(call_.outputs[i], false));
      return;
    }
    for_others([&](int member) { send(member, readable(call_.inputs[i * size_ + member])); });
    if (reduces) {
      sum_into(writable(call_.outputs[i], false), readable(call_.inputs[i * size_ + me_]));
    } else {
      keep(call_.outputs[i], call_.inputs[i * size_ + me_]);
    }
  }

  void add_pair(int member, const Tensor& output, const Tensor& input) {
    if (member == me_) {
      keep(output, input);
      return;
    }
    send(member, readable(input));
    receive(member, writable(output, false));
  }

  void add_transfers() {
    const Tensors &outputs = call_.outputs, &inputs = call_.inputs;
    switch (call_.kind) {
      case Collective::all_reduce:
        for (const Tensor& tensor : outputs) add_all_reduce(writable(tensor, true));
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
        for_others([&, nothing = allocate_tensor({0}, {}, DType::uint8, Device::cpu)](int member) {
          add_pair(member, nothing, nothing);
        });
        break;
      case Collective::send:
        for (const Tensor& tensor : inputs) send(call_.root, readable(tensor));
        break;
      case Collective::receive:
        for (const Tensor& tensor : outputs) receive(call_.root, writable(tensor, false));
    }
  }

  const Collective& call_;
  int size_;
  int me_;
  comm::detail::Round* first_ = nullptr;
  comm::detail::Round* second_ = nullptr;
  Tensors held_;
  std::vector<std::pair<Tensor, Tensors>> sums_;
  std::vector<std::pair<Tensor, Tensor>> copies_;  ///< The (target, source) pairs that are copied after the last round.
};

}  // namespace

comm::detail::Operation build_operation(const Collective& collective) { return RoundBuilder(collective).build(); }

}  // namespace pullback::distributed::detail
