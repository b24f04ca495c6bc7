// Which of a convolution's three operands an implementation is asked for.
#pragma once

#include <cstdint>

namespace pullback::kernels {

/// The operand that is computed from the other two, which are passed in the order output, input, weight.
enum class ConvolutionTarget : uint8_t { output, input, weight };

}  // namespace pullback::kernels
