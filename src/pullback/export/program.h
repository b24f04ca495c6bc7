// A function of tensors as a list of op calls, whose sizes may be symbolic.
#pragma once

#include <memory>

#include "pullback/compiler/graph/argument.h"
#include "pullback/sym/shape_env.h"

namespace pullback::detail::exported {

/// Unlike a node of the compiler's graph, this is a call as autograd sees it: views and writes are ops too. Running it
/// goes down the whole dispatch chain, so a program can be differentiated, batched and compiled.
struct Instruction {
  const Op* op;
  std::vector<Argument> arguments;
  std::vector<int32_t> operands;  ///< A value for each tensor among the arguments.
  std::vector<int32_t> results;   ///< `kNone` for an omitted result. Empty for an in-place call.
  bool in_place;
  bool grad_enabled;
  std::string module_path = {};  ///< Of the innermost module that made the call. Empty for the root, and if unknown.
};

/// Its values are numbered from 0, and each is set once: as an input, a stored tensor, a number or a result.
struct Program {
  struct Input {
    int32_t value;
    DType dtype;
    Shape shape;  ///< Numbers and symbols.
  };

  std::shared_ptr<ShapeEnv> sizes;
  std::vector<ShapeGuard> guards;  ///< What the traced code took to be true of the sizes.
  int32_t value_count = 0;
  std::vector<Input> inputs;
  std::vector<int32_t> stored;  ///< The weights, buffers and constants.
  std::vector<std::pair<int32_t, Scalar>> numbers;
  std::vector<Instruction> instructions;
  std::vector<int32_t> outputs;

  /// Whether it draws random numbers or updates a stored tensor, as dropout and batch norms do only in training.
  bool acts_as_in_training() const;

  /// Checks the inputs against their description and the guards. Random ops draw anew from the default generator.
  /// `announce` gets each instruction before it runs.
  Tensors run(
      TensorList given, TensorList stored_tensors,
      FunctionRef<void(const Instruction&)> announce = [](const Instruction&) {}) const;
};

/// Whether the call is a reshape that was a view when it was traced, and cannot be one of this operand. A program holds
/// no layout, so it then copies the operand, as `reshape` would.
bool reshape_needs_copy(const Op& op, std::span<const Argument> arguments, TensorList operands);

// Conversions to and from JSON text. An inconsistent program is a ValueError.
std::string to_json(const Program& program);
Program program_from_json(std::string_view text);

}  // namespace pullback::detail::exported
