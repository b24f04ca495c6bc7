// Records a call or a backward pass, and runs what it has recorded whenever a value is needed.
//
// `capture/` is the lowest layer of the dispatch chain. Instead of running a kernel, it appends the call to a `Segment`
// and returns lazy tensors, which have a shape but no memory. The segment runs when the function returns or something
// needs a value. The user's code and all the layers above run as in eager mode, which is why compiled code is never
// stale.
//
// Autograd still builds its tape, but holds a `LazySavedTensor` for each tensor that it saves. After a segment has run,
// `SavedValues` holds what the partitioner chose to keep, and recomputes the rest when the backward pass asks. A `Site`
// is the state of one compiled function.
#pragma once

#include "pullback/compiler/capture/segment.h"
#include "pullback/compiler/capture/site.h"
#include "pullback/compiler/capture/threads.h"
#include "pullback/compiler/idioms/recognizer.h"

namespace pullback::capture {

/// The `Recorder` of one compiled call or backward pass. It also installs itself as the innermost saved-tensor hooks,
/// so the user's hooks outside it see only the values that the partitioner keeps.
class Capture final : public detail::Recorder, autograd::SavedTensorHooks {
 public:
  Capture(Site& site, Direction direction) : site_(&site), direction_(direction) {}

  /// The thread's recorder, or null.
  static Capture* current();

  /// Runs `body` under this capture, and then runs what it has deferred, even if `body` throws.
  void run(FunctionRef<void()> body);

  /// Whether another compiled function that is called now can join this trace. It cannot if other saved-tensor hooks
  /// have been installed since, because those would decide what is saved.
  bool absorbs_calls() const { return is_innermost(); }

  /// Runs what has been deferred.
  void flush(std::string_view reason);
  /// A `flush` that the user's code has caused. It throws under `fullgraph`.
  void break_graph(std::string_view reason);
  /// Flushes if another thread's use of this memory must come after the deferred ops. That other thread calls this,
  /// with this capture's lock held.
  void yield(const Storage& storage, detail::Use use);

  std::optional<Tensors> defer(const Call& call, detail::TensorMetas& results) override;
  void flush_uses_of(const Storage& storage) override;
  detail::CaptureSite& site() override { return *site_; }
  Tensors recognize(const Call& call, Tensors (*layer)(const Call&)) override;
  void before_backward() override;
  std::optional<Tensors> defer_pass(const autograd::detail::PlainPass& pass, TensorList seeds) override;

 private:
  Ref<autograd::Packed> pack(const Tensor& tensor) override { return pack_as(tensor, {}); }
  Ref<autograd::Packed> pack_as(const Tensor& tensor, Manner manner) override;
  bool takes(const Tensor& tensor, bool for_user) const override;
  bool is_internal() const override { return true; }
  /// A fused op reads other operands for each gradient than its spelling does, so no later write may reach it.
  bool preserves_inputs() const override { return recognizer_.is_fusing(); }

  Ref<autograd::Packed> save(const Tensor& tensor, Manner manner);
  bool must_wait(const Storage& storage, detail::Use use) const;
  void wait_for_other_threads(const Call& call) const;
  bool is_independent(const Call& call) const;
  bool passes(const detail::ValueCheck& check, Args args);
  void take_snapshots(const Call& call);

  void settle_idioms();
  void save_stand_ins();

  /// An empty reason means that the body has ended.
  void run_segment(std::string_view reason, bool unwinding);

  Ref<Site> site_;
  Direction direction_;
  /// Whether another thread has forced a flush. Where that splits the graph depends on timing, so the pieces would not
  /// recur and are not compiled.
  std::atomic<bool> has_yielded_ = false;
  idioms::Recognizer recognizer_{site_->options().memory_budget};
  /// Set while the ops of stand-ins are recorded, which go straight to the segment.
  bool is_sealing_ = false;
  Segment::Pointer segment_ = Segment::make(*this);
  OpenCapture open_{*this};
};

}  // namespace pullback::capture
