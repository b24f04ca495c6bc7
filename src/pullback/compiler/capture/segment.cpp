#include "pullback/compiler/capture/segment.h"

#include <cstring>

#include "pullback/core/host.h"
#include "pullback/sym/shape_math.h"

namespace pullback::capture {
namespace {

using detail::TensorMeta, detail::TensorMetas, detail::KernelForm, detail::ParamType, detail::is_written;

/// Memory with external references may change at any time, so a deferred op reads a copy of it. Above this size the op
/// runs at once instead.
constexpr int64_t kLargestSharedCopy = 4 << 20;
constexpr size_t kMostRetainedBytes = 64 << 20;
/// `allocated_bytes` counts only the blocks that are larger than this.
constexpr size_t kLargestSmallInput = 32 << 10;

int64_t spanned_bytes(const Tensor& tensor) {
  return memory_span(tensor.shape(), tensor.geometry().strides).value() * item_size(tensor.dtype());
}

/// An offset as a trace counts it, in which each part of a complex number is an element.
int64_t traced_offset(const Geometry& geometry, DType dtype) {
  return geometry.offset.value() * (is_complex(dtype) ? 2 : 1);
}

/// Whether an argument is passed to each run instead of being part of the trace, as a learning rate, a fill value or a
/// random seed is.
bool varies(const Op& op, size_t position, const Arg& arg) {
  const ParamType type = op.params()[position].type;
  return type == ParamType::real || type == ParamType::scalar || arg.kind() == Arg::Kind::real ||
         (op.is_random && type == ParamType::integer);
}

/// What the caller gets back: the target of a call in place, and otherwise lazy tensors, which take the metas' shapes.
Tensors make_results(const Call& call, TensorMetas& metas) {
  Tensors results;
  for (TensorMeta& meta : metas) {
    if (call.in_place) {
      results.push_back(call.input(0));
    } else if (meta.omitted) {
      results.emplace_back();
    } else {
      results.push_back(detail::lazy_tensor(std::move(meta.shape), std::move(meta.strides), meta.dtype));
    }
  }
  return results;
}

Tensors written_tensors(const Call& call) {
  Tensors written;
  if (!call.in_place && !call.op.writes_arguments()) return written;
  for_each_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    if (is_written(call, position)) written.push_back(tensor);
  });
  return written;
}

/// The common dtype of a pointwise formula's operands. Other ops have none.
DType formula_dtype(const Call& call, const TensorMetas& metas) {
  const KernelForm& form = call.op.form;
  if (form.kind != KernelForm::formula) return {};
  return form.compares ? form.operand_dtype(call) : metas[0].dtype;
}

}  // namespace

Segment::~Segment() {
  for (Tracked& each : tracked_) {
    if (each.storage) release(each);
  }
}

void Segment::release(Tracked& memory) {
  detail::CaptureState& state = memory.storage->capture();
  // A lazy storage that was never computed keeps its pending use, so that reading it takes the slow path and raises.
  const bool has_failed = !memory.is_input && state.is_lazy;
  if (!memory.is_input) state.producer.store(nullptr, std::memory_order_release);
  if (memory.written) --state.pending_writes;
  if (!has_failed) --state.pending_uses;
}

int32_t Segment::find(const Storage& storage) const {
  if (storage.capture().producer == &recorder_) return storage.capture().value;
  const auto found = input_places_.find(&storage.root());
  return found != input_places_.end() ? found->second : graph::kNone;
}

bool Segment::changes(const Storage& storage) const {
  const int32_t place = find(storage);
  return place != graph::kNone && tracked_[place].written;
}

bool Segment::can_defer(const Call& call) {
  return !any_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    return tensor.impl()->storage->capture().external_refs > 0 &&
           (is_written(call, position) || spanned_bytes(tensor) > kLargestSharedCopy);
  });
}

int32_t Segment::track(Storage& storage, DType dtype, int64_t offset) {
  if (const int32_t known = find(storage); known != graph::kNone) return known;
  storage.check_materialized();
  sizes_vary_ |= storage.capture().sizes_vary;
  ++storage.capture().pending_uses;
  unaudited_bytes_ += storage.bytes();
  tracked_.push_back({Ref(&storage), trace_.add_input(dtype), offset, true});
  return input_places_[&storage.root()] = static_cast<int32_t>(tracked_.size()) - 1;
}

