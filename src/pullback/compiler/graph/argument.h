// Arguments that outlive their call.
#pragma once

#include <span>
#include <string>

#include "pullback/core/op/op.h"

namespace pullback::detail {

inline constexpr int32_t kNone = -1;

/// An `Arg` that owns its value. Tensors are the exception: it stores only their number.
struct Argument {
  explicit Argument(const Arg& arg);
  /// One tensor, or a list of `count`.
  Argument(Arg::Kind kind, size_t count) : kind(kind), tensor_count(count) {}

  bool operator==(const Argument& other) const;

  Arg::Kind kind;
  size_t tensor_count = 0;
  Arg plain;  ///< The value, unless it is a list of sizes, a text or a scalar that the trace does not fix.
  Shape sizes;
  std::string text;
  int32_t scalar = kNone;  ///< If the value changes from run to run, its place among a run's scalars.
};

/// The `Args` of a call, rebuilt from stored arguments, tensors and scalars. It borrows all three.
class BoundArgs {
 public:
  BoundArgs(std::span<const Argument> arguments, TensorList tensors, std::span<const Scalar> scalars);

  operator Args() const { return args_; }

 private:
  SmallVector<Arg, 8> args_;
};

/// A call as text, with the given names for its tensors.
std::string describe_call(const Op& op, bool in_place, std::span<const Argument> arguments,
                          std::span<const std::string> tensors);

}  // namespace pullback::detail
