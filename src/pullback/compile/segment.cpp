#include "pullback/compile/segment.h"

#include <cstring>

#include "pullback/core/host.h"
#include "pullback/sym/shape_math.h"

namespace pullback::capture {
namespace {

using detail::TensorMeta, detail::TensorMetas, detail::KernelForm, detail::ParamType;

/// The most bytes of shared memory that are copied, so that an op which reads them can wait.
constexpr int64_t kLargestSnapshot = 4 << 20;

int64_t spanned_bytes(const Tensor& tensor) {
  return memory_span(tensor.shape(), tensor.geometry().strides).value() * item_size(tensor.dtype());
}

bool is_written(const Call& call, size_t position) {
  return (call.in_place && position == 0) ||
         (call.op.writes_arguments() && call.op.params()[position].type == ParamType::written);
}

/// Whether an argument is passed to each run instead of being part of the trace: a rate, a filler, a seed.
bool varies(const Op& op, size_t position, const Arg& arg) {
  const ParamType type = op.params()[position].type;
  return type == ParamType::real || type == ParamType::scalar || arg.kind() == Arg::Kind::real ||
         (op.is_random && type == ParamType::integer);
}

}  // namespace

Segment::~Segment() {
  for (const Watched& each : watched_) {
    if (!each.storage) continue;
    detail::CaptureState& state = each.storage->capture();
    if (!each.is_input) state.promiser = nullptr;
    if (!state.promised) --state.watchers;
  }
}

int32_t Segment::find(const Storage& storage) const {
  if (storage.capture().promiser == &recorder_) return storage.capture().value;
  const auto found = input_places_.find(&storage.root());
  return found != input_places_.end() ? found->second : graph::kNone;
}

bool Segment::changes(const Storage& storage) const {
  const int32_t place = find(storage);
  return place != graph::kNone && watched_[place].written;
}

bool Segment::can_defer(const Call& call) {
  return !any_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    return tensor.impl()->storage->capture().exposures > 0 &&
           (is_written(call, position) || spanned_bytes(tensor) > kLargestSnapshot);
  });
}

int32_t Segment::watch(Storage& storage, DType dtype, int64_t offset) {
  if (const int32_t known = find(storage); known != graph::kNone) return known;
  storage.check_kept_promise();
  sizes_vary_ |= storage.capture().sizes_vary;
  ++storage.capture().watchers;
  watched_.push_back({Ref(&storage), trace_.add_input(dtype), offset, true});
  return input_places_[&storage.root()] = static_cast<int32_t>(watched_.size()) - 1;
}

int32_t Segment::watch_operand(const Tensor& tensor) {
  Storage& storage = *tensor.impl()->storage;
  const int64_t offset = tensor.geometry().offset.value();
  if (storage.capture().exposures == 0) return watch(storage, tensor.dtype(), offset);
  const auto snapshot = make_ref<Storage>(spanned_bytes(tensor));
  if (snapshot->bytes() > 0)
    std::memcpy(snapshot->data(), storage.data() + offset * item_size(tensor.dtype()), snapshot->bytes());
  sizes_vary_ |= storage.capture().sizes_vary;
  return watch(*snapshot, tensor.dtype(), 0);
}

// A write to the whole of a placeholder is recorded as a new value in new memory, which leaves the old one free to be
// fused away or recomputed.
bool Segment::can_replace(const Call& call, const TensorMeta& meta) const {
  const KernelForm::Kind kind = call.op.form.kind;
  if (!call.in_place || (kind != KernelForm::formula && kind != KernelForm::convert)) return false;
  const Tensor& target = call.input(0);
  const Storage& storage = *target.impl()->storage;
  return storage.capture().promiser == &recorder_ && meta.dtype == target.dtype() && target.geometry().offset == 0 &&
         static_cast<size_t>(target.numel() * item_size(meta.dtype)) == storage.bytes() &&
         (meta.strides.empty() ? target.is_contiguous() : meta.strides == target.geometry().strides);
}

void Segment::record_write(const Tensor& target, bool replaces) {
  Watched& memory = watched_[find(*target.impl()->storage)];
  memory.value =
      trace_.add_result(replaces ? graph::kNone : memory.value, target.dtype(), target.geometry(), memory.origin);
  memory.written = true;
}

void Segment::record_placeholder(const Tensor& result) {
  detail::CaptureState& state = result.impl()->storage->capture();
  state.promiser = &recorder_;
  state.value = static_cast<int32_t>(watched_.size());
  state.watchers.store(1, std::memory_order_relaxed);
  watched_.push_back({.storage = result.impl()->storage,
                      .value = trace_.add_result(graph::kNone, result.dtype(), result.geometry(), 0),
                      .written = true});
}

