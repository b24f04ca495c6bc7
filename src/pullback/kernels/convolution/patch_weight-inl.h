// The gradient of a convolution's weight, as products of patches and the output's gradient.
#if defined(PULLBACK_KERNELS_CONVOLUTION_PATCH_WEIGHT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_CONVOLUTION_PATCH_WEIGHT_INL_H_
#undef PULLBACK_KERNELS_CONVOLUTION_PATCH_WEIGHT_INL_H_
#else
#define PULLBACK_KERNELS_CONVOLUTION_PATCH_WEIGHT_INL_H_
#endif

#include <algorithm>

#include "pullback/kernels/convolution/patch_result-inl.h"
#include "pullback/kernels/gemm/row-inl.h"
#include "pullback/kernels/gemm/tasks.h"
#include "pullback/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// The weight is cut into cells. If those are too few for the threads, the points are cut into parts as well, each of
/// which has sums of its own. So the sums take the room of the weight, or of a few cells for each thread.
class PatchWeight {
 public:
  PatchWeight(const Correlation& c, const ConvolutionOperands<float>& operands) : c_(c), operands_(operands) {}

  void compute() const {
    share_tasks(parts_ * cells_, threads_, [&](TaskClaims& tasks) {
      Patches inputs(c_, c_.source, operands_.second, terms_, blocks_.largest(), false);
      Patches outputs(c_, c_.result, operands_.first, results_, blocks_.largest(), false);
      const Scratch<float> panels(blocks_.largest() * pad_to(stride_, kPanelWidth<float>));
      while (const auto task = tasks.next()) sum_part(*task, inputs, outputs, panels.data());
    });
    const int64_t size = cells_ * cell_size_;
    parallel_for(parts_ > 1 ? size / stride_ : 0, grain_for(parts_ * stride_), [&](int64_t begin, int64_t end) {
      for (int64_t part = 1; part < parts_; ++part)
        add_row(sums_.data() + part * size + begin * stride_, (end - begin) * stride_, sums_.data() + begin * stride_);
    });
    parallel_for(cells_, grain_for(cell_size_), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) store(index);
    });
  }

 private:
  static constexpr int64_t kCellTerms = 288;
  static constexpr int64_t kCellResults = 256;
  static constexpr int64_t kLeastPoints = 128;

  struct Cell {
    int64_t group;
    int64_t source;
    int64_t sources;
    int64_t result;
    int64_t results;
  };

  Cell cell(int64_t index) const {
    const int64_t source = index % layers_ * layer_, result = index / layers_ % strips_ * results_;
    return {index / layers_ / strips_, source, std::min(layer_, c_.source.channels - source), result,
            std::min(results_, c_.result.channels - result)};
  }

  /// The operand along which the vectors run is padded and copied into panels, so the choice matters in a thin cell.
  bool prefers_vectors_along_terms() const {
    const auto cost = [](int64_t rows, int64_t columns) {
      constexpr int64_t kCopyCost = 12;  // In multiply-adds for each element.
      return (rows + kCopyCost) * pad_to(columns, kVectorSize<float>);
    };
    return cost(results_, terms_) < cost(terms_, results_);
  }

  int64_t most_points() const {
    return std::clamp(kPatchBlockSize / 2 / (terms_ + results_), kLeastPoints, kMostBlockPoints);
  }

  int64_t count_parts() const {
    return threads_ > 1 ? std::min(blocks_.count(), count_steps(threads_ * kConvolutionTasksPerThread, cells_)) : 1;
  }

  /// Copies [columns, points] to the panels of its transpose.
  void pack_points(Matrix<const float> b, int64_t columns, int64_t points, float* panels) const {
    constexpr int64_t kWidth = kPanelWidth<float>;
    if ((along_terms_ ? c_.source : c_.result).channels_last)
      return pack_panels(transposed(b), points, columns, panels);
    for (int64_t j = 0; j < columns; j += kWidth) {
      simd::planes_to_pixels(
          b.data + j * b.row_stride, b.row_stride, std::min(kWidth, columns - j), points, panels + j * points, kWidth);
    }
  }

  void sum_part(int64_t task, Patches& inputs, Patches& outputs, float* panels) const {
    const Cell own = cell(task % cells_);
    const auto& [reads, write] = c_.phases[0];
    const int64_t part = task / cells_, terms = own.sources * c_.most_taps;
    const int64_t rows = along_terms_ ? own.results : terms, columns = along_terms_ ? terms : own.results;
    float* const sums = sums_.data() + task * cell_size_;
    std::fill_n(sums, cell_size_, 0.0F);
    for (int64_t i = part * blocks_.count() / parts_; i < (part + 1) * blocks_.count() / parts_; ++i) {
      const PointBlock block = blocks_[i];
      Matrix<const float> a = inputs.read(reads, block, own.group * c_.source.channels + own.source, own.sources);
      Matrix<const float> b =
          outputs.read({&write, 1}, block, own.group * c_.result.channels + own.result, own.results);
      if (along_terms_) std::swap(a, b);
      pack_points(b, columns, block.count, panels);
      multiply_panels<float>(
          {.m = rows,
           .n = pad_to(columns, kVectorSize<float>),
           .k = block.count,
           .a = a,
           .b = {panels, kPanelWidth<float>, 1},
           .out = sums,
           .out_row_stride = stride_,
           .accumulate = true},
          block.count * kPanelWidth<float>);
    }
  }

  void store(int64_t index) const {
    const Cell own = cell(index);
    const Matrix<const float> held = {sums_.data() + index * cell_size_, stride_, 1};
    const Matrix<const float> sums = along_terms_ ? held : transposed(held);
    const int64_t stride = c_.result.weight_stride;
    float* const to =
        operands_.result + own.group * c_.group_weights + own.result * stride + own.source * c_.source.weight_stride;
    if (!c_.source.channels_last) return copy_filters(sums, own.results, own.sources * c_.most_taps, to, stride);
    for (int64_t tap = 0; tap < c_.most_taps; ++tap)
      copy_filters(corner(sums, 0, tap * own.sources), own.results, own.sources, to + tap * c_.source.channels, stride);
  }

  const Correlation& c_;
  const ConvolutionOperands<float>& operands_;
  int64_t threads_ = threads_for_convolution(c_);
  int64_t layer_ = channels_in_layer(c_, kCellTerms);
  int64_t terms_ = layer_ * c_.most_taps;
  int64_t results_ = std::min(c_.result.channels, even_block(c_.result.channels, kCellResults, kPanelWidth<float>));
  int64_t layers_ = count_steps(c_.source.channels, layer_);
  int64_t strips_ = count_steps(c_.result.channels, results_);
  int64_t cells_ = c_.groups * strips_ * layers_;
  bool along_terms_ = prefers_vectors_along_terms();
  int64_t stride_ = pad_to(along_terms_ ? terms_ : results_, kVectorSize<float>);
  int64_t cell_size_ = (along_terms_ ? results_ : terms_) * stride_;
  PointBlocks blocks_{c_, most_points(), kVectorSize<float>, kPanelWidth<float>};
  int64_t parts_ = count_parts();
  Scratch<float> sums_{parts_ * cells_ * cell_size_};
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
