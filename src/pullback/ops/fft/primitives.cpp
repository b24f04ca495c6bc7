// The pullback of each primitive is its adjoint: the transform back, with the same scale.
#include "pullback/ops/fft/primitives.h"

#include <cmath>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/fft/fft.h"
#include "pullback/ops/shape/view_as_real.h"

namespace pullback {
namespace {

using namespace detail;

void run_fourier_kernel(kernels::FourierKind kind, const Tensor& out, const Tensor& input, IntList axes,
                        FourierScale scale, bool inverse, bool folded) {
  const Tensor& signal = out.is_complex() ? input : out;
  double size = 1;
  for (const int64_t axis : axes) size *= static_cast<double>(signal.size(axis));
  const double divisor = scale == FourierScale::one ? 1 : scale == FourierScale::size ? size : std::sqrt(size);
  visit_float_or_double(real_dtype(input.dtype()), [&]<class T>(T) {
    kernels::fourier_transform<T>(
        {kind, extents(signal), extents(axes), static_cast<const T*>(input.data_ptr()), input.strides().data(),
         static_cast<T*>(out.data_ptr()), out.strides().data(), inverse, folded, 1 / divisor});
  });
}

/// A real signal's transform reads each bin of a half spectrum twice, but its adjoint does so only once.
SpectrumPart adjoint_part(SpectrumPart part) {
  return part == SpectrumPart::half ? SpectrumPart::folded : SpectrumPart::half;
}

const Op complex_fft_op =
    primitive("_complex_fft", "Tensor input, Axis[] dims, int scale, bool inverse")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, IntList axes, FourierScale scale, bool inverse) {
          run_fourier_kernel(kernels::FourierKind::complex, out, input, axes, scale, inverse, false);
        })
        .non_holomorphic()
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    return complex_to_complex(c.grad(), c.arg<IntList>(1), c.arg<FourierScale>(2), !c.arg<bool>(3));
                  })
        .forward(Forward::linear)
        .linear_in(0)
        .batching(Batching::leading);

const Op real_fft_op =
    primitive("_real_fft", "Tensor input, Axis[] dims, int scale, bool inverse, int part")
        .shape([](const Tensor& input, IntList axes, FourierScale, bool, SpectrumPart part) {
          TensorMeta result{input.shape().copy(), complex_dtype(input.dtype())};
          if (part != SpectrumPart::whole) result.shape[axes.back()] = input.shape(axes.back()) / 2 + 1;
          return result;
        })
        .kernel([](const Tensor& out, const Tensor& input, IntList axes, FourierScale scale, bool inverse,
                   SpectrumPart part) {
          using enum kernels::FourierKind;
          run_fourier_kernel(part == SpectrumPart::whole ? real_to_whole : real_to_half, out, input, axes, scale,
                             inverse, part == SpectrumPart::folded);
        })
        .non_holomorphic()
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    const auto axes = c.arg<IntList>(1);
                    const auto scale = c.arg<FourierScale>(2);
                    const auto part = c.arg<SpectrumPart>(4);
                    const bool inverse = !c.arg<bool>(3);
                    if (part == SpectrumPart::whole) return real(complex_to_complex(c.grad(), axes, scale, inverse));
                    return complex_to_real(c.grad(), axes, scale, inverse, adjoint_part(part), c.shape(0)[axes.back()]);
                  })
        .forward(Forward::linear)
        .linear_in(0)
        .batching(Batching::leading);

const Op hermitian_fft_op =
    primitive("_hermitian_fft", "Tensor input, Axis[] dims, int scale, bool inverse, int part, int length")
        .shape([](const Tensor& input, IntList axes, FourierScale, bool, SpectrumPart, SymInt length) {
          check(input.shape(axes.back()) == length / 2 + 1, "hermitian_fft: {} points need {} bins, got {}", length,
                length / 2 + 1, input.shape(axes.back()));
          TensorMeta result{input.shape().copy(), real_dtype(input.dtype())};
          result.shape[axes.back()] = length;
          return result;
        })
        .kernel([](const Tensor& out, const Tensor& input, IntList axes, FourierScale scale, bool inverse,
                   SpectrumPart part) {
          run_fourier_kernel(
              kernels::FourierKind::half_to_real, out, input, axes, scale, inverse, part == SpectrumPart::folded);
        })
        .non_holomorphic()
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    return real_to_complex(c.grad(), c.arg<IntList>(1), c.arg<FourierScale>(2), !c.arg<bool>(3),
                                           adjoint_part(c.arg<SpectrumPart>(4)));
                  })
        .forward(Forward::linear)
        .linear_in(0)
        .batching(Batching::leading);

}  // namespace

Tensor detail::complex_to_complex(const Tensor& input, IntList axes, FourierScale scale, bool inverse) {
  return complex_fft_op(input, axes, static_cast<int64_t>(scale), inverse);
}

Tensor detail::real_to_complex(const Tensor& input, IntList axes, FourierScale scale, bool inverse, SpectrumPart part) {
  return real_fft_op(input, axes, static_cast<int64_t>(scale), inverse, static_cast<int64_t>(part));
}

Tensor detail::complex_to_real(const Tensor& input, IntList axes, FourierScale scale, bool inverse, SpectrumPart part,
                               SymInt length) {
  return hermitian_fft_op(input, axes, static_cast<int64_t>(scale), inverse, static_cast<int64_t>(part), length);
}

}  // namespace pullback
