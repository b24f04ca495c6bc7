// The backward passes that a compiled function has seen.
#pragma once

#include "pullback/compiler/capture/traced_pass.h"
#include "pullback/compiler/plan/recently_used.h"

namespace pullback::capture {

class KnownPasses {
 public:
  /// Finds the trace of a pass, or makes it. Returns nothing if the pass has to run node by node. No other thread may
  /// be capturing.
  std::optional<BoundPass> bind(const autograd::detail::PlainPass& pass, TensorList seeds, detail::CaptureSite& site);
  void clear();

 private:
  struct Known {
    std::shared_ptr<const TracedPass> traced;        ///< Null if the pass cannot be traced.
    std::vector<std::shared_ptr<const Plan>> plans;  ///< The key holds their addresses.
  };

  std::shared_ptr<const TracedPass> find(const autograd::detail::PlainPass& pass, const BoundPass& bound,
                                         detail::CaptureSite& site);

  std::mutex mutex_;
  RecentlyUsed<Known> known_;
  std::vector<int64_t> key_;  ///< Kept for its capacity.
};

}  // namespace pullback::capture
