// Anomaly mode: each node remembers where it was made, and a backward pass stops at the first NaN.
#pragma once

#include <atomic>
#include <string>

#include "pullback/autograd/node.h"

namespace pullback::autograd {

struct alignas(2) AnomalyDetection {
  bool enabled = false;
  bool check_nan = true;
};

namespace detail {

extern constinit std::atomic<AnomalyDetection> anomaly_setting;

std::string current_stack_trace();

/// Calls `Node::run`. If the node throws or returns a NaN, this warns with the stack trace of its forward call.
Tensors run_checking_anomalies(Node& node, TensorList grads, EdgeMask wanted);

}  // namespace detail

/// One setting serves all threads.
inline AnomalyDetection anomaly_detection() { return detail::anomaly_setting.load(std::memory_order_relaxed); }
inline void set_anomaly_detection(AnomalyDetection setting) { detail::anomaly_setting = setting; }

}  // namespace pullback::autograd
