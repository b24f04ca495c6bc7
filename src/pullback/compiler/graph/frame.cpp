#include "pullback/compiler/graph/frame.h"

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/kernel_support.h"

namespace pullback::graph {

Tensor Memory::tensor(const Geometry& view, DType dtype) const {
  Geometry placed{view.shape, view.strides, view.offset + offset};
  return Tensor(make_ref<detail::TensorImpl>(storage, std::move(placed), dtype, Device::cpu));
}

Tensor Memory::tensor(const View& view, DType dtype) const {
  if (!view.is_complex) return tensor(view.geometry, dtype);
  Geometry parts{view.geometry.shape, view.geometry.strides, view.geometry.offset + offset};
  Ref<Storage> holder = storage;
  // A copy that was taken for a backward pass may start with an imaginary part.
  if (parts.offset % 2 != 0) {
    const int64_t skipped = item_size(dtype);
    holder = make_ref<Storage>(
        storage->data() + skipped, storage->bytes() - skipped, std::make_shared<Ref<Storage>>(storage));
  }
  return Memory{holder}.tensor(detail::geometry_of_pairs(std::move(parts)), complex_dtype(dtype));
}

SmallVector<Tensor, 6> operands_of(const Graph& graph, const Node& node, std::span<const Scalar> scalars,
                                   FunctionRef<const Memory&(ValueId)> memory_of) {
  SmallVector<Tensor, 6> operands;
  for (const View& input : node.inputs) {
    if (input.value == kNone) {
      operands.push_back(Memory{make_ref<Storage>()}.tensor(input.geometry, graph.values[node.results[0].value].dtype));
      continue;
    }
    const Value& value = graph.values[input.value];
    if (value.kind != Value::Kind::scalar) {
      operands.push_back(memory_of(input.value).tensor(input, value.dtype));
    } else if (const Operand number(scalars[value.source]); value.is_number) {
      operands.push_back(*number);
    } else {
      operands.push_back(detail::plain_view(detail::packed_copy(*number, value.dtype), input.geometry));
    }
  }
  return operands;
}

Frame::Frame(const Graph& graph, std::span<const ValueId> input_values, std::span<Memory> inputs,
             std::span<const Scalar> scalars)
    : graph_(graph), memories_(graph.values.size()), scalars_(scalars) {
  for (size_t i = 0; i < inputs.size(); ++i) memories_[input_values[i]] = std::move(inputs[i]);
}

std::function<void()> Frame::start(const Node& node) {
  const auto operands =
      operands_of(graph_, node, scalars_, [&](ValueId value) -> const Memory& { return memory(value); });
  const BoundArgs args(node.arguments, operands, scalars_);
  return node.op->start({*node.op, args});
}

void Frame::run(const Node& node) {
  const auto operands =
      operands_of(graph_, node, scalars_, [&](ValueId value) -> const Memory& { return memory(value); });
  const BoundArgs args(node.arguments, operands, scalars_);
  const Call call{*node.op, args, node.in_place};
  if (node.in_place) {
    detail::run_kernel_in_place(call);
    return;
  }
  Tensors results;
  for (const View& result : node.results) {
    if (result.value == kNone) {
      results.emplace_back();
    } else if (const Value& value = graph_.values[result.value]; value.previous == kNone) {
      Memory& place = memory(result.value);
      if (!place.storage) place.storage = make_ref<Storage>(graph_.bytes(result.value));
      results.push_back(place.tensor(result, value.dtype));
    }
  }
  node.op->kernel(call, results);
}

}  // namespace pullback::graph
