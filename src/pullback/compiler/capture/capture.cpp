#include "pullback/compiler/capture/capture.h"

#include "pullback/autograd/engine/engine.h"
#include "pullback/compiler/capture/value_checks.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/core/host.h"
#include "pullback/core/thread_state.h"

namespace pullback::capture {
namespace {

using detail::TensorMetas, detail::Use;

/// Bounds the memory of a trace, and the time until it starts to run.
constexpr size_t kMostCallsInSegment = 1 << 16;

Use use_of(const Call& call, size_t position) { return detail::is_written(call, position) ? Use::write : Use::read; }

std::string at_users_line() {
  const std::string line = detail::host.source_line();
  return line.empty() ? line : " at " + line;
}

}  // namespace

Capture* Capture::current() { return static_cast<Capture*>(detail::thread_state.recorder); }

void Capture::run(FunctionRef<void()> body) {
  const Scoped recording(detail::thread_state.recorder, this);
  const autograd::SavedTensorHooksScope saving(*this);
  try {
    body();
  } catch (...) {
    // If the deferred calls throw, their error replaces the body's: in eager mode it would have come first.
    run_segment("an exception", true);
    throw;
  }
  run_segment({}, false);
}

void Capture::flush(std::string_view reason) { run_segment(reason, false); }

void Capture::break_graph(std::string_view reason) {
  if (direction_ == Direction::forward && site_->options().fullgraph) {
    fail(
        "compile(fullgraph=True): the graph would break{}, because {}. Move that out of the function, or allow graph "
        "breaks",
        at_users_line(), reason);
  }
  flush(reason);
}

void Capture::yield(const Storage& storage, Use use) {
  if (!must_wait(storage, use)) return;
  has_yielded_ = true;
  flush("another thread uses a tensor");
}

/// Whether a use of the memory has to come after this segment.
bool Capture::must_wait(const Storage& storage, Use use) const {
  return use == Use::write ? segment_->touches(storage) : segment_->changes(storage);
}

// Runs the segments of other threads that must precede this call. This capture's lock is released first, because two
// threads that each held their own lock while waiting for the other's would deadlock.
void Capture::wait_for_other_threads(const Call& call) const {
  for (size_t i = 0; i < call.args.size(); ++i) {
    const Use use = use_of(call, i);
    for (const Tensor& tensor : call.args[i].tensors()) {
      const Storage& storage = *tensor.impl()->storage;
      auto lock = open_.lock();
      const uint32_t recorders = use == Use::write ? storage.capture().pending_uses : storage.capture().pending_writes;
      const bool others = recorders > (must_wait(storage, use) ? 1U : 0U);
      lock.unlock();
      if (others) detail::flush_other_threads(storage, use);
    }
  }
}

/// Whether the call could run ahead of all that has been deferred.
bool Capture::is_independent(const Call& call) const {
  return !any_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    const bool is_prototype = position == 0 && call.op.first_is_prototype && !call.in_place;
    return !is_prototype && must_wait(*tensor.impl()->storage, use_of(call, position));
  });
}

/// Runs an op's value check now, after flushing if the values to be checked have yet to be computed.
bool Capture::passes(const detail::ValueCheck& check, Args args) {
  const auto is_pending = [&](const Tensor& tensor) { return segment_->changes(*tensor.impl()->storage); };
  if (std::ranges::any_of(args[check.position].tensors(), is_pending)) flush("an op checks values that are computed");
  const Scoped suspended(detail::thread_state.recorder, nullptr);
  const FlushedScope settled;
  return check.passes(args);
}

/// Copies the pending snapshots of the memory that the call will write, before the write is recorded.
void Capture::take_snapshots(const Call& call) {
  const auto for_each_target = [&](FunctionRef<void(const Storage&)> visit) {
    for (size_t i = 0; i < call.args.size(); ++i) {
      if (use_of(call, i) != Use::write) continue;
      for (const Tensor& target : call.args[i].tensors()) {
        if (target.impl()->storage->capture().awaits_snapshot) visit(*target.impl()->storage);
      }
    }
  };
  // Flush first, because running the segment can request a new snapshot of any target.
  for_each_target([&](const Storage& target) {
    if (segment_->changes(target) && detail::Snapshot::is_awaited(target)) flush("a recomputed value is written to");
  });
  for_each_target([](const Storage& target) { detail::take_snapshot(target); });
}

