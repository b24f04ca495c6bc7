#include "pullback/compiler/capture/site.h"

#include "pullback/compiler/capture/capture.h"
#include "pullback/core/host.h"

namespace pullback::capture {

constinit GlobalSettings global_settings;

Site::Site(const CompileOptions& options, bool explained)
    : options_(options), plans_(options, explained), explainer_(explained ? std::make_unique<Explainer>() : nullptr) {
  check<ValueError>(options.memory_budget >= 0 && options.memory_budget <= 1,
                    "compile: the activation memory budget must be from 0 to 1, got {}", options.memory_budget);
}

bool Site::should_capture() {
  if (const uint64_t resets = global_settings.resets; resets_seen_.exchange(resets) != resets) {
    plans_.clear();
    passes_.clear();
    warned_ = false;
  }
  if (global_settings.stance == Stance::force_eager) return false;
  if (!plans_.is_full()) return true;
  if (!warned_.exchange(true)) {
    detail::host.warn(fmt::format(
        "a compiled function has made {} different traces, so it runs eagerly from now on; explain() shows how they "
        "differ",
        PlanCache::kMostStructures));
  }
  return false;
}

void Site::call(FunctionRef<void()> function) {
  Capture* outer = Capture::current();
  if ((outer != nullptr && outer->absorbs_calls()) || !should_capture()) {
    function();
    return;
  }
  if (outer != nullptr) outer->flush("a compiled function is called under saved-tensor hooks or a checkpoint");
  Capture(*this, Direction::forward).run(function);
}

void Site::capture_backward(FunctionRef<void()> pass) {
  if (explainer_) explainer_->ran_backward = true;
  if (Capture::current() != nullptr || !should_capture()) {
    pass();
  } else {
    Capture(*this, Direction::backward).run(pass);
  }
}

}  // namespace pullback::capture