int32_t Segment::track_operand(const Tensor& tensor) {
  Storage& storage = *tensor.impl()->storage;
  const int64_t offset = tensor.geometry().offset.value();
  if (storage.capture().external_refs == 0)
    return track(storage, tensor.dtype(), traced_offset(tensor.geometry(), tensor.dtype()));
  const auto copy = make_ref<Storage>(spanned_bytes(tensor));
  if (copy->bytes() > 0) std::memcpy(copy->data(), storage.data() + offset * item_size(tensor.dtype()), copy->bytes());
  sizes_vary_ |= storage.capture().sizes_vary;
  return track(*copy, tensor.dtype(), 0);
}

// A write to the whole of a lazy tensor is recorded as a new value in new memory, which leaves the old one free to be
// fused away or recomputed.
bool Segment::can_replace(const Call& call, const TensorMeta& meta) const {
  const KernelForm::Kind kind = call.op.form.kind;
  if (!call.in_place || (kind != KernelForm::formula && kind != KernelForm::convert)) return false;
  const Tensor& target = call.input(0);
  const Storage& storage = *target.impl()->storage;
  return storage.capture().producer == &recorder_ && meta.dtype == target.dtype() && target.geometry().offset == 0 &&
         static_cast<size_t>(target.numel() * item_size(meta.dtype)) == storage.bytes() &&
         (meta.strides.empty() ? target.is_contiguous() : meta.strides == target.geometry().strides);
}

void Segment::record_write(const Tensor& target, bool replaces) {
  Tracked& memory = tracked_[find(*target.impl()->storage)];
  memory.value =
      trace_.add_result(replaces ? graph::kNone : memory.value, target.dtype(), target.geometry(), memory.origin);
  if (!std::exchange(memory.written, true)) ++memory.storage->capture().pending_writes;
}

void Segment::record_lazy_results(TensorList results) {
  for (const Tensor& result : results) {
    if (!result.defined()) {
      trace_.omit_result();
      continue;
    }
    detail::CaptureState& state = result.impl()->storage->capture();
    state.producer.store(&recorder_, std::memory_order_relaxed);
    state.value = static_cast<int32_t>(tracked_.size());
    state.pending_uses.store(1, std::memory_order_relaxed);
    state.pending_writes.store(1, std::memory_order_relaxed);
    tracked_.push_back({.storage = result.impl()->storage,
                        .value = trace_.add_result(graph::kNone, result.dtype(), result.geometry(), 0),
                        .written = true});
  }
}

Segment::Operands Segment::track_operands(const Call& call, bool has_prototype) {
  Operands operands;
  for_each_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    if (position == 0 && has_prototype) {
      operands.push_back(kPrototype);
    } else {
      operands.push_back(tensor.impl()->is_number ? kNumber : track_operand(tensor));
    }
  });
  return operands;
}

void Segment::record_arguments(const Call& call, const Operands& operands) {
  const int32_t* next = operands.begin();
  for (size_t i = 0; i < call.args.size(); ++i) {
    trace_.add_argument(call.args[i], varies(call.op, i, call.args[i]));
    for (const Tensor& tensor : call.args[i].tensors()) {
      const Geometry& geometry = tensor.geometry();
      const int32_t place = *next++;
      if (place == kNumber) {
        trace_.add_number(*detail::number_in(tensor));
      } else if (place == kPrototype) {
        trace_.add_operand(graph::kNone, real_dtype(tensor.dtype()), geometry, geometry.offset.value());
      } else {
        // `track_operand` has copied memory that has external references, and the copy starts at the tensor's offset.
        const bool is_copy = tensor.impl()->storage->capture().external_refs > 0;
        const int64_t origin = is_copy ? traced_offset(geometry, tensor.dtype()) : tracked_[place].origin;
        trace_.add_operand(tracked_[place].value, tensor.dtype(), geometry, origin);
      }
    }
  }
}

