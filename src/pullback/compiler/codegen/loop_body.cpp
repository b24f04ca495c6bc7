#include "pullback/compiler/codegen/loop_body.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "pullback/base/error.h"

namespace pullback::codegen {

Register LoopBody::add(const Instruction& instruction) {
  const auto place = std::ranges::find(instructions, instruction) - instructions.begin();
  if (place == std::ssize(instructions)) instructions.push_back(instruction);
  return static_cast<Register>(place);
}

Register LoopBody::load(size_t array) {
  return add(
      {.opcode = Opcode::load, .type = register_type(arrays[array].dtype), .attribute = static_cast<int64_t>(array)});
}

Register LoopBody::constant(DType type, double number) {
  if (type == DType::float32) number = static_cast<float>(number);
  const int64_t bits = is_floating(type) ? std::bit_cast<int64_t>(number) : static_cast<int64_t>(number);
  return add({.opcode = Opcode::constant, .type = type, .attribute = bits});
}

Register LoopBody::compare(Opcode opcode, Register a, Register b) {
  // Formulas pass truth values as the numbers 1 and 0. Comparing such a number with 0 is simplified back to the
  // original condition.
  const Instruction left = instructions[a];
  const bool tests_truth =
      left.opcode == Opcode::select && (opcode == Opcode::equal || opcode == Opcode::not_equal) &&
      b == constant(left.type, 0) && left.operands[1] == constant(left.type, 1) && left.operands[2] == b;
  if (!tests_truth) return add({opcode, DType::boolean, {a, b, -1, -1}});
  if (opcode == Opcode::not_equal) return left.operands[0];
  return add({Opcode::bit_xor, DType::boolean, {left.operands[0], constant(DType::boolean, 1), -1, -1}});
}

Register LoopBody::select(Register condition, Register a, Register b) {
  return add({Opcode::select, type_of(a), {condition, a, b, -1}});
}

Register LoopBody::cast(Register value, DType dtype) {
  const DType from = type_of(value), type = register_type(dtype);
  if (from != type && type == DType::boolean) return compare(Opcode::not_equal, value, constant(from, 0));
  if (from != type && from == DType::boolean) {
    const Register one = constant(type, 1);
    return select(value, one, constant(type, 0));
  }
  if (from != type) value = add({Opcode::convert, type, {value, -1, -1, -1}});
  return type == dtype ? value : add({Opcode::narrow, type, {value, -1, -1, -1}, static_cast<int64_t>(dtype)});
}

Register LoopBody::fold(kernels::Reduction reduction, Register value) {
  if (reduction == kernels::Reduction::sum && is_floating(type_of(value))) value = cast(value, DType::float64);
  return add({Opcode::fold, type_of(value), {value, -1, -1, -1}, static_cast<int64_t>(reduction)});
}

std::string to_string(const LoopBody& loop_body) {
  constexpr std::array kOpcodes = {
      "load",  "constant",  "convert", "narrow",     "negate",   "abs",    "sqrt", "floor", "ceil",
      "trunc", "round",     "add",     "subtract",   "multiply", "divide", "and",  "or",    "xor",
      "equal", "not_equal", "less",    "less_equal", "select",   "call",   "fold"};
  static_assert(kOpcodes.size() == static_cast<size_t>(Opcode::fold) + 1);
  constexpr std::array kReductions = {"sum", "sum_of_squares", "product", "max", "min"};
  constexpr std::array kWalks = {"fixed", "unit", "strided"};
  std::string text = fmt::format("rows of {}n\n", loop_body.row_multiple);
  const auto out = std::back_inserter(text);
  for (size_t i = 0; i < loop_body.arrays.size(); ++i) {
    fmt::format_to(
        out, "array {}: {} {}\n", i, loop_body.arrays[i].dtype, kWalks[static_cast<size_t>(loop_body.arrays[i].walk)]);
    if (loop_body.arrays[i].index >= 0) fmt::format_to(out, "  at the row in array {}\n", loop_body.arrays[i].index);
  }
  for (size_t i = 0; i < loop_body.instructions.size(); ++i) {
    const auto& [opcode, type, operands, attribute] = loop_body.instructions[i];
    fmt::format_to(out, "r{}: {} = {}", i, type, kOpcodes[static_cast<size_t>(opcode)]);
    if (opcode == Opcode::constant && is_floating(type)) {
      fmt::format_to(out, " {}", std::bit_cast<double>(attribute));
    } else if (opcode == Opcode::narrow) {
      fmt::format_to(out, " {}", static_cast<DType>(attribute));
    } else if (opcode == Opcode::load) {
      fmt::format_to(out, " array {}", attribute);
    } else if (opcode == Opcode::fold) {
      fmt::format_to(out, " {}", kReductions[attribute]);
    } else if (opcode == Opcode::constant || opcode == Opcode::call) {
      fmt::format_to(out, " {}", attribute);
    }
    for (const Register operand : operands) {
      if (operand >= 0) fmt::format_to(out, " r{}", operand);
    }
    text += '\n';
  }
  for (const Store& store : loop_body.stores)
    fmt::format_to(out, "array {} {} r{}\n", store.array, store.adds ? "+=" : "=", store.value);
  return text;
}

}  // namespace pullback::codegen
