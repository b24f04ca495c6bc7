#include "pullback/kernels/pointwise/pointwise.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <functional>

#include "pullback/base/allocator.h"
#include "pullback/base/error.h"
#include "pullback/kernels/loops/convert.h"
#include "pullback/kernels/loops/tiling.h"
#include "pullback/kernels/pointwise/kernel.h"

namespace pullback::kernels {
namespace {

static_assert(kMostPointwiseInputs < kMostOperands);

PointwiseLoop loop_for(const PointwiseKernel& kernel, DType compute) {
  PointwiseLoop loop = nullptr;
  if (compute == DType::float32) loop = kernel.float32;
  if (compute == DType::float64) loop = kernel.float64;
  if (compute == DType::int64) loop = kernel.int64;
  if (compute == DType::uint64) loop = kernel.uint64;
  if (compute == DType::complex64) loop = kernel.complex64;
  if (compute == DType::complex128) loop = kernel.complex128;
  check<NotImplementedError>(loop != nullptr, "pointwise: the formula is not defined for {}", to_string(compute));
  return loop;
}

/// Presents one operand's part of each tile as a contiguous run of the compute type: in place if it is one, and
/// otherwise in a buffer.
class StagedOperand {
 public:
  void bind(const Strided& operand, size_t number, const Tiling& tiling, DType compute) {
    operand_ = &operand;
    number_ = number;
    row_stride_ = tiling.row_stride(number);
    column_stride_ = tiling.column_stride(number);
    repeated_ = number > 0 && tiling.is_repeated(number);
    repeats_float_ = repeated_ && operand.dtype == DType::float32 && compute == DType::float32;
    if (operand.dtype == compute && tiling.is_contiguous(number) && !repeated_) return;
    convert_ = number == 0 ? converter(operand.dtype, compute) : converter(compute, operand.dtype);
  }

  /// Whether `read` gives `kRepeatedCopies` copies of the tile's one value instead of a run.
  bool repeated() const { return repeated_; }

  const void* read(const Tile& tile) {
    const void* source = address(tile);
    if (convert_ == nullptr) return source;
    if (repeats_float_) {
      // A broadcast column has a new value for each row, and a converter's call would cost as much as a short row.
      float value;
      std::memcpy(&value, source, sizeof(value));
      std::fill_n(reinterpret_cast<float*>(buffer_), kRepeatedCopies, value);
      return buffer_;
    }
    const int64_t rows = repeated_ ? 1 : tile.rows;
    const int64_t columns = repeated_ ? kRepeatedCopies : tile.columns;
    // A broadcast operand may still be in the buffer from the last tile.
    if (source != held_ || rows > held_rows_ || columns != held_columns_) {
      convert_(rows, columns, {buffer_, columns, 1}, {source, row_stride_, column_stride_});
      held_ = source;
      held_rows_ = rows;
      held_columns_ = columns;
    }
    return buffer_;
  }

  /// Where to put the tile's results before calling `flush`.
  void* destination(const Tile& tile) { return convert_ == nullptr ? address(tile) : buffer_; }

  void flush(const Tile& tile) const {
    if (convert_ == nullptr) return;
    convert_(tile.rows, tile.columns, {address(tile), row_stride_, column_stride_}, {buffer_, tile.columns, 1});
  }

 private:
  void* address(const Tile& tile) const { return element_at(*operand_, tile.offsets[number_]); }

  alignas(detail::kAlignment) std::byte buffer_[kTileElements * item_size(DType::complex128)];
  const Strided* operand_;
  size_t number_;
  int64_t row_stride_;
  int64_t column_stride_;
  Converter convert_ = nullptr;
  bool repeated_ = false;
  bool repeats_float_ = false;
  const void* held_ = nullptr;
  int64_t held_rows_ = 0;
  int64_t held_columns_ = 0;
};

}  // namespace

void pointwise(const PointwiseKernel& kernel, DType compute, Extents shape, const Strided& out,
               std::span<const Strided> inputs) {
  const auto are_all = [&](DType dtype) {
    return out.dtype == dtype && std::ranges::all_of(inputs, [&](const Strided& input) {
             return input.dtype == dtype ||
                    std::all_of(input.strides, input.strides + shape.size(), std::logical_not());
           });
  };
  const PointwiseLoop of_halves = out.dtype == DType::float16 ? kernel.float16 : kernel.bfloat16;
  const bool keeps_halves =
      is_half(out.dtype) && compute == DType::float32 && of_halves != nullptr && are_all(out.dtype);
  const PointwiseLoop loop = keeps_halves ? of_halves : loop_for(kernel, compute);
  const DType in_runs = keeps_halves ? out.dtype : compute;
  std::array<const int64_t*, kMostOperands> strides = {out.strides};
  for (size_t i = 0; i < inputs.size(); ++i) strides[i + 1] = inputs[i].strides;
  const Tiling tiling(shape, std::span(strides).first(inputs.size() + 1),
                      are_all(in_runs) ? Tiling::Buffers::if_strided : Tiling::Buffers::always);

  tiling.share(kernel.grain, [&](int64_t begin, int64_t end) {
    StagedOperand result;
    std::array<StagedOperand, kMostPointwiseInputs> operands;
    result.bind(out, 0, tiling, in_runs);
    unsigned repeated = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      operands[i].bind(inputs[i], i + 1, tiling, tiling.is_repeated(i + 1) ? compute : in_runs);
      if (operands[i].repeated()) repeated |= 1U << i;
    }
    tiling.for_each(begin, end, [&](const Tile& tile) {
      std::array<const void*, kMostPointwiseInputs> runs;
      for (size_t i = 0; i < inputs.size(); ++i) runs[i] = operands[i].read(tile);
      loop(tile.rows * tile.columns, result.destination(tile), runs.data(), repeated);
      result.flush(tile);
    });
  });
}

void pointwise_contiguous(const PointwiseKernel& kernel, DType compute, int64_t count, void* out,
                          const void* const* inputs) {
  const PointwiseLoop loop = loop_for(kernel, compute);
  if (count < 2 * kernel.grain) return loop(count, out, inputs, 0);

  constexpr int64_t kBlock = 16;  // Threads start on cache lines.
  parallel_for(count_steps(count, kBlock), kernel.grain / kBlock, [&](int64_t begin, int64_t end) {
    const int64_t skipped = begin * kBlock * item_size(compute);
    std::array<const void*, kMostPointwiseInputs> runs;
    for (int i = 0; i < kernel.arity; ++i) runs[i] = static_cast<const std::byte*>(inputs[i]) + skipped;
    loop(std::min(end * kBlock, count) - begin * kBlock, static_cast<std::byte*>(out) + skipped, runs.data(), 0);
  });
}

}  // namespace pullback::kernels
