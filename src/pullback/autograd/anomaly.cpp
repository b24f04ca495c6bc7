#include "pullback/autograd/anomaly.h"

#include <execinfo.h>
#include <array>
#include <cstdlib>

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/host.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/sum.h"

namespace pullback::autograd::detail {
namespace {

using pullback::detail::LevelWrapper, pullback::detail::as_lifted;

using pullback::detail::host;

std::string origin_of(const Node& node) {
  const bool known = node.extras() != nullptr && !node.extras()->forward_trace.empty();
  return known ? "Traceback of the forward call that made it:\n" + node.extras()->forward_trace
               : "Its forward call is unknown: it ran before anomaly mode was turned on.";
}

bool holds_nan(const Tensor& grad) {
  if (const LevelWrapper* lifted = as_lifted(grad)) return holds_nan(lifted->value);
  if (grad.device() == Device::meta && !is_dispatching_subclass(grad)) return false;
  // A sparse tensor is tested through its sum, which is NaN if any element is.
  return any(isnan(grad.layout() == Layout::strided ? grad : grad.sum())).item<bool>();
}

}  // namespace

constinit std::atomic<AnomalyDetection> anomaly_setting = AnomalyDetection{};

std::string current_stack_trace() {
  if (host.stack_trace != nullptr) return host.stack_trace();
  std::array<void*, 32> frames{};
  const int count = backtrace(frames.data(), frames.size());
  const std::unique_ptr<char*[], void (*)(void*)> symbols(backtrace_symbols(frames.data(), count), std::free);
  std::string trace;
  for (int i = count - 1; symbols && i > 0; --i) trace += fmt::format("  {}\n", symbols[i]);
  return trace;
}

Tensors run_checking_anomalies(Node& node, TensorList grads, EdgeMask wanted) {
  try {
    Tensors made = node.run(grads, wanted);
    for (size_t i = 0; anomaly_detection().check_nan && i < made.size(); ++i) {
      if (made[i].defined() && holds_nan(made[i]))
        fail("Function '{}' returned nan values in its {}th output", node.name(), i);
    }
    return made;
  } catch (...) {
    // The exception may be the user's own, so it keeps its type and text.
    host.warn(fmt::format("Error detected in {}. {}", node.name(), origin_of(node)));
    throw;
  }
}

}  // namespace pullback::autograd::detail
