#include "pullback/compile/crossing.h"

#include "pullback/core/host.h"
#include "pullback/core/layers.h"
#include "pullback/ops/creation.h"

namespace pullback::capture {
namespace {

using graph::ValueId;

constexpr std::string_view kSaver = "compiled code, which under min_cut may recompute other values from it,";

}  // namespace

Crossing::Crossing(std::shared_ptr<const Plan> plan, graph::Frame& frame, std::vector<Scalar> scalars,
                   const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack)
    : plan_(std::move(plan)), scalars_(std::move(scalars)), entries_(plan_->backward_readers().size()) {
  for (size_t value = 0; value < entries_.size(); ++value) entries_[value].readers = plan_->backward_readers()[value];
  for (const ValueId value : plan_->cut().kept) {
    const graph::Value& whole = plan_->traced().memory_of(value);
    const graph::Memory& memory = frame.memory(value);
    if (pack != nullptr) {
      entries_[value].packed = (*pack)(memory.tensor(whole.layout, whole.dtype));
    } else {
      entries_[value].memory = memory;
      entries_[value].version = memory.storage->version();
    }
  }
}

std::unique_lock<std::recursive_mutex> Crossing::lock() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) detail::host.run_unlocked([&] { lock.lock(); });
  return lock;
}

// Windows address memory, so what a hook returns must lie as its original did.
void Crossing::unpack(ValueId value) {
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
  entry.memory = {tensor.impl()->storage, (tensor.geometry().offset - layout.offset).value()};
  entry.version = entry.memory.storage->version();
  entry.packed = nullptr;
}

const graph::Memory& Crossing::checked_memory(ValueId value) {
  Entry& entry = entries_[value];
  if (entry.packed) unpack(value);
  if (entry.memory.storage->version() != entry.version) [[unlikely]] {
    const graph::Value& whole = plan_->traced().memory_of(value);
    autograd::detail::refuse_modified(entry.memory.tensor(whole.layout, whole.dtype), kSaver, entry.version);
  }
  return entry.memory;
}

void Crossing::recompute(const graph::Node& node) {
  const graph::Graph& graph = plan_->traced();
  const auto operands =
      operands_of(graph, node, scalars_, [&](ValueId value) -> const graph::Memory& { return checked_memory(value); });
  const graph::BoundArgs args(node.arguments, operands, scalars_);
  const Tensors results = detail::evaluate({*node.op, args});
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueId value = node.results[i].value;
    if (value == graph::kNone || entries_[value].readers == 0) continue;
    check(results[i].dtype() == graph.values[value].dtype,
          "{} cannot be recomputed for backward, because the default dtype has changed", node.op->public_name());
    entries_[value].memory = {results[i].impl()->storage};
  }
  Pending read;
  graph.for_each_needed(node, [&](ValueId value) { read.push_back(value); });
  drop_readers(std::move(read));
}

// Neither this nor `drop_readers` recurses, as a chain of recomputed nodes can be as long as the graph.
Tensor Crossing::read(size_t index) {
  const auto locked = lock();
  const graph::Graph& graph = plan_->traced();
  const graph::Window& window = graph.saved[index];
  for (Pending wanted{window.value}; !wanted.empty();) {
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
  return checked_memory(window.value).tensor(window.geometry, graph.values[window.value].dtype);
}

void Crossing::drop_readers(Pending values) {
  const graph::Graph& graph = plan_->traced();
  const auto is_unread = [&](const graph::Window& result) {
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

void Crossing::release(size_t index) {
  const auto locked = lock();
  drop_readers({plan_->traced().saved[index].value});
}

Slot::Slot(const Tensor& tensor, bool follows_leaf)
    : storage_(tensor.impl()->storage),
      geometry_(tensor.geometry()),
      dtype_(tensor.dtype()),
      version_(storage_->version()) {
  if (!follows_leaf || !tensor.requires_grad() || !tensor.is_leaf()) return;
  leaf_ = tensor.impl()->grad_slot;
  leaf_storage_ = storage_;
}

Slot::~Slot() {
  if (crossing_) crossing_->release(index_);
}

Tensor Slot::unpack() {
  if (leaf_) {
    const Tensor leaf(leaf_->find_owner());
    if (leaf.defined() && leaf.impl()->storage != leaf_storage_) return Tensor(leaf.impl()->alias());
  }
  if (crossing_) return crossing_->read(index_);
  check(static_cast<bool>(storage_), "the compiled code that saved this tensor for backward has failed");
  Tensor tensor = graph::Memory{storage_}.tensor(geometry_, dtype_);
  if (is_stale()) autograd::detail::refuse_modified(tensor, kSaver, version_);
  return tensor;
}

void Slot::resolve(Ref<Crossing> crossing, size_t index) {
  crossing_ = std::move(crossing);
  index_ = index;
}

}  // namespace pullback::capture
