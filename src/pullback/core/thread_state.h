// The settings of the calling thread that decide what happens to an op.
#pragma once

#include <cstdint>
#include <optional>

#include "pullback/base/dtype.h"
#include "pullback/base/scoped.h"

namespace pullback {

class Mode;

namespace autograd::detail {
class Observer;
}

namespace detail {

class Level;
class Recorder;

struct ThreadState {
  bool grad_enabled = true;
  bool inference = false;
  bool below_autograd = false;  ///< Set while a mode or a subclass handles a call that autograd has already seen.
  bool trusts_indices = false;  ///< See `TrustedIndices`.
  std::optional<DType> autocast;
  uint32_t dual_level = 0;  ///< Identifies the dual level whose tangents are valid; 0 for none.
  Level* level = nullptr;   ///< The innermost transform.
  Mode* mode = nullptr;     ///< The innermost mode.
  Recorder* recorder = nullptr;
  autograd::detail::Observer* observer = nullptr;  ///< The observer of the innermost running checkpoint.
};

extern constinit thread_local ThreadState thread_state;

/// Declares that, within its scope, ops get only indices that the library has made or has already checked. Capture then
/// need not compute the indices early to find out whether an op will throw.
struct TrustedIndices : Scoped<bool> {
  TrustedIndices() : Scoped(thread_state.trusts_indices, true) {}
};

}  // namespace detail

inline bool is_grad_enabled() { return detail::thread_state.grad_enabled; }
inline bool is_inference_mode_enabled() { return detail::thread_state.inference; }

/// Turns the recording of gradients on or off for one scope.
struct GradMode : Scoped<bool> {
  explicit GradMode(bool enabled) : Scoped(detail::thread_state.grad_enabled, enabled) {}
};

struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

/// Like `NoGrad`, and tensors made within it can never be saved for backward or changed outside it.
class InferenceMode {
 public:
  explicit InferenceMode(bool enabled = true) : grad_(!enabled), inference_(detail::thread_state.inference, enabled) {}

 private:
  GradMode grad_;
  Scoped<bool> inference_;
};

}  // namespace pullback
