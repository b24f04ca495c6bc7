// The three linear primitives that every Fourier transform is made of. They trust their arguments: the axes are
// distinct, counted from 0 and not empty, and the input is of float32 or float64 precision.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// What a transform over n points is divided by. Exported programs store the numbers of both enums here.
enum class FourierScale : uint8_t { one, root_of_size, size };

/// How much of a real signal's spectrum a tensor holds along the last transformed axis, of n points.
enum class SpectrumPart : uint8_t {
  half,    ///< The first n / 2 + 1 bins.
  folded,  ///< The same, but a bin also stands for its mirror image if it has one, and then holds twice its value.
  whole,
};

/// `inverse` makes the exponent positive.
Tensor complex_to_complex(const Tensor& input, IntList axes, FourierScale scale, bool inverse);
Tensor real_to_complex(const Tensor& input, IntList axes, FourierScale scale, bool inverse, SpectrumPart part);
/// `input` has `length` / 2 + 1 bins, so `part` is not `whole`.
Tensor complex_to_real(const Tensor& input, IntList axes, FourierScale scale, bool inverse, SpectrumPart part,
                       SymInt length);

}  // namespace pullback::detail
