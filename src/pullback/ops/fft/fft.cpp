#include "pullback/ops/fft/fft.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/fft/primitives.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/axes.h"
#include "pullback/sym/shape_math.h"

namespace pullback::fft {
namespace {

using namespace detail;

enum class Domains : uint8_t { complex, from_real, to_real };

/// One of the six transforms.
struct Transform {
  std::string_view name;
  Domains domains;
  bool inverse;
};

constexpr Transform kFft{"fft", Domains::complex, false};
constexpr Transform kIfft{"ifft", Domains::complex, true};
constexpr Transform kRfft{"rfft", Domains::from_real, false};
constexpr Transform kIrfft{"irfft", Domains::to_real, true};
constexpr Transform kHfft{"hfft", Domains::to_real, false};
constexpr Transform kIhfft{"ihfft", Domains::from_real, true};

Tensor in_fourier_dtype(const Transform& transform, const Tensor& input) {
  check(transform.domains != Domains::from_real || !input.is_complex(), "{}: expected a real input, got {}",
        transform.name, input.dtype());
  DType dtype = input.is_inexact() ? input.dtype() : default_dtype();
  if (is_autocasting()) dtype = compute_dtype(dtype);
  check<NotImplementedError>(
      dtype == compute_dtype(dtype), "{}: not implemented for {}; convert to float32", transform.name, dtype);
  return input.to(transform.domains == Domains::to_real ? complex_dtype(dtype) : dtype);
}

Ints transformed_axes(const Transform& transform, const Tensor& input, const AxesOptions& options) {
  const int64_t count = options.sizes ? std::ssize(*options.sizes) : input.dim();
  check(!options.sizes || !options.axes || count == std::ssize(*options.axes), "{}: got {} sizes for {} dims",
        transform.name, count, options.axes ? options.axes->size() : 0);
  check(options.axes || count <= input.dim(), "{}: got {} sizes for a tensor of shape {}", transform.name, count,
        input.shape());
  const Ints axes =
      wrap_axes(options.axes ? *options.axes : IntList(trailing_axes(count)), input.dim(), transform.name);
  check<IndexError>(axes.empty() || input.dim() > 0, "{}: the tensor has no dimension to transform", transform.name);
  check(!axes.empty() || transform.domains == Domains::complex, "{}: must transform at least one dimension",
        transform.name);
  return axes;
}

/// Crops the end of an axis, or pads it with zeros.
Tensor with_length(const Tensor& input, int64_t axis, SymInt length) {
  if (input.shape(axis) == length) return input;
  if (input.shape(axis) > length) return narrow(input, axis, 0, length);
  Shape widths(2 * (input.dim() - axis), 0);
  widths.back() = length - input.shape(axis);
  return constant_pad(input, widths);
}

Tensor over_axes(const Transform& transform, const Tensor& input, const AxesOptions& options) {
  Tensor operand = in_fourier_dtype(transform, input);
  const Ints axes = transformed_axes(transform, input, options);
  if (axes.empty()) return operand.to(complex_dtype(operand.dtype())).clone();
  SymInt length = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool is_halved = transform.domains == Domains::to_real && i + 1 == axes.size();
    const bool is_given = options.sizes && (*options.sizes)[i] != -1;
    length = is_given ? (*options.sizes)[i] : is_halved ? 2 * (input.shape(axes[i]) - 1) : input.shape(axes[i]);
    check(length > 0, "{}: invalid number of data points ({}) along dimension {}", transform.name, length, axes[i]);
    operand = with_length(operand, axes[i], is_halved ? length / 2 + 1 : length);
  }
  const bool inverse = transform.inverse, divides = inverse == (options.norm == Norm::backward);
  const FourierScale scale =
      options.norm == Norm::ortho ? FourierScale::root_of_size
      : divides                   ? FourierScale::size
                                  : FourierScale::one;
  if (transform.domains == Domains::to_real) {
    return complex_to_real(operand, axes, scale, inverse, SpectrumPart::half, length);
  }
  if (operand.is_complex()) return complex_to_complex(operand, axes, scale, inverse);
  const SpectrumPart part = transform.domains == Domains::from_real ? SpectrumPart::half : SpectrumPart::whole;
  return real_to_complex(operand, axes, scale, inverse, part);
}

Tensor over_axis(const Transform& transform, const Tensor& input, const AxisOptions& options) {
  const SymInt length = options.n.value_or(-1);
  check(!options.n || length > 0, "{}: invalid number of data points ({})", transform.name, length);
  return over_axes(transform, input, {ShapeRef(length), IntList(options.axis), options.norm});
}

Tensor over_plane(const Transform& transform, const Tensor& input, const AxesOptions& options) {
  const Ints plane = trailing_axes(2);
  return over_axes(transform, input, {options.sizes, options.axes.value_or(plane), options.norm});
}

Norm norm_named(const Transform& transform, std::optional<std::string_view> name) {
  if (!name || name == "backward") return Norm::backward;
  check(name == "ortho" || name == "forward", "{}: norm must be 'backward', 'ortho' or 'forward', got '{}'",
        transform.name, *name);
  return name == "ortho" ? Norm::ortho : Norm::forward;
}

template <const Transform& transform>
Tensor axis_form(const Tensor& input, std::optional<SymInt> n, int64_t axis, std::optional<std::string_view> norm) {
  return over_axis(transform, input, {n, axis, norm_named(transform, norm)});
}

template <const Transform& transform, auto over>
Tensor axes_form(const Tensor& input, std::optional<ShapeRef> sizes, std::optional<IntList> axes,
                 std::optional<std::string_view> norm) {
  return over(transform, input, {sizes, axes, norm_named(transform, norm)});
}

/// The frequencies of the bins with these numbers, which are float64 so that the result is rounded once.
Tensor frequencies(std::string_view op, const Tensor& bins, SymInt n, double spacing, TensorOptions options) {
  const DType dtype = options.dtype.value_or(default_dtype());
  check(is_inexact(dtype), "{}: expected a floating or complex dtype, got {}", op, dtype);
  return (bins / n / spacing).to(dtype);
}

Tensor bin_numbers(std::string_view op, SymInt n, SymInt count, TensorOptions options) {
  check(n >= 0, "{}: the number of samples must not be negative, got {}", op, n);
  return arange(count, {DType::float64, options.device});
}

template <Tensor (*factory)(SymInt, double, TensorOptions)>
Tensor frequency_form(SymInt n, double spacing, MaybeDType dtype, MaybeDevice device) {
  return factory(n, spacing, {dtype, device});
}

/// Rolls each axis by half of its size plus `extra`, rounded down.
Tensor rolled_by_half(const Tensor& input, std::optional<IntList> axes, int64_t extra) {
  const Ints all = trailing_axes(input.dim());
  const IntList chosen = axes.value_or(all);
  check(!chosen.empty(), "fftshift: there is no dimension to shift in a tensor of shape {}", input.shape());
  Shape shifts;
  for (const int64_t axis : chosen) shifts.push_back((input.shape(axis) + extra) / 2);
  return roll(input, shifts, chosen);
}

constexpr std::string_view kOverAxis = "Tensor input, int? n=None, int dim=-1, str? norm=None";
constexpr std::string_view kOverAxes = "Tensor input, int[]? s=None, int[]? dim=None, str? norm=None";
constexpr std::string_view kFrequencies = "int n, float d=1.0, " PULLBACK_OPTIONS;

const Op fft_composites[] = {
    composite<axis_form<kFft>>("_fft_fft", kOverAxis),
    composite<axes_form<kFft, over_plane>>("_fft_fft2", kOverAxes),
    composite<axes_form<kFft, over_axes>>("_fft_fftn", kOverAxes),
    composite<axis_form<kIfft>>("_fft_ifft", kOverAxis),
    composite<axes_form<kIfft, over_plane>>("_fft_ifft2", kOverAxes),
    composite<axes_form<kIfft, over_axes>>("_fft_ifftn", kOverAxes),
    composite<axis_form<kRfft>>("_fft_rfft", kOverAxis),
    composite<axes_form<kRfft, over_plane>>("_fft_rfft2", kOverAxes),
    composite<axes_form<kRfft, over_axes>>("_fft_rfftn", kOverAxes),
    composite<axis_form<kIrfft>>("_fft_irfft", kOverAxis),
    composite<axes_form<kIrfft, over_plane>>("_fft_irfft2", kOverAxes),
    composite<axes_form<kIrfft, over_axes>>("_fft_irfftn", kOverAxes),
    composite<axis_form<kHfft>>("_fft_hfft", kOverAxis),
    composite<axes_form<kHfft, over_plane>>("_fft_hfft2", kOverAxes),
    composite<axes_form<kHfft, over_axes>>("_fft_hfftn", kOverAxes),
    composite<axis_form<kIhfft>>("_fft_ihfft", kOverAxis),
    composite<axes_form<kIhfft, over_plane>>("_fft_ihfft2", kOverAxes),
    composite<axes_form<kIhfft, over_axes>>("_fft_ihfftn", kOverAxes),
    composite<frequency_form<fftfreq>>("_fft_fftfreq", kFrequencies),
    composite<frequency_form<rfftfreq>>("_fft_rfftfreq", kFrequencies),
    composite<fftshift>("_fft_fftshift", "Tensor input, int[]? dim=None"),
    composite<ifftshift>("_fft_ifftshift", "Tensor input, int[]? dim=None"),
};

}  // namespace

