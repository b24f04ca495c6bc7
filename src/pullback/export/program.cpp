#include "pullback/export/program.h"

#include "pullback/core/generator.h"
#include "pullback/core/thread_state.h"
#include "pullback/sym/shape_math.h"

namespace pullback::detail::exported {
namespace {

/// The numbers that a program's symbols have in one call.
class SizeValues {
 public:
  void bind(size_t position, const Program::Input& input, const Tensor& tensor) {
    check(tensor.defined(), "input {} of the exported program is missing", position);
    bool fits = tensor.dtype() == input.dtype && tensor.shape().size() == input.shape.size();
    for (size_t axis = 0; fits && axis < input.shape.size(); ++axis) {
      const SymInt size = input.shape[axis], actual = tensor.shape()[axis];
      fits = size.is_symbolic() ? actual > 0 && symbols_.try_emplace(size.identity(), actual).first->second == actual
                                : size == actual;
    }
    check(fits,
          "input {} of the exported program must be {} of shape {}, with no named size 0 and each the same wherever it "
          "appears, but is {} of shape {}",
          position, input.dtype, input.shape, tensor.dtype(), tensor.shape());
  }

  SymInt of(SymInt size) const {
    if (!size.is_symbolic()) return size;
    const SymExpr& expression = size.expression();
    return expression.op == SymOp::symbol
               ? symbols_.at(size.identity())
               : apply(expression.op, of(expression.left), of(expression.right));
  }

  void check_guard(const ShapeGuard& guard) const {
    if (only_rules_out_one(guard)) return;
    const SymInt left = of(guard.left), right = of(guard.right);
    check((guard.op == SymOp::equal ? left == right : left < right) == guard.holds,
          "the program was exported for sizes with {}, but here the two sides are {} and {}", guard, left, right);
  }

 private:
  /// A size of 1 runs the same ops as larger ones. So does an expression that is 1 only because such a size is in it.
  bool only_rules_out_one(const ShapeGuard& guard) const {
    const auto is_one = [](SymInt size) { return size.identity() == 1; };
    if (guard.op != SymOp::equal || guard.holds || !(is_one(guard.left) || is_one(guard.right))) return false;
    SizeValues larger = *this;
    for (auto& [symbol, size] : larger.symbols_) size = std::max<SymInt>(size, 2);
    return larger.of(guard.left) != larger.of(guard.right);
  }

  std::map<int64_t, SymInt> symbols_;
};

std::vector<Argument> arguments_for_call(const Instruction& instruction, const SizeValues& sizes) {
  std::vector<Argument> arguments = instruction.arguments;
  const Generator::State draw = instruction.op->is_random ? default_generator().next() : Generator::State();
  for (size_t i = 0; i < arguments.size(); ++i) {
    Argument& argument = arguments[i];
    for (SymInt& size : argument.sizes) size = sizes.of(size);
    if (argument.kind == Arg::Kind::size) argument.plain = sizes.of(argument.plain.as<SymInt>());
    if (!instruction.op->is_random) continue;
    const std::string_view name = instruction.op->params()[i].name;
    if (name == "seed" || name == "offset")
      argument.plain = static_cast<int64_t>(name == "seed" ? draw.seed : draw.offset);
  }
  return arguments;
}

}  // namespace

bool reshape_needs_copy(const Op& op, std::span<const Argument> arguments, TensorList operands) {
  return op.form.kind == KernelForm::reshape && !operands[0].is_contiguous() &&
         !reshaped_strides(operands[0].shape(), operands[0].geometry().strides, arguments[1].sizes);
}

bool Program::acts_as_in_training() const {
  return std::ranges::any_of(instructions, [&](const Instruction& each) {
    return each.op->is_random || (each.in_place && std::ranges::count(stored, each.operands[0]) > 0);
  });
}

Tensors Program::run(TensorList given, TensorList stored_tensors,
                     FunctionRef<void(const Instruction&)> announce) const {
  check(
      given.size() == inputs.size(), "the exported program takes {} tensors, but got {}", inputs.size(), given.size());
  check(stored_tensors.size() == stored.size(), "the exported program has {} stored tensors, but got {}", stored.size(),
        stored_tensors.size());
  SizeValues sizes;
  for (size_t i = 0; i < inputs.size(); ++i) sizes.bind(i, inputs[i], given[i]);
  for (const ShapeGuard& guard : guards) sizes.check_guard(guard);

  std::vector<Tensor> values(value_count);
  SmallVector<std::pair<Tensor, uint32_t>, 4> dense;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = values[inputs[i].value] = given[i].contiguous();
    dense.emplace_back(input, input.impl()->storage->version());
  }
  for (size_t i = 0; i < stored.size(); ++i) values[stored[i]] = stored_tensors[i];
  for (const auto& [value, number] : numbers) values[value] = *Operand(number);
  std::vector<int32_t> readers(value_count);
  for (const Instruction& instruction : instructions) {
    for (const int32_t operand : instruction.operands) ++readers[operand];
  }
  for (const int32_t output : outputs) ++readers[output];

  for (const Instruction& instruction : instructions) {
    announce(instruction);
    Tensors operands;
    for (const int32_t value : instruction.operands)
      operands.push_back(--readers[value] == 0 ? std::move(values[value]) : values[value]);
    const std::vector<Argument> arguments = arguments_for_call(instruction, sizes);
    const GradMode mode(is_grad_enabled() && instruction.grad_enabled);
    if (reshape_needs_copy(*instruction.op, arguments, operands)) operands[0] = operands[0].contiguous();
    Tensors results = dispatch({*instruction.op, BoundArgs(arguments, operands, {}), instruction.in_place});
    check(instruction.in_place || results.size() == instruction.results.size(),
          "{} was exported with {} results, but has {} for these sizes", instruction.op->public_name(),
          instruction.results.size(), results.size());
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      const int32_t value = instruction.results[i];
      if (value != kNone && readers[value] > 0) values[value] = std::move(results[i]);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [input, version] = dense[i];
    if (!input.is_same(given[i]) && input.impl()->storage->version() != version) given[i].copy_(input);
  }
  Tensors results;
  for (const int32_t output : outputs) results.push_back(values[output]);
  return results;
}

}  // namespace pullback::detail::exported
