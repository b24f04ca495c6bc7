#include "pullback/autograd/op_node.h"

#include <bit>
#include <cctype>

#include "pullback/autograd/history.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/complex.h"

namespace pullback::autograd::detail {
namespace {

using pullback::detail::Reads, pullback::detail::Derivation, pullback::detail::Pullback, pullback::detail::Complex;

size_t edge_count(const Arg& arg) { return std::max<size_t>(arg.tensors().size(), 1); }
bool serves(const Pullback& pullback, size_t position) { return (pullback.arguments >> position & 1U) != 0; }

Edges edges_of(const Call& call) {
  Edges edges;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (!call.op.has_pullback(i)) continue;
    if (call.args[i].tensors().empty()) edges.emplace_back();
    for (const Tensor& tensor : call.args[i].tensors()) edges.push_back(gradient_edge(tensor));
  }
  return edges;
}

Reads reads_for(const Op& op, uint32_t positions) {
  Reads reads;
  for (const Pullback& pullback : op.pullbacks) {
    if ((pullback.arguments & positions) != 0) reads.bits |= pullback.reads.bits;
  }
  return reads;
}

}  // namespace

OpNode::OpNode(const Call& call) : Node(edges_of(call)), op_(call.op), args_(call.args.begin(), call.args.end()) {
  size_t count = 0;
  for (const Arg& arg : args_) count += arg.kind() == Arg::Kind::sizes ? arg.as<ShapeRef>().size() : 0;
  sizes_.reserve(count);
  for (Arg& arg : args_) {
    if (arg.kind() != Arg::Kind::sizes) continue;
    const auto sizes = arg.as<ShapeRef>();
    arg = ShapeRef(ListRef(sizes_.end(), sizes.size()));
    sizes_.append(sizes.begin(), sizes.end());
  }
}

std::string OpNode::name() const {
  std::string name;
  bool starts_word = true;
  for (const char letter : op_.public_name()) {
    if (letter != '_') name += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    starts_word = letter == '_';
  }
  return name + "Backward0";
}

Reads OpNode::reads_of(const Call& call) {
  uint32_t positions = 0;
  for (size_t i = 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) positions |= tensor.requires_grad() ? 1U << i : 0;
  }
  return reads_for(call.op, positions);
}

void OpNode::save(Reads reads, Args args, TensorList results) {
  saved_reads_ = reads;
  for (uint32_t rest = reads.bits; rest != 0; rest &= rest - 1) {
    const size_t position = std::countr_zero(rest);
    if (position < Reads::kFirstResult) {
      for (const Tensor& tensor : args[position].tensors()) {
        saved_.emplace_back(tensor, SavedTensor::Reader::op);
        if ((op_.preserved_arguments >> position & 1U) != 0) saved_.back().preserve(tensor);
      }
    } else {
      const auto index = static_cast<uint32_t>(position - Reads::kFirstResult);
      saved_.emplace_back(
          results[index], SavedTensor::Reader::op, index < outputs.size() ? std::optional(index) : std::nullopt);
    }
    if (op_.stand_in.replaced.argument(position) && saved_.back().packed() != nullptr)
      saved_.back().packed()->allow_stand_in(op_.stand_in.make);
  }
}

Tensors OpNode::saved_at(size_t position) {
  const auto count_at = [&](size_t i) -> size_t {
    if ((saved_reads_.bits >> i & 1U) == 0) return 0;
    return i < Reads::kFirstResult ? args_[i].tensors().size() : 1;
  };
  size_t first = 0;
  for (size_t i = 0; i < position; ++i) first += count_at(i);
  Tensors tensors;
  for (size_t i = first; i < first + count_at(position); ++i) {
    tensors.push_back(unpack_saved(i, /*with_history=*/true));
    check(saved_[i].packed() == nullptr || !saved_[i].packed()->is_stand_in(),
          "compiled code has kept only a mask of the tensor that {} saved", name());
  }
  return tensors;
}

Tensors OpNode::run(TensorList grads, EdgeMask wanted) {
  return pull_back(grads, wanted, [this, with_history = is_grad_enabled()](size_t slot) {
    return unpack_saved(slot, with_history);
  });
}

Tensors OpNode::pull_back(TensorList grads, EdgeMask wanted, FunctionRef<Tensor(size_t)> saved) const {
  Tensors made(edges().size());
  const auto is_defined = [](const Tensor& grad) { return grad.defined(); };
  if (std::ranges::none_of(grads, is_defined)) return made;
  Tensors completed;
  if (!std::ranges::all_of(grads, is_defined)) {
    for (size_t i = 0; i < grads.size(); ++i) {
      completed.push_back(
          grads[i].defined() ? grads[i] : expanded_zeros(outputs[i].shape, {outputs[i].dtype, outputs[i].device}));
    }
    grads = completed;
  }

  // Find the arguments whose gradients are wanted, and the first edge of each argument.
  SmallVector<const Shape*, 8> shapes(args_.size(), nullptr);
  SmallVector<uint32_t, 8> first_edge(args_.size());
  uint32_t positions = 0;
  for (uint32_t i = 0, edge = 0; i < args_.size(); ++i) {
    first_edge[i] = edge;
    for (size_t left = op_.has_pullback(i) ? edge_count(args_[i]) : 0; left > 0; --left, ++edge) {
      if (!wanted[edge]) continue;
      shapes[i] = &meta_of(edges()[edge]).shape;
      positions |= 1U << i;
    }
  }

  // Only what this pass reads is unpacked, and so checked for writes.
  const Reads reads = reads_for(op_, positions);
  const auto unpack = [&](size_t slot) {
    Tensor tensor = saved(slot);
    if (tensor.defined() && tensor.is_complex() && op_.complex == Complex::holomorphic) [[unlikely]] {
      return conj(tensor);
    }
    return tensor;
  };
  SmallVector<Arg, 8> args(args_.begin(), args_.end());
  SmallVector<Tensor, 4> inputs;
  size_t tensor_count = 0;
  for (const Arg& arg : args) tensor_count += arg.tensors().size();
  inputs.reserve(tensor_count);
  size_t slot = 0;
  for (size_t i = 0; i < args.size(); ++i) {
    const size_t count = args[i].tensors().size();
    if (count > 0) args[i] = args[i].with_tensors(inputs.end());
    for (size_t each = 0; each < count; ++each) {
      inputs.push_back(reads.argument(i) ? unpack(slot) : Tensor());
      slot += saved_reads_.argument(i) ? 1 : 0;
    }
  }
  Tensors results;
  for (size_t i = 0; (saved_reads_.bits >> Reads::kFirstResult >> i) != 0; ++i) {
    results.push_back(reads.result(i) ? unpack(slot) : Tensor());
    slot += saved_reads_.result(i) ? 1 : 0;
  }

  const pullback::detail::TrustedIndices checked_in_forward;
  const Derivation derivation(args, results, grads, shapes);
  for (const Pullback& pullback : op_.pullbacks) {
    if ((pullback.arguments & positions) == 0) continue;
    if (pullback.single != nullptr) {
      made[first_edge[std::countr_zero(pullback.arguments)]] = pullback.single(derivation);
      continue;
    }
    Tensors joint = pullback.joint(derivation);
    Tensor* next = joint.begin();
    for (size_t i = 0; i < args.size(); ++i) {
      for (size_t each = 0; serves(pullback, i) && each < edge_count(args[i]); ++each)
        made[first_edge[i] + each] = std::move(*next++);
    }
  }
  return made;
}

}  // namespace pullback::autograd::detail