Tensor fft(const Tensor& input, const AxisOptions& options) { return over_axis(kFft, input, options); }
Tensor ifft(const Tensor& input, const AxisOptions& options) { return over_axis(kIfft, input, options); }
Tensor rfft(const Tensor& input, const AxisOptions& options) { return over_axis(kRfft, input, options); }
Tensor irfft(const Tensor& input, const AxisOptions& options) { return over_axis(kIrfft, input, options); }
Tensor hfft(const Tensor& input, const AxisOptions& options) { return over_axis(kHfft, input, options); }
Tensor ihfft(const Tensor& input, const AxisOptions& options) { return over_axis(kIhfft, input, options); }

Tensor fft2(const Tensor& input, const AxesOptions& options) { return over_plane(kFft, input, options); }
Tensor ifft2(const Tensor& input, const AxesOptions& options) { return over_plane(kIfft, input, options); }
Tensor rfft2(const Tensor& input, const AxesOptions& options) { return over_plane(kRfft, input, options); }
Tensor irfft2(const Tensor& input, const AxesOptions& options) { return over_plane(kIrfft, input, options); }
Tensor hfft2(const Tensor& input, const AxesOptions& options) { return over_plane(kHfft, input, options); }
Tensor ihfft2(const Tensor& input, const AxesOptions& options) { return over_plane(kIhfft, input, options); }

