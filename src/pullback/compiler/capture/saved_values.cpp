#include "pullback/compiler/capture/saved_values.h"

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/host.h"
#include "pullback/ops/creation/full.h"

namespace pullback::capture {

using graph::ValueId;

SavedValues::SavedValues(std::shared_ptr<const Plan> plan, FunctionRef<graph::Memory(ValueId)> kept,
                         std::vector<Scalar> scalars, const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack)
    : plan_(std::move(plan)),
      scalars_(std::move(scalars)),
      entries_(plan_->backward_readers().size()),
      is_as_kept_(pack == nullptr) {
  for (size_t value = 0; value < entries_.size(); ++value) entries_[value].readers = plan_->backward_readers()[value];
  for (const ValueId value : plan_->cut().kept) {
    const graph::Value& whole = plan_->traced().memory_of(value);
    graph::Memory memory = kept(value);
    if (pack != nullptr || whole.kind == graph::Value::Kind::input || plan_->traced().values[value].escapes)
      preserve(value, memory);
    if (pack != nullptr) {
      entries_[value].packed = (*pack)(memory.tensor(whole.layout, whole.dtype));
    } else {
      hold(value, std::move(memory));
    }
  }
}

void SavedValues::hold(ValueId value, graph::Memory memory) {
  entries_[value].version = memory.storage->version();
  entries_[value].memory = std::move(memory);
}

void SavedValues::preserve(ValueId value, const graph::Memory& memory) {
  Entry& entry = entries_[value];
  if (!plan_->is_source(value) || (entry.snapshot && entry.snapshot->copy().storage)) return;
  const graph::Value& whole = plan_->traced().memory_of(value);
  const int64_t begin = (memory.offset + whole.layout.offset.value()) * item_size(whole.dtype);
  const int64_t bytes = plan_->traced().bytes(value);
  if (bytes == 0) return;
  entry.snapshot = detail::Snapshot::of(*memory.storage, begin, begin + bytes);
  entry.snapshot_offset = memory.offset;
}

// The graph's views address memory by strides, so what a hook returns must have the layout of its original.
void SavedValues::unpack(ValueId value) {
  const graph::Value& whole = plan_->traced().memory_of(value);
  const Geometry& layout = whole.layout;
  Entry& entry = entries_[value];
  Tensor tensor = entry.packed->unpack();
  check(tensor.shape() == layout.shape && tensor.device() == Device::cpu && !tensor.impl()->wrapper,
        "an unpack hook must give compiled code a plain CPU tensor of shape {}, but gave one of shape {}", layout.shape,
        tensor.shape());
  if (tensor.dtype() != whole.dtype || tensor.geometry().strides != layout.strides) {
    const Scoped no_transform(detail::thread_state.level, nullptr);
    const NoGrad no_grad;
    tensor = empty_strided(layout.shape, layout.strides, {whole.dtype}).copy_(tensor);
  }
  hold(value, {tensor.impl()->storage, (tensor.geometry().offset - layout.offset).value()});
  preserve(value, entry.memory);
  entry.packed = nullptr;
}

const graph::Memory& SavedValues::checked_memory(ValueId value) {
  Entry& entry = entries_[value];
  if (entry.packed) unpack(value);
  if (entry.memory.storage->version() != entry.version) [[unlikely]] {
    const graph::Value& whole = plan_->traced().memory_of(value);
    autograd::detail::refuse_modified(entry.memory.tensor(whole.layout, whole.dtype), "compiled code", entry.version);
  }
  return entry.memory;
}

/// The elements that `value` had in the forward pass: the snapshot's copy if the program has since written to it.
graph::Memory SavedValues::original_memory(ValueId value) {
  const Entry& entry = entries_[value];
  auto [copy, first_byte] = entry.snapshot ? entry.snapshot->copy() : detail::Snapshot::Copy();
  if (!copy) return checked_memory(value);
  return {std::move(copy), entry.snapshot_offset - first_byte / item_size(plan_->traced().values[value].dtype)};
}

void SavedValues::recompute(const graph::Node& node) {
  const graph::Graph& graph = plan_->traced();
  is_as_kept_ = false;
  graph::Memory source;
  const auto operands = operands_of(
      graph, node, scalars_, [&](ValueId value) -> const graph::Memory& { return source = original_memory(value); });
  const detail::TrustedIndices checked_in_forward;
  const graph::BoundArgs args(node.arguments, operands, scalars_);
  const Tensors results = detail::evaluate({*node.op, args});
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueId value = node.results[i].value;
    if (value == graph::kNone || entries_[value].readers == 0 || entries_[value].is_present()) continue;
    check(real_dtype(results[i].dtype()) == graph.values[value].dtype,
          "{} cannot be recomputed for backward, because the default dtype has changed", node.op->public_name());
    hold(value, {results[i].impl()->storage});
  }
  Pending read;
  graph.for_each_needed(node, [&](ValueId value) { read.push_back(value); });
  drop_readers(std::move(read));
}

