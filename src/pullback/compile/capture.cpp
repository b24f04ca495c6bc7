#include "pullback/compile/capture.h"

#include "pullback/core/host.h"
#include "pullback/core/thread_state.h"

namespace pullback::capture {
namespace {

using detail::TensorMetas;

/// Bounds the memory of a trace, and the time until it starts to run.
constexpr size_t kMostCallsInSegment = 1 << 16;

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
    // An error from this is of an earlier call, and so takes the place of the body's, as it would in eager mode.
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

std::optional<Tensors> Capture::defer(const Call& call, TensorMetas& results) {
  if (!results.empty() && results[0].is_number) {
    if (any_tensor(
            call.args, [&](size_t, const Tensor& tensor) { return segment_->changes(*tensor.impl()->storage); })) {
      break_graph("what follows depends on the value of a tensor");
    }
    return std::nullopt;
  }
  if (!Segment::can_defer(call)) {
    flush("an op uses memory that is shared with other code, such as NumPy");
    return std::nullopt;
  }
  if (segment_->trace().call_count() >= kMostCallsInSegment) flush("the trace has reached its greatest length");
  return segment_->record(call, results);
}

void Capture::settle(const Storage& storage) {
  if (segment_->touches(storage)) break_graph("the values of a tensor are read from its memory");
}

// Users' code expects back the very object that it saved, which a tensor that exists already can be.
bool Capture::takes(const Tensor& tensor, bool for_user) const {
  if (current() != this || tensor.impl()->wrapper || tensor.device() != Device::cpu) return false;
  return !for_user || tensor.impl()->storage->capture().promised || has_outer();
}

void Capture::run_segment(std::string_view reason, bool unwinding) {
  if (segment_->is_empty()) return;
  const std::unique_ptr<Segment> segment = std::exchange(segment_, std::make_unique<Segment>(*this));
  const Scoped suspended(detail::thread_state.recorder, nullptr);
  const Scoped ordinary_memory(detail::thread_state.inference, false);
  segment->seal();

  const Stance stance = direction_ == Direction::forward ? global_settings.stance.load() : Stance::compile;
  const auto [plan, novelty] =
      site_->plans().find(segment->trace(), segment->sizes_vary(), !unwinding && stance == Stance::compile);
  Explainer* explainer = site_->explainer();
  if (explainer != nullptr) explainer->begin(*plan, direction_, reason, novelty, segment->inputs());
  const auto pack = [this](const Tensor& tensor) { return pack_outside(tensor); };
  const FunctionRef<Ref<autograd::Packed>(const Tensor&)> hooks = pack;
  graph::Frame frame = segment->run(plan, has_outer() ? &hooks : nullptr);
  if (explainer != nullptr) explainer->end(*plan, frame);

  if (stance == Stance::fail_on_recompile && !novelty.empty() && !unwinding) {
    fail("the stance is fail_on_recompile, and the call{} needs a recompilation: {}", at_users_line(), novelty);
  }
}

}  // namespace pullback::capture