/// Records the call, unless it must run at once. It must if its result is a plain number, if it is arithmetic on a
/// few integers, if it uses memory with external references that cannot be copied, or if it is going to throw.
std::optional<Tensors> Capture::defer(const Call& call, TensorMetas& results) {
  if (is_sealing_) return segment_->record(call, results, false);
  if (!OpenCapture::is_alone()) wait_for_other_threads(call);
  const auto lock = open_.lock();
  if (!results.empty() && results[0].is_number) {
    if (!is_independent(call)) break_graph("what follows depends on the value of a tensor");
    return std::nullopt;
  }
  if (is_index_arithmetic(call, results) && is_independent(call)) return std::nullopt;
  if (!Segment::can_defer(call)) {
    flush("an op uses memory that is shared with other code, such as NumPy");
    return std::nullopt;
  }
  const detail::ValueCheck check = value_check_of(call, results);
  if (check.passes != nullptr && !detail::thread_state.trusts_indices && !passes(check, call.args)) {
    flush("an op refuses its operands");
    return std::nullopt;
  }
  if (segment_->trace().call_count() >= kMostCallsInSegment) flush("the trace has reached its greatest length");
  if (segment_->retains_too_much()) flush("the trace keeps too much memory alive");
  if (call.in_place || call.op.writes_arguments()) take_snapshots(call);
  // Indices have been checked, now or in the forward pass, so their ops may be fused and moved like any other.
  return segment_->record(call, results, call.op.checks_values && check.passes == nullptr);
}

void Capture::flush_uses_of(const Storage& storage) {
  const auto lock = open_.lock();
  if (segment_->touches(storage)) break_graph("the values of a tensor are read from its memory");
}

// A checkpoint's two runs must save the same tensors, and the user's hooks must see what the program has spelled.
Tensors Capture::recognize(const Call& call, Tensors (*layer)(const Call&)) {
  const bool looks =
      direction_ == Direction::forward && !has_yielded_ && is_innermost() && detail::thread_state.dual_level == 0 &&
      detail::thread_state.mode == nullptr && autograd::BackwardPass::current() == nullptr;
  const auto offer = [&](const Tensor& result, const Tensor& fused) -> std::optional<Trace::Choice> {
    const auto lock = open_.lock();
    const auto is_lazy = [&](const Tensor& tensor) { return tensor.impl()->storage->capture().producer == this; };
    if (has_yielded_ || !is_lazy(result) || !is_lazy(fused)) return std::nullopt;
    return segment_->offer_alternative(result, fused);
  };
  Tensors results = looks ? recognizer_.observe(call, layer, offer) : layer(call);
  if (Explainer* explainer = site_->explainer(); explainer != nullptr && !results.empty())
    explainer->note_saved_sizes(call, results[0]);
  return results;
}

// Within one graph, a value stays in memory until its last use. So if the forward pass has saved much, it runs now, and
// the cut chooses what to keep.
void Capture::before_backward() {
  constexpr size_t kLeastBytesToCut = 64 << 20;
  const auto lock = open_.lock();
  settle_idioms();
  const CompileOptions& options = site_->options();
  if (direction_ == Direction::forward && options.partitioner == Partitioner::min_cut &&
      segment_->saved_bytes() > (options.memory_budget < 1 ? 0 : kLeastBytesToCut)) {
    flush("a backward pass starts, for which less can be saved");
  }
}

// After another thread has run the segment, the choices are those of a trace that is gone.
void Capture::settle_idioms() {
  if (!has_yielded_) recognizer_.settle([&](const Trace::Choice& choice) { segment_->prefer_alternative(choice); });
}