// Neither this nor `drop_readers` recurses, as a chain of recomputed nodes can be as long as the graph.
Tensor SavedValues::read(size_t index) {
  const auto lock = detail::lock_yielding(mutex_);
  const graph::Graph& graph = plan_->traced();
  const graph::View& view = graph.saved[index];
  for (Pending wanted{view.value}; !wanted.empty();) {
    if (entries_[wanted.back()].is_present()) {
      wanted.pop_back();
      continue;
    }
    const graph::Node& node = graph.nodes[plan_->producers()[wanted.back()]];
    const size_t before = wanted.size();
    graph.for_each_needed(node, [&](ValueId value) {
      if (graph.values[value].kind != graph::Value::Kind::scalar && !entries_[value].is_present())
        wanted.push_back(value);
    });
    if (wanted.size() == before) recompute(node);
  }
  const graph::Memory& memory = checked_memory(view.value);
  if (!entries_[view.value].snapshot) preserve(view.value, memory);
  return memory.tensor(view, graph.values[view.value].dtype);
}

Elements SavedValues::intact(ValueId value) const {
  const Entry& entry = entries_[value];
  const bool is_written = entry.snapshot && entry.snapshot->copy().storage;
  if (!entry.memory.storage || entry.memory.storage->version() != entry.version || is_written) return {};
  const graph::Value& whole = plan_->traced().memory_of(value);
  return {entry.memory.storage.get(), &whole.layout, whole.dtype, entry.memory.offset};
}

/// Takes one reader from each value, and frees those that have none left. A value that was never recomputed also stops
/// being a reader of its operands.
void SavedValues::drop_readers(Pending values) {
  const graph::Graph& graph = plan_->traced();
  const auto is_unread = [&](const graph::View& result) {
    return result.value == graph::kNone || entries_[result.value].readers == 0;
  };
  while (!values.empty()) {
    const ValueId value = values.back();
    values.pop_back();
    if (--entries_[value].readers > 0 || graph.values[value].kind == graph::Value::Kind::scalar) continue;
    if (std::exchange(entries_[value], {}).is_present()) continue;
    const graph::Node& node = graph.nodes[plan_->producers()[value]];
    if (std::ranges::all_of(node.results, is_unread))
      graph.for_each_needed(node, [&](ValueId read) { values.push_back(read); });
  }
}

void SavedValues::release(size_t index) {
  const auto lock = detail::lock_yielding(mutex_);
  if (postponed_) {
    postponed_->push_back(static_cast<uint32_t>(index));
  } else {
    drop_readers({plan_->traced().saved[index].value});
  }
}

void SavedValues::postpone_releases() {
  const auto lock = detail::lock_yielding(mutex_);
  if (!postponed_) postponed_.emplace();
}

void SavedValues::resume_releases() {
  const auto lock = detail::lock_yielding(mutex_);
  if (const auto postponed = std::exchange(postponed_, std::nullopt)) {
    for (const uint32_t index : *postponed) release(index);
  }
}

}  // namespace pullback::capture
