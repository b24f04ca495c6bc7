// The tensors travel in three rounds: the length of a label that describes them, the label, and each tensor's elements.
#include "pullback/distributed/pipelining/tensor_message.h"

#include "pullback/compiler/capture/outside_capture.h"
#include "pullback/core/thread_state.h"
#include "pullback/distributed/dtensor/dtensor.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/ops/creation/copy.h"

namespace pullback::pipelining {
namespace {

using distributed::Group;
using Label = std::vector<int64_t>;

/// What the label says of one tensor.
struct Item {
  bool is_defined = false;
  bool requires_grad = false;
  DType dtype{};
  Shape local_shape = {};
  // These are used only for a DTensor. `groups` has the handle of each mesh dim's group. Ranks that make their meshes
  // together give those groups the same handles, so the receiver finds its own.
  Shape shape = {};
  Ints groups = {};
  distributed::Placements placements = {};
};

void append_item(Label& label, const Tensor& tensor) {
  const auto append_sizes = [&](IntList sizes) {
    label.push_back(std::ssize(sizes));
    label.insert(label.end(), sizes.begin(), sizes.end());
  };
  label.push_back(tensor.defined() ? 1 : 0);
  if (!tensor.defined()) return;
  label.insert(label.end(), {tensor.requires_grad() ? 1 : 0, static_cast<int64_t>(tensor.dtype())});
  append_sizes(distributed::detail::part_of(tensor).sizes());
  append_sizes(tensor.sizes());
  const int dims = distributed::is_dtensor(tensor) ? distributed::mesh_of(tensor).dims() : 0;
  label.push_back(dims);
  for (int dim = 0; dim < dims; ++dim) {
    const auto [kind, op, axis] = distributed::placements_of(tensor)[dim];
    label.insert(
        label.end(), {distributed::mesh_of(tensor).group(dim).state().handle, kind, static_cast<int64_t>(op), axis});
  }
}

std::vector<Item> read_items(const Label& label) {
  std::vector<Item> items;
  for (const int64_t* next = label.data(); next != label.data() + label.size();) {
    Item& item = items.emplace_back(Item{.is_defined = *next++ != 0});
    if (!item.is_defined) continue;
    item.requires_grad = *next++ != 0;
    item.dtype = static_cast<DType>(*next++);
    for (Shape* shape : {&item.local_shape, &item.shape}) {
      for (int64_t left = *next++; left > 0; --left) shape->push_back(*next++);
    }
    for (int64_t left = *next++; left > 0; --left, next += 4) {
      item.groups.push_back(next[0]);
      item.placements.push_back({static_cast<distributed::Placement::Kind>(next[1]),
                                 static_cast<distributed::ReduceOp>(next[2]), static_cast<int>(next[3])});
    }
  }
  return items;
}

comm::detail::Transfer transfer_of(const Route& route, void* data, size_t bytes) {
  return {route.group.ranks()[route.peer], static_cast<std::byte*>(data), bytes};
}

comm::detail::Address address_of(const Route& route) {
  return route.group.state().address(distributed::detail::Channel::pipeline, route.number);
}

}  // namespace

struct IncomingTensors::Contents {
  int64_t length = 0;
  Label label;
  std::vector<Item> items;
  std::vector<Ref<pullback::detail::Storage>> memories;
};

Tensor in_own_memory(const Tensor& tensor) {
  const bool is_alone = pullback::detail::is_exclusive(tensor) && tensor.is_contiguous();
  return is_alone ? tensor.detach() : clone(tensor.detach(), MemoryFormat::contiguous);
}

comm::Work send_tensors(const Route& route, TensorList tensors) {
  struct Outgoing {
    int64_t length = 0;
    Label label;
    std::vector<Ref<pullback::detail::Storage>> memories;
  };
  const auto message = std::make_shared<Outgoing>();
  for (const Tensor& tensor : tensors) append_item(message->label, tensor);
  message->length = std::ssize(message->label);
  comm::detail::Round round{
      address_of(route),
      {transfer_of(route, &message->length, sizeof(int64_t)),
       transfer_of(route, message->label.data(), message->label.size() * sizeof(int64_t))}};
  compiler::outside_capture("a stage sends its results", [&] {
    const NoGrad no_grad;
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined()) continue;
      const Tensor local = distributed::detail::part_of(in_own_memory(tensor));
      round.sends.push_back(transfer_of(route, local.data_ptr(), local.numel() * item_size(local.dtype())));
      message->memories.push_back(local.impl()->storage);
    }
  });
  return comm::Work({"a pipeline's send", route.group.timeout(), {std::move(round)}, message});
}

IncomingTensors::IncomingTensors(const Route& route) : contents_(std::make_shared<Contents>()) {
  Contents& contents = *contents_;
  const auto expect_label = [route, &contents] {
    contents.label.resize(contents.length);
    return std::vector{transfer_of(route, contents.label.data(), contents.label.size() * sizeof(int64_t))};
  };
  const auto expect_elements = [route, &contents] {
    const Scoped ordinary_memory(pullback::detail::thread_state.inference, false);
    contents.items = read_items(contents.label);
    std::vector<comm::detail::Transfer> transfers;
    for (const Item& item : contents.items) {
      if (!item.is_defined) continue;
      const auto bytes = static_cast<size_t>(element_count(item.local_shape).value() * item_size(item.dtype));
      transfers.push_back(transfer_of(
          route, contents.memories.emplace_back(make_ref<pullback::detail::Storage>(bytes))->data(), bytes));
    }
    return transfers;
  };
  const comm::detail::Address address = address_of(route);
  work_ = comm::Work(
      {"a pipeline's receive",
       route.group.timeout(),
       {{.address = address, .receives = {transfer_of(route, &contents.length, sizeof(int64_t))}},
        {.address = address, .late_receives = expect_label},
        {.address = address, .late_receives = expect_elements}},
       contents_});
}

Tensors IncomingTensors::take() const {
  distributed::wait(work_);
  Tensors tensors;
  auto memory = contents_->memories.begin();
  for (const Item& item : contents_->items) {
    Tensor& tensor = tensors.emplace_back();
    if (!item.is_defined) continue;
    Geometry geometry{item.local_shape, contiguous_strides(item.local_shape), 0};
    tensor = Tensor(
        make_ref<pullback::detail::TensorImpl>(std::move(*memory++), std::move(geometry), item.dtype, Device::cpu));
    if (!item.groups.empty()) {
      std::vector<Group> groups;
      for (const int64_t handle : item.groups)
        groups.emplace_back(distributed::detail::GroupState::with_handle(handle));
      tensor = distributed::from_local(tensor, distributed::Mesh::of_groups(groups), item.placements, item.shape);
    }
    tensor.requires_grad_(item.requires_grad);
  }
  return tensors;
}

}  // namespace pullback::pipelining