Tensor fftn(const Tensor& input, const AxesOptions& options) { return over_axes(kFft, input, options); }
Tensor ifftn(const Tensor& input, const AxesOptions& options) { return over_axes(kIfft, input, options); }
Tensor rfftn(const Tensor& input, const AxesOptions& options) { return over_axes(kRfft, input, options); }
Tensor irfftn(const Tensor& input, const AxesOptions& options) { return over_axes(kIrfft, input, options); }
Tensor hfftn(const Tensor& input, const AxesOptions& options) { return over_axes(kHfft, input, options); }
Tensor ihfftn(const Tensor& input, const AxesOptions& options) { return over_axes(kIhfft, input, options); }

Tensor fftfreq(SymInt n, double spacing, TensorOptions options) {
  return frequencies("fftfreq", ifftshift(bin_numbers("fftfreq", n, n, options) - n / 2), n, spacing, options);
}

Tensor rfftfreq(SymInt n, double spacing, TensorOptions options) {
  return frequencies("rfftfreq", bin_numbers("rfftfreq", n, n / 2 + 1, options), n, spacing, options);
}

Tensor fftshift(const Tensor& input, std::optional<IntList> axes) { return rolled_by_half(input, axes, 0); }
Tensor ifftshift(const Tensor& input, std::optional<IntList> axes) { return rolled_by_half(input, axes, 1); }

}  // namespace pullback::fft