Tensors Segment::record(const Call& call, TensorMetas& metas, bool can_fail) {
  const bool replaces = !metas.empty() && can_replace(call, metas[0]);
  const bool writes_in_place = call.in_place && !replaces;

  // The steps that can throw come first, so that the trace never holds half of a call.
  Tensors results = make_results(call, metas);
  const Operands operands = track_operands(call, call.op.first_is_prototype && !writes_in_place);
  const DType operand_dtype = formula_dtype(call, metas);
  if (can_fail) trace_.lines.push_back(detail::host.source_line());

  // To the graph, the results of an op that writes are the new contents of its targets.
  const Tensors targets = written_tensors(call);
  trace_.begin_call(call.op, writes_in_place, operand_dtype, can_fail, (targets.empty() ? results : targets).size());
  record_arguments(call, operands);
  for (const Tensor& target : targets) record_write(target, replaces);
  if (targets.empty()) record_lazy_results(results);
  return results;
}

void Segment::save(Ref<LazySavedTensor> saved) {
  if (!touches(saved->storage())) saved->storage().check_materialized();
  saved_.push_back(std::move(saved));
}

// In a backward pass too the segment becomes the last owner of much memory, but nothing new is allocated, so running
// the pass in pieces would gain nothing. Large inputs therefore count only up to the growth of `allocated_bytes()`.
// Small inputs count in full, because that figure leaves them out.
bool Segment::retains_too_much() {
  if (unaudited_bytes_ < kMostRetainedBytes / 4) return false;
  unaudited_bytes_ = 0;
  const size_t allocated = allocated_bytes();
  least_allocated_ = std::min(least_allocated_, allocated);
  size_t small = 0, large = 0;
  for (const auto& [root, place] : input_places_) {
    if (root->use_count() == 1 && tracked_[place].storage->use_count() == 1)
      (root->bytes() > kLargestSmallInput ? large : small) += root->bytes();
  }
  return small + std::min(large, allocated - least_allocated_) >= kMostRetainedBytes;
}

void Segment::seal() {
  std::erase_if(saved_, [](const Ref<LazySavedTensor>& saved) { return saved->use_count() == 1; });
  for (const Ref<LazySavedTensor>& saved : saved_) {
    // A stale saved tensor keeps its storage for the error that it will raise.
    if (saved->is_stale()) continue;
    const int64_t offset = traced_offset(saved->geometry(), saved->dtype());
    const Tracked& memory = tracked_[track(saved->storage(), saved->dtype(), offset)];
    trace_.add_saved(memory.value, saved->dtype(), saved->geometry(), memory.origin);
  }
  std::erase_if(saved_, [](const Ref<LazySavedTensor>& saved) { return saved->is_stale(); });
  for (const Ref<LazySavedTensor>& saved : saved_) saved->forget();

  for (Tracked& each : tracked_) {
    if (each.is_input ? each.written : each.storage->use_count() > 1) trace_.add_escape(each.value);
    // A storage that other code can reach stays tracked until the run has ended, so that other threads wait for it.
    const bool is_private = each.storage->use_count() == 1 && each.storage->root().use_count() == 1;
    if (each.is_input) inputs_.push_back({each.storage, each.origin});
    if (!is_private) continue;
    if (each.is_input) release(each);
    each.storage = nullptr;
  }
}

void Segment::materialize(Tracked& lazy, Ref<Storage>& made) {
  lazy.storage->materialize(*made);
  release(lazy);
  made = std::move(lazy.storage);
}

graph::Frame Segment::run(const std::shared_ptr<const Plan>& plan,
                          const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack) {
  graph::Frame frame(plan->graph(), inputs_, trace_.scalars);
  plan->run(frame, trace_.lines);
  for (Tracked& each : tracked_) {
    if (each.storage && !each.is_input) materialize(each, frame.memory(each.value).storage);
  }
  if (!saved_.empty()) {
    const auto values = make_ref<SavedValues>(plan, frame, trace_.scalars, pack);
    for (size_t i = 0; i < saved_.size(); ++i) saved_[i]->resolve(values, i);
  }
  return frame;
}

}  // namespace pullback::capture
