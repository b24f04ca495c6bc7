// A compiled function's state.
#pragma once

#include <atomic>

#include "pullback/compiler/capture/known_passes.h"
#include "pullback/compiler/plan/explainer.h"
#include "pullback/compiler/plan/plan_cache.h"
#include "pullback/core/dispatch/recorder.h"

namespace pullback::capture {

/// Set by `compiler::set_stance` and `compiler::reset`.
struct GlobalSettings {
  std::atomic<Stance> stance = Stance::compile;
  std::atomic<uint64_t> resets = 0;
};

extern constinit GlobalSettings global_settings;

class Site final : public detail::CaptureSite {
 public:
  /// If `explained` is set, the site reports each segment that it runs to its `explainer`.
  Site(const CompileOptions& options, bool explained);

  void call(FunctionRef<void()> function);
  void capture_backward(FunctionRef<void()> pass) override;

  const CompileOptions& options() const { return options_; }
  PlanCache& plans() { return plans_; }
  KnownPasses& passes() { return passes_; }
  /// Null unless the site was made with `explained`.
  Explainer* explainer() const { return explainer_.get(); }

 private:
  bool should_capture();

  CompileOptions options_;
  PlanCache plans_;
  KnownPasses passes_;
  std::unique_ptr<Explainer> explainer_;
  std::atomic<uint64_t> resets_seen_ = global_settings.resets.load();
  std::atomic<bool> warned_ = false;
};

}  // namespace pullback::capture
