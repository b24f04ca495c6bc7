// The loop IR: the instructions for one point of a loop, independent of sizes, addresses and the machine.
//
// `codegen/` makes machine code for fused loops. `lower.h` turns a loop of the graph into a `LoopBody`, `llvm_text.h`
// writes that as LLVM assembly, and `machine_code.h` compiles it or finds it in the disk cache. A `CompiledLoop` binds
// the code to the sizes and strides of one loop, and runs it on the threads. Since a body holds no sizes, equal layers
// share their code. The bodies are vectorised as they are written, and call the eager kernels' math functions, so
// LLVM's optimiser is not needed.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "pullback/base/dtype.h"
#include "pullback/kernels/reduce/reduce.h"

namespace pullback::codegen {

/// An instruction, by its place in its loop body.
using Register = int32_t;

// clang-format off
enum class Opcode : uint8_t {
  load,  ///< Loads from the array whose index is `attribute`.
  constant,  ///< `attribute` is the integer, or the bits of a double.
  convert,
  narrow,    ///< Rounds or wraps to what the dtype `attribute` can hold.
  negate, abs, sqrt, floor, ceil, trunc, round,
  add, subtract, multiply, divide, bit_and, bit_or, bit_xor,
  equal, not_equal, less, less_equal, select,
  call,  ///< Calls the eager kernel of formula `attribute`, so the bits are the same as in eager mode.
  fold,  ///< Reduces the row, with `attribute` as the `kernels::Reduction`.
};
// clang-format on

struct Instruction {
  Opcode opcode;
  DType type;  ///< bool, int64, float32 or float64.
  std::array<Register, 4> operands = {-1, -1, -1, -1};
  int64_t attribute = 0;

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

/// Memory that a loop body loads from or stores to.
struct Array {
  enum class Walk : uint8_t { fixed, unit, strided };

  DType dtype;
  Walk walk;  ///< How the address moves along a row: not at all, by one element, or by a stride.
  /// If the array is a table, the array whose element says which row of it is read. Otherwise negative.
  int32_t index = -1;
};

struct Store {
  size_t array;
  Register value;
  bool adds;  ///< Adds the value to the element instead of replacing it.
};

/// The type of the registers that hold elements of `dtype`.
constexpr DType register_type(DType dtype) { return dtype == DType::boolean ? dtype : compute_dtype(dtype); }

/// At each point, every load precedes every store. Equal instructions are shared.
struct LoopBody {
  std::vector<Array> arrays;
  std::vector<Instruction> instructions;
  std::vector<Store> stores;
  int64_t row_multiple = 1;  ///< The length of a row is known to be a multiple of this.

  DType type_of(Register value) const { return instructions[value].type; }

  Register add(const Instruction& instruction);
  Register load(size_t array);
  Register constant(DType type, double number);
  /// `opcode` is one of the comparisons, such as `equal` or `less`.
  Register compare(Opcode opcode, Register a, Register b);
  Register select(Register condition, Register a, Register b);
  /// Converts to the value that a tensor of `dtype` would hold, in that dtype's register type. Converting a float to an
  /// integer is not supported.
  Register cast(Register value, DType dtype);
  /// Reduces `value` along the row. Floats are summed in float64.
  Register fold(kernels::Reduction reduction, Register value);
  /// Applies the `index`th of `scalar::Formulas`. The operands must all have the same type.
  Register formula(size_t index, const std::vector<Register>& operands);
};

/// A readable listing. Two loop bodies have the same listing only if they are equal, so it serves as a cache key.
std::string to_string(const LoopBody& loop_body);

}  // namespace pullback::codegen
