// LLVM assembly for single instructions of the loop IR.
#pragma once

#include <fmt/format.h>

#include <set>

#include "pullback/compiler/codegen/loop_body.h"

namespace pullback::codegen::detail {

/// What the blocks of one function share.
struct FunctionText {
  std::set<std::string> declarations;
  int names_used = 0;

  std::string fresh_name() { return fmt::format("t{}", names_used++); }
};

/// Writes straight-line code on vectors of `width` elements, or on scalars if that is 1. Values are passed as their
/// LLVM text, such as "%t3".
class BlockText {
 public:
  BlockText(FunctionText& function, int64_t width) : function_(function), width_(width) {}

  /// Appends an instruction, and returns the name of its result.
  template <class... Values>
  std::string let(fmt::format_string<const Values&...> format, const Values&... values) {
    std::string name = "%" + function_.fresh_name();
    text += name + " = ";
    line(format, values...);
    return name;
  }
  template <class... Values>
  void line(fmt::format_string<const Values&...> format, const Values&... values) {
    fmt::vformat_to(std::back_inserter(text), format, fmt::make_format_args(values...));
    text += '\n';
  }

  int64_t width() const { return width_; }
  std::string type(DType dtype) const;
  std::string constant(DType type, int64_t bits) const;
  std::string broadcast(DType type, const std::string& scalar);

  /// Arrays are named by their number, and `column` is where in the current row the vector starts.
  std::string load(size_t number, const Array& array, const std::string& column);
  void store(size_t number, const Array& array, const std::string& column, std::string value);

  /// Any instruction but a load or a fold. `operand_type` is that of its first operand.
  std::string compute(const Instruction& instruction, DType operand_type, const std::vector<std::string>& operands);

  /// Calls the eager kernel of a `call` instruction on `count` elements, which are given by their addresses.
  void call_kernel(const Instruction& instruction, const std::string& count, const std::string& result,
                   const std::vector<std::string>& operands);

  /// `combine` is one step of a reduction, and `fold_lanes` reduces the lanes of a vector to a scalar.
  std::string combine(const Instruction& fold, const std::string& a, const std::string& b);
  std::string fold_lanes(const Instruction& fold, const std::string& vector);

  std::string text;

 private:
  std::string shaped(std::string_view element) const;
  std::string repeated(std::string_view element, std::string_view literal) const;
  std::string suffix(DType type) const;
  std::string address(size_t number, const Array& array, const std::string& column);
  std::string intrinsic(std::string_view name, DType type, const std::string& operand);
  std::string narrow(DType dtype, const std::string& value);
  std::string call(const Instruction& instruction, const std::vector<std::string>& operands);

  FunctionText& function_;
  int64_t width_;
};

}  // namespace pullback::codegen::detail
