#include "pullback/compile/segment.h"

#include <cstring>

#include "pullback/core/host.h"
#include "pullback/sym/shape_math.h"

namespace pullback::capture {
namespace {

using detail::TensorMeta, detail::TensorMetas, detail::KernelForm, detail::ParamType, detail::is_written;

/// The most bytes of shared memory that are copied, so that an op which reads them can wait.
constexpr int64_t kLargestSharedCopy = 4 << 20;
constexpr size_t kMostHoardedBytes = 64 << 20;
/// `allocated_bytes` counts every larger one.
constexpr size_t kLargestSmallInput = 32 << 10;

int64_t spanned_bytes(const Tensor& tensor) {
  return memory_span(tensor.shape(), tensor.geometry().strides).value() * item_size(tensor.dtype());
}

/// Whether an argument is passed to each run instead of being part of the trace: a rate, a filler, a seed.
bool varies(const Op& op, size_t position, const Arg& arg) {
  const ParamType type = op.params()[position].type;
  return type == ParamType::real || type == ParamType::scalar || arg.kind() == Arg::Kind::real ||
         (op.is_random && type == ParamType::integer);
}

}  // namespace

Segment::~Segment() {
  for (Watched& each : watched_) {
    if (each.storage) release(each);
  }
}

void Segment::release(Watched& memory) {
  detail::CaptureState& state = memory.storage->capture();
  const bool is_broken = !memory.is_input && state.promised;
  if (!memory.is_input) state.promiser.store(nullptr, std::memory_order_release);
  if (memory.written) --state.writers;
  if (!is_broken) --state.watchers;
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
           (is_written(call, position) || spanned_bytes(tensor) > kLargestSharedCopy);
  });
}

int32_t Segment::watch(Storage& storage, DType dtype, int64_t offset) {
  if (const int32_t known = find(storage); known != graph::kNone) return known;
  storage.check_kept_promise();
  sizes_vary_ |= storage.capture().sizes_vary;
  ++storage.capture().watchers;
  unaudited_bytes_ += storage.bytes();
  watched_.push_back({Ref(&storage), trace_.add_input(dtype), offset, true});
  return input_places_[&storage.root()] = static_cast<int32_t>(watched_.size()) - 1;
}

int32_t Segment::watch_operand(const Tensor& tensor) {
  Storage& storage = *tensor.impl()->storage;
  const int64_t offset = tensor.geometry().offset.value();
  if (storage.capture().exposures == 0) return watch(storage, tensor.dtype(), offset);
  const auto copy = make_ref<Storage>(spanned_bytes(tensor));
  if (copy->bytes() > 0) std::memcpy(copy->data(), storage.data() + offset * item_size(tensor.dtype()), copy->bytes());
  sizes_vary_ |= storage.capture().sizes_vary;
  return watch(*copy, tensor.dtype(), 0);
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
  if (!std::exchange(memory.written, true)) ++memory.storage->capture().writers;
}

void Segment::record_placeholder(const Tensor& result) {
  detail::CaptureState& state = result.impl()->storage->capture();
  state.promiser.store(&recorder_, std::memory_order_relaxed);
  state.value = static_cast<int32_t>(watched_.size());
  state.watchers.store(1, std::memory_order_relaxed);
  state.writers.store(1, std::memory_order_relaxed);
  watched_.push_back({.storage = result.impl()->storage,
                      .value = trace_.add_result(graph::kNone, result.dtype(), result.geometry(), 0),
                      .written = true});
}

Tensors Segment::record(const Call& call, TensorMetas& metas, bool can_fail) {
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
  if (can_fail) trace_.lines.push_back(detail::host.source_line());

  trace_.begin_call(op, call.in_place && !replaces, operand_dtype, can_fail, written > 0 ? written : results.size());
  const int32_t* place = places.begin();
  for (size_t i = 0; i < call.args.size(); ++i) {
    trace_.add_argument(call.args[i], varies(op, i, call.args[i]));
    for (const Tensor& tensor : call.args[i].tensors()) {
      const Geometry& geometry = tensor.geometry();
      if (const int32_t own = *place++; own != graph::kNone) {
        const bool is_copy = tensor.impl()->storage->capture().exposures > 0;
        trace_.add_operand(watched_[own].value, geometry, is_copy ? geometry.offset.value() : watched_[own].origin);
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

void Segment::save(Ref<Slot> slot) {
  if (!touches(slot->storage())) slot->storage().check_kept_promise();
  slots_.push_back(std::move(slot));
}

// A backward pass also leaves the segment as the last holder of much memory, but allocates none, and running it in
// pieces would gain nothing. So large inputs count only as far as the process has grown, which small ones do not show.
bool Segment::hoards() {
  if (unaudited_bytes_ < kMostHoardedBytes / 4) return false;
  unaudited_bytes_ = 0;
  const size_t allocated = allocated_bytes();
  least_allocated_ = std::min(least_allocated_, allocated);
  size_t small = 0, large = 0;
  for (const auto& [root, place] : input_places_) {
    if (root->use_count() == 1 && watched_[place].storage->use_count() == 1)
      (root->bytes() > kLargestSmallInput ? large : small) += root->bytes();
  }
  return small + std::min(large, allocated - least_allocated_) >= kMostHoardedBytes;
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
    // What others can reach stays watched until the run has ended, so that their threads wait for it.
    const bool is_private = each.storage->use_count() == 1 && each.storage->root().use_count() == 1;
    if (each.is_input) inputs_.push_back({each.storage, each.origin});
    if (!is_private) continue;
    if (each.is_input) release(each);
    each.storage = nullptr;
  }
}

void Segment::fulfil(Watched& placeholder, Ref<Storage>& made) {
  placeholder.storage->fulfil(*made);
  release(placeholder);
  made = std::move(placeholder.storage);
}

graph::Frame Segment::run(const std::shared_ptr<const Plan>& plan,
                          const FunctionRef<Ref<autograd::Packed>(const Tensor&)>* pack) {
  graph::Frame frame(plan->graph(), inputs_, trace_.scalars);
  plan->run(frame, trace_.lines);
  for (Watched& each : watched_) {
    if (each.storage && !each.is_input) fulfil(each, frame.memory(each.value).storage);
  }
  if (!slots_.empty()) {
    const auto crossing = make_ref<Crossing>(plan, frame, trace_.scalars, pack);
    for (size_t i = 0; i < slots_.size(); ++i) slots_[i]->resolve(crossing, i);
  }
  return frame;
}

}  // namespace pullback::capture
