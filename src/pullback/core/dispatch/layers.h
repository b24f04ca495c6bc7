// The interfaces of the layers that a call passes, from the top: transform levels, autograd, modes, subclasses.
//
// `dispatch.cpp` sends each call down that chain. A layer may change the call, answer it, or pass it on, and a layer
// that is not active costs one test of the thread's state or of the arguments. At the bottom, `evaluate.cpp` runs the
// op's shape rule. It then hands the call to the compiler's `Recorder` if there is one, and otherwise allocates the
// results and runs the kernel.
#pragma once

#include <typeinfo>

#include "pullback/core/op/op.h"
#include "pullback/core/region.h"
#include "pullback/core/thread_state.h"

namespace pullback {

namespace autograd {
class Function;
}

namespace detail {

/// One running transform, such as `vmap` or `grad`. It sees every call first, and hands it to the level outside it.
class Level : public RefCounted {
 public:
  /// Called while this is the innermost level.
  virtual Tensors dispatch(const Call& call) = 0;
  virtual Tensors apply(autograd::Function& function, TensorList inputs) = 0;
  virtual bool is_batching() const = 0;

  Level* outer = nullptr;
  bool finished = false;
};

/// The wrapper of a tensor that belongs to a level. `value` is what the levels outside it see.
struct LevelWrapper final : Wrapper {
  LevelWrapper(Level& level, Tensor value) : level(&level), value(std::move(value)) {}

  Ref<Level> level;
  Tensor value;
  bool captured = false;  ///< The wrapper stands for a tensor from outside the level, and lasts for one call.
};

inline const LevelWrapper* as_lifted(const Tensor& tensor) {
  return tensor.impl()->wrapper_kind == Wrapper::lifted
             ? static_cast<const LevelWrapper*>(tensor.impl()->wrapper.get())
             : nullptr;
}

/// Wraps `value` as a tensor of `level`. The result shares the value's storage, and so its version counter.
Tensor make_lifted(Level& level, const Tensor& value, Geometry geometry);

/// Strips the wrappers of finished `grad` and `jvp` levels, and returns any other tensor as it is.
Tensor unwrap_if_dead(const Tensor& tensor);

}  // namespace detail

/// Sees each primitive and fused op that the thread runs, below autograd. Ops that it calls go to the mode outside it.
class Mode {
 public:
  virtual ~Mode() = default;
  virtual Tensors dispatch(const Call& call) = 0;

  Mode* outer = nullptr;  ///< The enclosing mode. `ModeScope` and the bindings set it.
};

/// Makes a mode the innermost for one scope.
struct ModeScope : Scoped<Mode*> {
  explicit ModeScope(Mode& mode) : Scoped(detail::thread_state.mode, (mode.outer = detail::thread_state.mode, &mode)) {}
};

/// The state of a tensor that gives ops a meaning of its own, as sparse and sharded tensors do. Autograd records the
/// wrapping tensor, and none of the ops that `dispatch` calls.
class Subclass : public detail::Wrapper {
 public:
  /// Handles a call that has this tensor among its arguments. Subclasses are asked in the order of the arguments, and
  /// one that returns nothing lets the next try. The results of a view op must be new tensors.
  virtual std::optional<Tensors> dispatch(const Call& call) = 0;

  /// Whether the tensor stands for an ordinary dense value, as a DTensor does. Such a subclass supports every primitive
  /// and accepts plain tensors beside it, and `to_plain` returns the value as a plain tensor with its history.
  virtual bool is_complete() const { return false; }
  virtual Tensor to_plain(const Tensor& self) const { return self; }
  /// A tensor with the shape of `self` that is spread over processes as it is. `make` gives this process's region.
  virtual Tensor from_regions(const Tensor& self, FunctionRef<Tensor(const detail::Region&)> make) const {
    return make({self.shape().copy()});
  }

  /// The plain tensor that holds a subclass's elements in this process, and a function that wraps another like it.
  struct Unwrapped {
    Tensor part;
    std::function<Tensor(Tensor part)> wrap;  ///< It does not keep `part` alive.
  };
  /// Lets the compiler drop and recompute a saved tensor of this subclass. Nothing means that it must be kept.
  virtual std::optional<Unwrapped> unwrap(const Tensor& /*self*/) { return std::nullopt; }
};

/// A tensor with the given metadata whose ops go to `subclass`.
Tensor make_subclass_tensor(Ref<Subclass> subclass, Geometry geometry, DType dtype, Device device,
                            Layout layout = Layout::strided);

/// The tensor's state if it is a `T`; otherwise null.
template <std::derived_from<Subclass> T>
T* subclass_of(const Tensor& tensor) {
  if (!tensor.impl()->is_subclass()) return nullptr;
  auto* subclass = static_cast<Subclass*>(tensor.impl()->wrapper.get());
  if constexpr (std::is_final_v<T>) {
    return typeid(*subclass) == typeid(T) ? static_cast<T*>(subclass) : nullptr;
  } else {
    return dynamic_cast<T*>(subclass);
  }
}

namespace detail {

/// The tensor's subclass state if it has one that `is_complete`; otherwise null.
inline const Subclass* complete_subclass_of(const Tensor& tensor) {
  const auto* subclass =
      tensor.impl()->is_subclass() ? static_cast<const Subclass*>(tensor.impl()->wrapper.get()) : nullptr;
  return subclass != nullptr && subclass->is_complete() ? subclass : nullptr;
}

/// The entry to the autograd layer for plain tensors. It is defined in `autograd/layer.cpp`.
Tensors autograd_layer(const Call& call);

/// Runs the rest of the chain below autograd: modes, subclasses and evaluation.
Tensors dispatch_below_autograd(const Call& call);

/// Applies the shape or view rule, and then allocates and runs the kernel, or leaves that to the recorder.
Tensors evaluate(const Call& call);

/// Runs the kernel of an in-place call that has passed its checks. Operands that overlap the target are copied first.
void run_kernel_in_place(const Call& call);

/// Like `unwrap_if_dead`, but throws for a tensor that has escaped from a level which is not running on this thread.
Tensor admit(const Tensor& tensor);

}  // namespace detail
}  // namespace pullback