std::optional<Tensors> Capture::defer_pass(const autograd::detail::PlainPass& pass, TensorList seeds) {
  if (!OpenCapture::is_alone()) return std::nullopt;
  const auto lock = open_.lock();
  if (segment_->trace().call_count() >= kMostCallsInSegment) return std::nullopt;
  const std::optional<BoundPass> bound = site_->passes().bind(pass, seeds, *site_);
  if (!bound || bound->traced->trace->call_count() >= kMostCallsInSegment) return std::nullopt;
  return segment_->record(*bound);
}

Ref<autograd::Packed> Capture::pack_as(const Tensor& tensor, Manner manner) {
  if (!tensor.impl()->wrapper) return through_checkpoint(tensor, save(tensor, manner));
  auto [part, wrap] = *subclass_of<Subclass>(tensor)->unwrap(tensor);
  return through_checkpoint(
      tensor, make_ref<WrappedSavedTensor>(save(part, {.for_user = manner.for_user}), std::move(wrap)));
}

Ref<autograd::Packed> Capture::save(const Tensor& tensor, Manner manner) {
  if (!OpenCapture::is_alone() && tensor.impl()->storage->capture().producer != this)
    detail::flush_other_threads(*tensor.impl()->storage, Use::read);
  const auto lock = open_.lock();
  using Holds = LazySavedTensor::Holds;
  const Holds holds =
      has_outer() || preserves_inputs() ? Holds::packed
      : manner.itself                   ? Holds::tensor
                                        : Holds::elements;
  auto saved = make_ref<LazySavedTensor>(tensor, holds, manner.for_user, open_.mutex());
  segment_->save(saved);
  return saved;
}

// A custom function expects to get back the very object that it saved. So a tensor that it saves is left to autograd,
// unless the tensor is lazy or the user's hooks would pack it anyway. Of subclasses, only lazy ones are taken.
bool Capture::takes(const Tensor& tensor, bool for_user) const {
  if (current() != this || tensor.device() != Device::cpu) return false;
  const bool is_lazy = tensor.impl()->storage->capture().is_lazy;
  if (!tensor.impl()->wrapper) return !for_user || is_lazy || has_outer();
  auto* subclass = subclass_of<Subclass>(tensor);
  return subclass != nullptr && is_lazy && !tensor.is_leaf() && subclass->unwrap(tensor).has_value();
}

void Capture::save_stand_ins() {
  const Scoped recording(detail::thread_state.recorder, this);
  const Scoped sealing(is_sealing_, true);
  const Scoped unseen(detail::thread_state.below_autograd, true);
  const Scoped no_mode(detail::thread_state.mode, nullptr);
  const Scoped no_transform(detail::thread_state.level, nullptr);
  segment_->save_stand_ins();
}

void Capture::run_segment(std::string_view reason, bool unwinding) {
  const auto lock = open_.lock();
  settle_idioms();
  if (segment_->is_empty()) return;
  const FlushedScope settled;
  if (site_->options().partitioner == Partitioner::min_cut && !has_yielded_) save_stand_ins();
  const Segment::Pointer segment = std::exchange(segment_, Segment::make(*this));
  const Scoped suspended(detail::thread_state.recorder, nullptr);
  const Scoped ordinary_memory(detail::thread_state.inference, false);
  const std::vector<graph::Memory>& inputs = segment->seal();

  const Stance stance = direction_ == Direction::forward ? global_settings.stance.load() : Stance::compile;
  const bool is_regular = !unwinding && !has_yielded_;
  const auto [plan, compile_reason] =
      site_->plans().find(segment->trace(), segment->sizes_vary(), is_regular && stance == Stance::compile);
  Explainer* explainer = site_->explainer();
  if (explainer != nullptr) explainer->begin(*plan, direction_, reason, compile_reason, inputs);
  const auto pack = [this](const Tensor& tensor) { return pack_outside(tensor); };
  const FunctionRef<Ref<autograd::Packed>(const Tensor&)> hooks = pack;
  graph::Frame frame = segment->run(plan, has_outer() ? &hooks : nullptr);
  if (explainer != nullptr) explainer->end(*plan, frame);

  if (stance == Stance::fail_on_recompile && !compile_reason.empty() && is_regular) {
    fail("the stance is fail_on_recompile, and the call{} needs a recompilation: {}", at_users_line(), compile_reason);
  }
}

}  // namespace pullback::capture
