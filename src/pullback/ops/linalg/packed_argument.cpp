#include "pullback/ops/linalg/packed_argument.h"

#include "pullback/core/op/kernel_support.h"

namespace pullback::detail {
namespace {

using kernels::WeightFormat;

bool is_aligned_vector(const Tensor& bytes) {
  return bytes.is_contiguous() && reinterpret_cast<uintptr_t>(bytes.data_ptr()) % alignof(float) == 0;
}

}  // namespace

int64_t weight_format(const PackedWeight& weight) {
  const WeightFormat exact =
      weight.dtype == DType::bfloat16 ? WeightFormat::bfloat16
      : weight.dtype == DType::float16
          ? WeightFormat::float16
          : WeightFormat::float32;
  const WeightFormat quantised = weight.packing == Packing::int8 ? WeightFormat::int8 : WeightFormat::int4;
  return static_cast<int64_t>(weight.packing == Packing::exact ? exact : quantised);
}

PackedWeight checked_weight(std::string_view op, const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs) {
  // This bound keeps the number of bytes within int64.
  constexpr int64_t kMostSize = int64_t{1} << 30;
  check<ValueError>(bytes.defined(), "{}: the packed weight is undefined; make one with pack_weight", op);
  check<ValueError>(format >= 0 && format <= static_cast<int64_t>(WeightFormat::int4),
                    "{}: {} is not a format of packed weights", op, format);
  check<ValueError>(std::min(outputs, inputs) >= 0 && std::max(outputs, inputs) <= kMostSize,
                    "{}: a packed weight cannot have the shape [{}, {}]", op, outputs, inputs);
  const kernels::PackedLayout layout{static_cast<WeightFormat>(format), outputs, inputs};
  check<ValueError>(bytes.dtype() == DType::uint8 && bytes.shape() == Shape{layout.bytes()},
                    "{}: a [{}, {}] weight with this packing is a uint8 vector of {} bytes, got {} of shape {}", op,
                    outputs, inputs, layout.bytes(), bytes.dtype(), bytes.shape());
  const Packing packing =
      layout.format == WeightFormat::int8 ? Packing::int8
      : layout.format == WeightFormat::int4
          ? Packing::int4
          : Packing::exact;
  const DType dtype =
      layout.format == WeightFormat::bfloat16 ? DType::bfloat16
      : layout.format == WeightFormat::float16
          ? DType::float16
          : DType::float32;
  return {bytes, outputs, inputs, packing, dtype};
}

void check_weight(std::string_view op, const PackedWeight& weight) {
  checked_weight(op, weight.bytes, weight_format(weight), weight.outputs, weight.inputs);
}

void check_float_rows(std::string_view op, const Tensor& input, const SymInt& width) {
  check(input.dtype() == DType::float32, "{}: the input must be float32, got {}", op, input.dtype());
  check(input.dim() > 0 && input.shape(-1) == width, "{}: the weight takes rows of {} elements, got shape {}", op,
        width, input.shape());
}

PackedArgument::PackedArgument(const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs)
    : bytes_(is_aligned_vector(bytes) ? bytes : packed_copy(bytes, DType::uint8)),
      matrix_{{static_cast<WeightFormat>(format), outputs, inputs}, bytes_.data<uint8_t>()} {}

}  // namespace pullback::detail
