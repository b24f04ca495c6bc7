#include "pullback/compiler/codegen/llvm_block.h"

namespace pullback::codegen::detail {
namespace {

/// The LLVM type of an element in memory. bfloat16 is handled as bits, which needs no support from the processor.
std::string_view stored_element(DType dtype) {
  if (dtype == DType::float16) return "half";
  if (dtype == DType::float32) return "float";
  if (dtype == DType::float64) return "double";
  switch (item_size(dtype)) {
    case 1: return "i8";
    case 2: return "i16";
    case 4: return "i32";
    default: return "i64";
  }
}

std::string_view integer_extension(DType dtype) { return is_signed(dtype) ? "sext" : "zext"; }

std::string_view register_element(DType type) { return type == DType::boolean ? "i1" : stored_element(type); }

std::string_view mnemonic(Opcode opcode, bool floating) {
  switch (opcode) {
    case Opcode::abs: return "fabs";
    case Opcode::sqrt: return "sqrt";
    case Opcode::floor: return "floor";
    case Opcode::ceil: return "ceil";
    case Opcode::trunc: return "trunc";
    case Opcode::round: return "roundeven";
    case Opcode::add: return floating ? "fadd" : "add";
    case Opcode::subtract: return floating ? "fsub" : "sub";
    case Opcode::multiply: return floating ? "fmul" : "mul";
    case Opcode::divide: return "fdiv";
    case Opcode::bit_and: return "and";
    case Opcode::bit_or: return "or";
    case Opcode::bit_xor: return "xor";
    case Opcode::equal: return floating ? "fcmp oeq" : "icmp eq";
    case Opcode::not_equal: return floating ? "fcmp une" : "icmp ne";
    case Opcode::less: return floating ? "fcmp olt" : "icmp slt";
    default: return floating ? "fcmp ole" : "icmp sle";
  }
}

}  // namespace

std::string BlockText::shaped(std::string_view element) const {
  return width_ == 1 ? std::string(element) : fmt::format("<{} x {}>", width_, element);
}

std::string BlockText::repeated(std::string_view element, std::string_view literal) const {
  return width_ == 1 ? std::string(literal) : fmt::format("splat ({} {})", element, literal);
}

std::string BlockText::type(DType dtype) const { return shaped(register_element(dtype)); }

std::string BlockText::suffix(DType type) const {
  return fmt::format(
      "{}{}{}", width_ == 1 ? "" : fmt::format("v{}", width_), is_floating(type) ? 'f' : 'i', 8 * item_size(type));
}

std::string BlockText::constant(DType type, int64_t bits) const {
  return repeated(register_element(type),
                  is_floating(type) ? fmt::format("0x{:016X}", static_cast<uint64_t>(bits)) : std::to_string(bits));
}

std::string BlockText::broadcast(DType dtype, const std::string& scalar) {
  if (width_ == 1) return scalar;
  const std::string first = let("insertelement {} poison, {} {}, i64 0", type(dtype), register_element(dtype), scalar);
  return let("shufflevector {0} {1}, {0} poison, {2} zeroinitializer", type(dtype), first, shaped("i32"));
}

std::string BlockText::address(size_t number, const Array& array, const std::string& column) {
  if (array.walk == Array::Walk::fixed) return fmt::format("%row{}", number);
  if (array.walk == Array::Walk::unit)
    return let("getelementptr {}, ptr %row{}, i64 {}", stored_element(array.dtype), number, column);
  return let("getelementptr i8, ptr %row{}, i64 {}", number, let("mul i64 {}, %column_step{}", column, number));
}

std::string BlockText::load(size_t number, const Array& array, const std::string& column) {
  const std::string_view element = stored_element(array.dtype);
  const std::string stored = shaped(element), wide = type(register_type(array.dtype));
  std::string place = address(number, array, column), raw = "poison";
  if (array.walk != Array::Walk::strided || width_ == 1) {
    raw = let("load {}, ptr {}, align 1", stored, place);
  } else {
    for (int64_t lane = 0; lane < width_; ++lane) {
      if (lane > 0) place = let("getelementptr i8, ptr {}, i64 %column_step{}", place, number);
      raw =
          let("insertelement {} {}, {} {}, i64 {}", stored, raw, element, let("load {}, ptr {}", element, place), lane);
    }
  }
  switch (array.dtype) {
    case DType::boolean: return let("icmp ne {} {}, zeroinitializer", stored, raw);
    case DType::float16: return let("fpext {} {} to {}", stored, raw, wide);
    case DType::bfloat16: {
      const std::string bits = let("zext {} {} to {}", stored, raw, shaped("i32"));
      return let(
          "bitcast {} {} to {}", shaped("i32"), let("shl {} {}, {}", shaped("i32"), bits, repeated("i32", "16")), wide);
    }
    default: return stored == wide ? raw : let("{} {} {} to {}", integer_extension(array.dtype), stored, raw, wide);
  }
}

void BlockText::store(size_t number, const Array& array, const std::string& column, std::string value) {
  const std::string stored = shaped(stored_element(array.dtype)), wide = type(register_type(array.dtype));
  if (array.dtype == DType::bfloat16) {
    const std::string bits = let("bitcast {} {} to {}", wide, value, shaped("i32"));
    value = let(
        "trunc {} {} to {}", shaped("i32"), let("lshr {} {}, {}", shaped("i32"), bits, repeated("i32", "16")), stored);
  } else if (stored != wide) {
    std::string_view change = array.dtype == DType::float16 ? "fptrunc" : "trunc";
    if (array.dtype == DType::boolean) change = "zext";
    value = let("{} {} {} to {}", change, wide, value, stored);
  }
  line("store {} {}, ptr {}, align 1", stored, value, address(number, array, column));
}

std::string BlockText::intrinsic(std::string_view name, DType dtype, const std::string& operand) {
  const std::string function = fmt::format("{} @llvm.{}.{}", type(dtype), name, suffix(dtype));
  function_.declarations.insert(fmt::format("declare {}({})\n", function, type(dtype)));
  return let("call {}({} {})", function, type(dtype), operand);
}

std::string BlockText::narrow(DType dtype, const std::string& value) {
  const std::string stored = shaped(stored_element(dtype)), wide = type(register_type(dtype));
  if (dtype != DType::bfloat16) {
    const bool half = dtype == DType::float16;
    const std::string cut = let("{} {} {} to {}", half ? "fptrunc" : "trunc", wide, value, stored);
    return let("{} {} {} to {}", half ? "fpext" : integer_extension(dtype), stored, cut, wide);
  }
  // Round to nearest, ties to even. Adding the bias could turn a NaN into another number, so NaNs are handled
  // separately.
  const std::string words = shaped("i32");
  const auto apply = [&](std::string_view operation, const std::string& a, std::string_view b) {
    return let("{} {} {}, {}", operation, words, a, repeated("i32", b));
  };
  const std::string bits = let("bitcast {} {} to {}", wide, value, words);
  const std::string bias = apply("add", apply("and", apply("lshr", bits, "16"), "1"), "32767");
  const std::string rounded = apply("and", let("add {} {}, {}", words, bits, bias), "-65536");
  const std::string is_nan = let("fcmp uno {} {}, zeroinitializer", wide, value);
  const std::string chosen =
      let("select {0} {1}, {2} {3}, {2} {4}", shaped("i1"), is_nan, words, repeated("i32", "u0x7FC00000"), rounded);
  return let("bitcast {} {} to {}", words, chosen, wide);
}

void BlockText::call_kernel(const Instruction& instruction, const std::string& count, const std::string& result,
                            const std::vector<std::string>& operands) {
  for (size_t i = 0; i < operands.size(); ++i)
    line("store ptr {}, ptr {}", operands[i], let("getelementptr ptr, ptr %operands, i64 {}", i));
  const int64_t entry = 2 * instruction.attribute + (instruction.type == DType::float64 ? 1 : 0);
  const std::string kernel = let("load ptr, ptr {}", let("getelementptr ptr, ptr %formulas, i64 {}", entry));
  line("call void {}(i64 {}, ptr {}, ptr %operands, i32 0)", kernel, count, result);
}

std::string BlockText::call(const Instruction& instruction, const std::vector<std::string>& operands) {
  std::vector<std::string> buffers;
  for (const std::string& operand : operands) {
    buffers.push_back(fmt::format("%scratch{}", buffers.size()));
    line("store {} {}, ptr {}", type(instruction.type), operand, buffers.back());
  }
  call_kernel(instruction, std::to_string(width_), buffers[0], buffers);
  return let("load {}, ptr {}", type(instruction.type), buffers[0]);
}

std::string BlockText::compute(const Instruction& instruction, DType operand_type, const std::vector<std::string>& x) {
  const bool floating = is_floating(operand_type);
  const std::string from = type(operand_type), to = type(instruction.type);
  switch (instruction.opcode) {
    case Opcode::convert: {
      const std::string_view change = !floating ? "sitofp" : instruction.type == DType::float64 ? "fpext" : "fptrunc";
      return let("{} {} {} to {}", change, from, x[0], to);
    }
    case Opcode::narrow: return narrow(static_cast<DType>(instruction.attribute), x[0]);
    case Opcode::negate: return floating ? let("fneg {} {}", to, x[0]) : let("sub {} zeroinitializer, {}", to, x[0]);
    case Opcode::select: return let("select {0} {1}, {2} {3}, {2} {4}", from, x[0], to, x[1], x[2]);
    case Opcode::call: return call(instruction, x);
    default: break;
  }
  // No fast-math flag is set, so LLVM cannot fuse a multiply with an add: equal expressions must give equal bits in
  // every loop.
  const std::string_view name = mnemonic(instruction.opcode, floating);
  return x.size() == 1 ? intrinsic(name, operand_type, x[0]) : let("{} {} {}, {}", name, from, x[0], x[1]);
}

std::string BlockText::combine(const Instruction& fold, const std::string& a, const std::string& b) {
  const auto reduction = static_cast<kernels::Reduction>(fold.attribute);
  const std::string both = type(fold.type), flags = shaped("i1");
  if (reduction == kernels::Reduction::sum)
    return let("{} {} {}, {}", mnemonic(Opcode::add, is_floating(fold.type)), both, a, b);
  const std::string wins = let("fcmp {} {} {}, {}", reduction == kernels::Reduction::max ? "ogt" : "olt", both, b, a);
  const std::string takes = let("or {} {}, {}", flags, wins, let("fcmp uno {} {}, zeroinitializer", both, b));
  return let("select {0} {1}, {2} {3}, {2} {4}", flags, takes, both, b, a);
}

std::string BlockText::fold_lanes(const Instruction& fold, const std::string& vector) {
  if (width_ == 1) return vector;
  BlockText half(function_, width_ / 2);
  const auto part = [&](int64_t first) {
    if (width_ == 2) return half.let("extractelement {} {}, i64 {}", type(fold.type), vector, first);
    std::string lanes;
    for (int64_t i = 0; i < half.width_; ++i) lanes += fmt::format("{}i32 {}", i == 0 ? "" : ", ", first + i);
    return half.let("shufflevector {0} {1}, {0} poison, {2} <{3}>", type(fold.type), vector, half.shaped("i32"), lanes);
  };
  const std::string low = part(0), high = part(half.width_);
  std::string result = half.fold_lanes(fold, half.combine(fold, low, high));
  text += half.text;
  return result;
}

}  // namespace pullback::codegen::detail
