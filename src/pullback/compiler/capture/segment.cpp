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
constexpr size_t kMostRememberedCopies = 8;
constexpr size_t kMostSpares = 2;
constexpr size_t kMostSpareWords = 1 << 18;
constexpr size_t kMostRetainedBytes = 64 << 20;
/// `allocated_bytes` counts only the blocks that are larger than this.
constexpr size_t kLargestSmallInput = 32 << 10;

std::vector<std::unique_ptr<Segment>>& spare_segments() {
  thread_local std::vector<std::unique_ptr<Segment>> spares;
  return spares;
}

/// A learning rate, a fill value or a random seed is passed to each run, instead of being part of the trace. `zeros`
/// and `ones` fill with a bool, which can take only two values and so may be named.
Trace::Passing passing_of(const Op& op, size_t position, const Arg& arg) {
  if (arg.is_none() || arg.kind() == Arg::Kind::tensor) return Trace::Passing::fixed;
  const ParamType type = op.params()[position].type;
  if (type == ParamType::scalar && op.form.kind == KernelForm::fill && arg.kind() == Arg::Kind::boolean)
    return Trace::Passing::named;
  const bool varies = type == ParamType::real || type == ParamType::scalar || arg.kind() == Arg::Kind::real ||
                      (op.is_random && type == ParamType::integer);
  return varies ? Trace::Passing::varies : Trace::Passing::fixed;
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

Segment::Pointer Segment::make(const detail::Recorder& recorder) {
  std::vector<std::unique_ptr<Segment>>& spares = spare_segments();
  Pointer segment(spares.empty() ? new Segment : spares.back().release());
  if (!spares.empty()) spares.pop_back();
  segment->recorder_ = &recorder;
  return segment;
}

void Segment::Recycler::operator()(Segment* segment) const {
  std::unique_ptr<Segment> owned(segment);
  owned->clear();
  if (spare_segments().size() < kMostSpares && owned->trace_.words().capacity() <= kMostSpareWords)
    spare_segments().push_back(std::move(owned));
}

void Segment::clear() {
  for (Tracked& each : tracked_) {
    if (each.storage) release(each);
  }
  inputs_.clear();
  consumed_.clear();
  saved_.clear();
  tracked_.clear();
  input_places_.clear();
  copies_.clear();
  trace_.clear();
  sizes_vary_ = false;
  unaudited_bytes_ = 0;
  least_allocated_ = SIZE_MAX;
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
  if (storage.capture().producer == recorder_) return storage.capture().value;
  static_assert(InputTable::kAbsent == graph::kNone);
  return input_places_.find(&storage.root());
}

bool Segment::changes(const Storage& storage) const {
  const int32_t place = find(storage);
  return place != graph::kNone && tracked_[place].written;
}

bool Segment::can_defer(const Call& call) {
  return !any_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    return tensor.impl()->storage->capture().external_refs > 0 &&
           (is_written(call, position) || !can_read(Elements::of(tensor)));
  });
}

bool Segment::can_read(const Elements& elements) {
  return elements.storage->capture().external_refs == 0 || elements.spanned_bytes() <= kLargestSharedCopy;
}

int32_t Segment::track(Storage& storage, DType dtype, int64_t offset) {
  if (const int32_t known = find(storage); known != graph::kNone) return known;
  storage.check_materialized();
  sizes_vary_ |= storage.capture().sizes_vary;
  ++storage.capture().pending_uses;
  unaudited_bytes_ += storage.bytes();
  tracked_.push_back({Ref(&storage), trace_.add_input(dtype), offset, true});
  const auto place = static_cast<int32_t>(tracked_.size()) - 1;
  input_places_.add(&storage.root(), place);
  return place;
}

int32_t Segment::track_operand(const Elements& operand) {
  Storage& storage = *operand.storage;
  if (storage.capture().external_refs == 0) return track(storage, operand.dtype, operand.traced_offset());
  sizes_vary_ |= storage.capture().sizes_vary;
  const size_t bytes = operand.spanned_bytes();
  const std::byte* const source = bytes > 0 ? storage.data() + operand.offset() * item_size(operand.dtype) : nullptr;
  // Many ops may read the same array, as the layers of a graph network read its edges.
  for (const SharedCopy& each : copies_) {
    const Storage& earlier = *tracked_[each.place].storage;
    if (each.source == source && each.dtype == operand.dtype && earlier.bytes() == bytes &&
        std::memcmp(earlier.data(), source, bytes) == 0) {
      return each.place;
    }
  }
  const auto copy = make_ref<Storage>(bytes);
  std::copy_n(source, bytes, copy->data());
  const int32_t place = track(*copy, operand.dtype, 0);
  if (bytes > kLargestSmallInput) {
    if (copies_.size() == kMostRememberedCopies) copies_.erase(copies_.begin());
    copies_.push_back({source, operand.dtype, place});
  }
  return place;
}

