// Finds the shapes and dtypes of a program's values without computing their elements.
#pragma once

#include "pullback/export/program.h"

namespace pullback::detail::exported {

/// A tensor that has no elements to read. Empty `strides` mean contiguous.
Tensor without_values(const Shape& shape, const Shape& strides, DType dtype);

/// A call's results, as tensors without values. It leaves no guards in `sizes`, because the op's own rules run again,
/// with their checks, whenever the program does.
Tensors predict(const Call& call, ShapeEnv& sizes);

/// A tensor for each of the program's values, by number. Their sizes point into the program.
std::vector<Tensor> predict_values(const Program& program, TensorList stored_tensors);

/// The tensors that an instruction reads, out of all the `values`.
Tensors operands_of(const Instruction& instruction, const std::vector<Tensor>& values);

}  // namespace pullback::detail::exported
