// The loop IR: what happens at each point of some rows, without sizes, addresses or any particular machine.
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
  load,      ///< From the operand that `attribute` names.
  constant,  ///< `attribute` is the integer, or the bits of a double.
  convert,
  narrow,    ///< Rounds or wraps to what the dtype `attribute` can hold.
  negate, abs, sqrt, floor, ceil, trunc, round,
  add, subtract, multiply, divide, bit_and, bit_or, bit_xor,
  equal, not_equal, less, less_equal, select,
  call,      ///< The eager kernel of the formula that `attribute` names, so the bits are the same as in eager mode.
  fold,      ///< Over the row, with `attribute` as the `kernels::Reduction`.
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
  Walk walk;  ///< Along a row.
};

struct Store {
  size_t array;
  Register value;
  bool adds;  ///< To what is there.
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
  /// Compares for `equal` or the like.
  Register compare(Opcode opcode, Register a, Register b);
  Register select(Register condition, Register a, Register b);
  /// What a tensor of `dtype` would hold, in its register type. Floats do not become integers.
  Register cast(Register value, DType dtype);
  /// Sums of floats are kept in float64.
  Register fold(kernels::Reduction reduction, Register value);
  /// The `index`th of `scalar::Formulas`, whose operands have one type.
  Register formula(size_t index, const std::vector<Register>& operands);
};

/// Readable, and equal only for equal loop bodies.
std::string to_string(const LoopBody& loop_body);

}  // namespace pullback::codegen