// A write to the whole of a lazy tensor is recorded as a new value in new memory, which leaves the old one free to be
// fused away or recomputed.
bool Segment::can_replace(const Call& call, const TensorMeta& meta) const {
  const KernelForm::Kind kind = call.op.form.kind;
  if (!call.in_place || (kind != KernelForm::formula && kind != KernelForm::convert)) return false;
  const Tensor& target = call.input(0);
  const Storage& storage = *target.impl()->storage;
  return storage.capture().producer == recorder_ && meta.dtype == target.dtype() && target.geometry().offset == 0 &&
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
    track_lazy(result.impl()->storage, trace_.add_result(graph::kNone, result.dtype(), result.geometry(), 0));
  }
}

void Segment::track_lazy(const Ref<Storage>& storage, ValueId value) {
  detail::CaptureState& state = storage->capture();
  state.producer.store(recorder_, std::memory_order_relaxed);
  state.value = static_cast<int32_t>(tracked_.size());
  state.pending_uses.store(1, std::memory_order_relaxed);
  state.pending_writes.store(1, std::memory_order_relaxed);
  tracked_.push_back({.storage = storage, .value = value, .written = true});
}

// `track_operand` has copied memory that has external references, and the copy starts at the tensor's offset.
int64_t Segment::origin_for(const Elements& operand, int32_t place) const {
  return operand.storage->capture().external_refs > 0 ? operand.traced_offset() : tracked_[place].origin;
}

Segment::Operands Segment::track_operands(const Call& call, bool has_prototype) {
  Operands operands;
  for_each_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    if (position == 0 && has_prototype) {
      operands.push_back(kPrototype);
    } else {
      operands.push_back(tensor.impl()->is_number ? kNumber : track_operand(Elements::of(tensor)));
    }
  });
  return operands;
}

