#include "pullback/autograd/node.h"

#include "pullback/autograd/anomaly.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/ops/creation/full.h"

namespace pullback::autograd {
namespace {

using pullback::detail::LevelWrapper, pullback::detail::as_lifted;

constinit std::atomic<uint64_t> nodes_made = 0;

struct Freeing {
  bool under_way = false;
  Node* waiting = nullptr;
};

constinit thread_local Freeing freeing;

}  // namespace

bool detail::is_dispatching_subclass(const Tensor& tensor) {
  if (const LevelWrapper* lifted = as_lifted(tensor)) return detail::is_dispatching_subclass(lifted->value);
  return tensor.impl()->is_subclass() && tensor.layout() == Layout::strided;
}

detail::ValueMeta::ValueMeta(const Tensor& value)
    : shape(value.geometry().shape),
      dtype(value.dtype()),
      device(value.device()),
      layout(value.layout()),
      is_subclass(value.impl()->wrapper && detail::is_dispatching_subclass(value)) {}

Tensor detail::ValueMeta::zeros() const { return pullback::zeros(shape, {dtype, device}); }

Node::Node(Edges&& edges) : edges_(std::move(edges)), sequence_(nodes_made.fetch_add(1, std::memory_order_relaxed)) {
  // A node without edges is a leaf's accumulator. It outlives the call that happens to make it, so it belongs to none.
  pullback::detail::Recorder* recorder = pullback::detail::thread_state.recorder;
  if (recorder != nullptr && !edges_.empty()) site_ = Ref(&recorder->site());
  if (!edges_.empty()) call_ = Ref(ForwardCall::current());
  if (anomaly_detection().enabled) [[unlikely]] {
    ensure_extras().forward_trace = detail::current_stack_trace();
  }
}

uint64_t Node::next_sequence() { return nodes_made.load(std::memory_order_relaxed); }

void Node::release_saved() {
  // Freeing a tensor can run the host's code, which must find the node in its final state.
  const auto released = std::move(saved_);
}

size_t Node::saved_bytes() const {
  SmallVector<const pullback::detail::Storage*, 4> seen;
  size_t bytes = 0;
  for (const detail::SavedTensor& saved : saved_) {
    const pullback::detail::Storage* storage = saved.storage();
    if (storage == nullptr || std::ranges::find(seen, storage) != seen.end()) continue;
    seen.push_back(storage);
    bytes += storage->bytes();
  }
  return bytes;
}

detail::NodeExtras& Node::ensure_extras() {
  if (!extras_) extras_ = std::make_unique<detail::NodeExtras>();
  return *extras_;
}

Tensor Node::unpack_saved(size_t index, bool with_history) {
  if (index >= saved_.size()) [[unlikely]] {
    fail(
        "Trying to backward through the graph a second time: the tensors that {} saved were freed by the first pass. "
        "Specify retain_graph=True in that pass to keep them",
        name());
  }
  return saved_[index].unpack(this, with_history);
}

// Deleting a node releases its edges, and so on down the graph. Queueing those keeps the stack flat at any depth.
void Node::dispose() {
  Freeing& state = freeing;
  next_to_free_ = std::exchange(state.waiting, this);
  if (state.under_way) return;
  state.under_way = true;
  while (state.waiting != nullptr) delete std::exchange(state.waiting, state.waiting->next_to_free_);
  state.under_way = false;
}

}  // namespace pullback::autograd
