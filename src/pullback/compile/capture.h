// Records a call or a backward pass, and runs what it has recorded whenever a value is needed.
#pragma once

#include "pullback/compile/segment.h"
#include "pullback/compile/site.h"

namespace pullback::capture {

/// It is also the innermost saved-tensor hooks, so hooks outside it see only what crosses the cut.
class Capture final : public detail::Recorder, autograd::SavedTensorHooks {
 public:
  Capture(Site& site, Direction direction) : site_(&site), direction_(direction) {}

  /// The thread's recorder, or null.
  static Capture* current();

  /// Runs `body`, and then whatever that has deferred, also if it throws.
  void run(FunctionRef<void()> body);

  /// Whether another compiled function that is called now can join this trace. It cannot under other hooks: a
  /// checkpoint must see it save the same tensors in both of its runs.
  bool absorbs_calls() const { return is_innermost(); }

  /// Runs what has been deferred.
  void flush(std::string_view reason);
  /// The same for a reason that lies in the user's code, which `fullgraph` refuses.
  void break_graph(std::string_view reason);

  std::optional<Tensors> defer(const Call& call, detail::TensorMetas& results) override;
  void settle(const Storage& storage) override;
  detail::CaptureSite& site() override { return *site_; }

 private:
  Ref<autograd::Packed> pack(const Tensor& tensor) override { return segment_->save(tensor, !has_outer()); }
  bool takes(const Tensor& tensor, bool for_user) const override;
  bool is_internal() const override { return true; }

  /// An empty reason means that the body has ended.
  void run_segment(std::string_view reason, bool unwinding);

  Ref<Site> site_;
  Direction direction_;
  std::unique_ptr<Segment> segment_ = std::make_unique<Segment>(*this);
};

}  // namespace pullback::capture