void Segment::record_arguments(const Call& call, const Operands& operands) {
  const int32_t* next = operands.begin();
  for (size_t i = 0; i < call.args.size(); ++i) {
    trace_.add_argument(call.args[i], passing_of(call.op, i, call.args[i]));
    for (const Tensor& tensor : call.args[i].tensors()) {
      const Geometry& geometry = tensor.geometry();
      const int32_t place = *next++;
      if (place == kNumber) {
        trace_.add_number(*detail::number_in(tensor));
      } else if (place == kPrototype) {
        trace_.add_operand(graph::kNone, real_dtype(tensor.dtype()), geometry, geometry.offset.value());
      } else {
        trace_.add_operand(tracked_[place].value, tensor.dtype(), geometry, origin_for(Elements::of(tensor), place));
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

Tensors Segment::record(const BoundPass& bound) {
  const TracedPass& pass = *bound.traced;
  SmallVector<Trace::Binding, 32> bindings;
  bindings.reserve(bound.inputs.size());
  for (size_t i = 0; i < bound.inputs.size(); ++i) {
    const Elements& input = bound.inputs[i];
    const int32_t place = track_operand(input);
    bindings.push_back(
        {tracked_[place].value, input.traced_offset() - origin_for(input, place) + pass.inputs[i].origin});
  }
  for (SavedValues* values : bound.sources) consumed_.emplace_back(values)->postpone_releases();
  const ValueId first_made = trace_.include(pass.trace, {bindings.data(), bindings.size()});
  trace_.scalars.insert(trace_.scalars.end(), pass.scalars.begin(), pass.scalars.end());
  const size_t first_place = tracked_.size();
  for (const TracedPass::Made& made : pass.made) track_lazy(Storage::lazy(made.bytes), first_made + made.rank);
  Tensors results(pass.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const TracedPass::Result& result = pass.results[i];
    if (result.made != graph::kNone)
      results[i] = graph::Memory{tracked_[first_place + result.made].storage}.tensor(result.geometry, result.dtype);
  }
  return results;
}

Trace::Choice Segment::offer_alternative(const Tensor& result, const Tensor& alternative) {
  ValueId& value = tracked_[find(*result.impl()->storage)].value;
  const Trace::Choice choice = trace_.add_choice(
      value, result.dtype(), result.geometry(), value_in(*alternative.impl()->storage), alternative.geometry());
  value = choice.made;
  return choice;
}

void Segment::save_stand_ins() {
  if (std::ranges::none_of(saved_, [](const Ref<LazySavedTensor>& saved) { return saved->can_be_replaced(); })) return;
  // The references that this segment and the built-in ops' saved tensors hold. A custom function may write to what it
  // has saved, and the pullbacks would have to see that.
  std::vector<uint32_t> own_references(tracked_.size(), 1);
  std::vector<bool> is_exposed(tracked_.size());
  for (const Ref<LazySavedTensor>& saved : saved_) {
    const detail::CaptureState& state = saved->storage().capture();
    if (state.producer != recorder_) continue;
    ++own_references[state.value];
    if (saved->is_exposed()) is_exposed[state.value] = true;
  }
  std::vector<std::pair<LazySavedTensor*, bool>> replaced;
  for (const Ref<LazySavedTensor>& saved : saved_) {
    const Storage& storage = saved->storage();
    const int32_t place = storage.capture().value;
    if (saved->can_be_replaced() && saved->use_count() > 1 && storage.capture().producer == recorder_ &&
        !is_exposed[place] && !saved->is_stale()) {
      replaced.emplace_back(saved.get(), storage.use_count() > own_references[place]);
    }
  }
  for (const auto& [saved, program_keeps] : replaced) saved->replace(program_keeps);
}

void Segment::save(Ref<LazySavedTensor> saved) {
  if (!touches(saved->storage())) saved->storage().check_materialized();
  saved_.push_back(std::move(saved));
}

size_t Segment::saved_bytes() const {
  size_t bytes = 0;
  for (const Ref<LazySavedTensor>& saved : saved_) {
    if (saved->use_count() > 1 && saved->storage().capture().producer == recorder_) bytes += saved->storage().bytes();
  }
  return bytes;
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
  for (const Tracked& each : tracked_) {
    const Storage& root = each.storage->root();
    if (each.is_input && root.use_count() == 1 && each.storage->use_count() == 1)
      (root.bytes() > kLargestSmallInput ? large : small) += root.bytes();
  }
  return small + std::min(large, allocated - least_allocated_) >= kMostRetainedBytes;
}

const std::vector<graph::Memory>& Segment::seal() {
  for (const Ref<SavedValues>& values : consumed_) {
    if (values->use_count() > 1) values->resume_releases();
  }
  consumed_.clear();
  std::erase_if(saved_, [](const Ref<LazySavedTensor>& saved) { return saved->use_count() == 1; });
  for (const Ref<LazySavedTensor>& saved : saved_) {
    // A stale saved tensor keeps its storage for the error that it will raise.
    if (saved->is_stale()) continue;
    const int64_t offset = saved->elements().traced_offset();
    const Tracked& memory = tracked_[track(saved->storage(), saved->dtype(), offset)];
    trace_.add_saved(memory.value, saved->dtype(), saved->geometry(), memory.origin, saved->is_exposed());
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
  return inputs_;
}

void Segment::materialize(Tracked& lazy, Ref<Storage>& made) {
  lazy.storage->materialize(*made);
  release(lazy);
  made = std::move(lazy.storage);
}

graph::Frame Segment::run(const std::shared_ptr<const Plan>& plan,
                          const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack) {
  graph::Frame frame = plan->run(inputs_, trace_.scalars, trace_.lines);
  for (Tracked& each : tracked_) {
    if (each.storage && !each.is_input) materialize(each, frame.memory(each.value).storage);
  }
  if (!saved_.empty()) {
    const auto kept = [&](ValueId value) { return frame.memory(value); };
    const auto values = make_ref<SavedValues>(plan, kept, trace_.scalars, pack);
    for (size_t i = 0; i < saved_.size(); ++i) saved_[i]->resolve(values, i);
  }
  return frame;
}

}  // namespace pullback::capture