Tensors Segment::record(const Call& call, TensorMetas& metas) {
  // All that can throw comes before the call's first word.
  const Op& op = call.op;
  const bool replaces = !metas.empty() && can_replace(call, metas[0]);
  const bool has_model = op.first_is_model && (!call.in_place || replaces);
  Tensors results;
  for (TensorMeta& meta : metas) {
    results.push_back(
        call.in_place  ? call.input(0)
        : meta.omitted ? Tensor()
                       : detail::promise_tensor(std::move(meta.shape), std::move(meta.strides), meta.dtype));
  }
  SmallVector<int32_t, 8> places;
  size_t written = 0;
  for (size_t i = 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) {
      places.push_back(tensor.impl()->is_number || (i == 0 && has_model) ? graph::kNone : watch_operand(tensor));
      written += is_written(call, i) ? 1 : 0;
    }
  }
  DType operand_dtype{};
  if (op.form.kind == KernelForm::formula)
    operand_dtype = op.form.compares ? op.form.operand_dtype(call) : metas[0].dtype;
  const bool can_fail = op.checks_values || (op.form.divides && !is_floating(operand_dtype));
  if (can_fail) trace_.lines.push_back(detail::host.source_line());

  trace_.begin_call(op, call.in_place && !replaces, operand_dtype, can_fail, written > 0 ? written : results.size());
  const int32_t* place = places.begin();
  for (size_t i = 0; i < call.args.size(); ++i) {
    trace_.add_argument(call.args[i], varies(op, i, call.args[i]));
    for (const Tensor& tensor : call.args[i].tensors()) {
      const Geometry& geometry = tensor.geometry();
      if (const int32_t own = *place++; own != graph::kNone) {
        const bool is_snapshot = tensor.impl()->storage->capture().exposures > 0;
        trace_.add_operand(watched_[own].value, geometry, is_snapshot ? geometry.offset.value() : watched_[own].origin);
      } else if (i == 0 && has_model) {
        trace_.add_operand(graph::kNone, geometry, geometry.offset.value());
      } else {
        trace_.add_number(*detail::number_in(tensor));
      }
    }
  }
  if (written > 0) {
    for (size_t i = 0; i < call.args.size(); ++i) {
      if (!is_written(call, i)) continue;
      for (const Tensor& target : call.args[i].tensors()) record_write(target, replaces);
    }
    return results;
  }
  for (const Tensor& result : results) {
    if (result.defined()) {
      record_placeholder(result);
    } else {
      trace_.omit_result();
    }
  }
  return results;
}

Ref<Slot> Segment::save(const Tensor& tensor, bool follows_leaf) {
  if (!touches(*tensor.impl()->storage)) tensor.impl()->storage->check_kept_promise();
  return slots_.emplace_back(make_ref<Slot>(tensor, follows_leaf));
}

void Segment::seal() {
  std::erase_if(slots_, [](const Ref<Slot>& slot) { return slot->use_count() == 1; });
  for (const Ref<Slot>& slot : slots_) {
    // A stale slot keeps its storage for the error that it will raise.
    if (slot->is_stale()) continue;
    const Watched& memory = watched_[watch(slot->storage(), slot->dtype(), slot->geometry().offset.value())];
    trace_.add_saved(memory.value, slot->geometry(), memory.origin);
  }
  std::erase_if(slots_, [](const Ref<Slot>& slot) { return slot->is_stale(); });
  for (const Ref<Slot>& slot : slots_) slot->forget();

  for (Watched& each : watched_) {
    if (each.is_input ? each.written : each.storage->use_count() > 1) trace_.add_escape(each.value);
    if (each.is_input) {
      --each.storage->capture().watchers;
      inputs_.push_back({std::move(each.storage), each.origin});
    } else if (each.storage->use_count() == 1) {
      each.storage = nullptr;
    }
  }
}

void Segment::fulfil(Watched& placeholder, Ref<Storage>& made) {
  detail::CaptureState& state = placeholder.storage->capture();
  state.promiser = nullptr;
  --state.watchers;
  placeholder.storage->fulfil(*made);
  made = std::move(placeholder.storage);
}

// State that the failed call has made, such as an optimizer's, is left as it was before its first update, so that one
// bad batch does not spoil all later calls.
void Segment::salvage_fills(const Plan& plan) {
  const graph::Graph& graph = plan.traced();
  graph::Frame frame(graph, inputs_, trace_.scalars);
  for (Watched& each : watched_) {
    if (!each.storage) continue;
    const graph::Node& first = graph.nodes[plan.producers()[graph.values[each.value].memory]];
    if (first.op->form.kind != KernelForm::fill) continue;
    frame.run(first);
    fulfil(each, frame.memory(each.value).storage);
  }
}

graph::Frame Segment::run(const std::shared_ptr<const Plan>& plan,
                          const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack) {
  graph::Frame frame(plan->graph(), inputs_, trace_.scalars);
  try {
    plan->run(frame, trace_.lines);
  } catch (const Error&) {
    salvage_fills(*plan);
    throw;
  }
  for (Watched& each : watched_) {
    if (each.storage) fulfil(each, frame.memory(each.value).storage);
  }
  if (!slots_.empty()) {
    const auto crossing = make_ref<Crossing>(plan, frame, trace_.scalars, pack);
    for (size_t i = 0; i < slots_.size(); ++i) slots_[i]->resolve(crossing, i);
  }
  return frame;
}

}  // namespace pullback::capture
