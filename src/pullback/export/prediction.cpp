#include "pullback/export/prediction.h"

#include "pullback/core/dispatch/layers.h"

namespace pullback::detail::exported {

Tensor without_values(const Shape& shape, const Shape& strides, DType dtype) {
  Ref<Storage> storage = Storage::lazy(SIZE_MAX / 2);
  storage->capture().pending_uses = 1;
  Geometry geometry{shape, strides.empty() ? contiguous_strides(shape) : strides, 0};
  return Tensor(make_ref<TensorImpl>(std::move(storage), std::move(geometry), dtype, Device::cpu));
}

Tensors predict(const Call& call, ShapeEnv& sizes) {
  const ShapeEnv::Unguarded unguarded(sizes);
  if (call.op.is_view()) return evaluate(call);
  Tensors results;
  for (const TensorMeta& meta : call.op.shape_rule(call)) {
    check<NotImplementedError>(
        !meta.is_number, "export: the code reads the value of a tensor, as item() and a branch on one do");
    results.push_back(call.in_place  ? call.input(0)
                      : meta.omitted ? Tensor()
                                     : without_values(meta.shape, meta.strides, meta.dtype));
  }
  return results;
}

std::vector<Tensor> predict_values(const Program& program, TensorList stored_tensors) {
  const ShapeEnv::Unguarded unguarded(*program.sizes);
  std::vector<Tensor> values(program.value_count);
  for (const Program::Input& input : program.inputs) values[input.value] = without_values(input.shape, {}, input.dtype);
  for (size_t i = 0; i < program.stored.size(); ++i) values[program.stored[i]] = stored_tensors[i];
  for (const auto& [value, number] : program.numbers) values[value] = *Operand(number);
  for (const Instruction& instruction : program.instructions) {
    Tensors operands = operands_of(instruction, values);
    if (reshape_needs_copy(*instruction.op, instruction.arguments, operands))
      operands[0] = without_values(operands[0].shape().copy(), {}, operands[0].dtype());
    const Tensors results = predict(
        {*instruction.op, BoundArgs(instruction.arguments, operands, {}), instruction.in_place}, *program.sizes);
    for (size_t i = 0; i < std::min(results.size(), instruction.results.size()); ++i) {
      if (instruction.results[i] != kNone) values[instruction.results[i]] = results[i];
    }
  }
  return values;
}

Tensors operands_of(const Instruction& instruction, const std::vector<Tensor>& values) {
  Tensors operands;
  for (const int32_t value : instruction.operands) operands.push_back(values[value]);
  return operands;
}

}  // namespace pullback::detail::exported
