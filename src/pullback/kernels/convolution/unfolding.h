// Convolutions of any dtype by their definition: each sample's windows are laid out as a matrix, and multiplied.
#pragma once

#include <algorithm>

#include "pullback/base/parallel.h"
#include "pullback/base/scratch.h"
#include "pullback/kernels/convolution/convolution.h"
#include "pullback/kernels/gemm/gemm.h"
#include "pullback/kernels/loops/loop_nest.h"

namespace pullback::kernels {

/// The windows of one sample and group as a matrix, with a row for each weight of a filter and a column for each
/// output.
template <class T>
class Unfolding {
 public:
  explicit Unfolding(const Convolution& problem) : p_(problem) {}

  /// Calls `body(sample, group)` for each in turn.
  template <class Body>
  void for_each_part(const Body& body) const {
    for (int64_t sample = 0; sample < p_.batch; ++sample) {
      for (int64_t group = 0; group < p_.groups; ++group) body(sample, group);
    }
  }

  /// output = weight windows + bias.
  void to_output(T* output, const T* input, const T* weight, const T* bias) const {
    for_each_part([&](int64_t sample, int64_t group) {
      unfold(part(input, p_.inputs, input_positions_, sample, group));
      const Matrix<T> out = part(output, p_.outputs, columns_, sample, group);
      const T* filters = weight + group * p_.outputs * rows_;
      const T* shifts = bias != nullptr ? bias + group * p_.outputs : nullptr;
      if (p_.channels_last) {
        gemm<T>({.m = columns_,
                 .n = p_.outputs,
                 .k = rows_,
                 .a = {windows_.data(), 1, columns_},
                 .b = {filters, 1, rows_},
                 .out = out.data,
                 .out_row_stride = out.column_stride,
                 .bias = shifts});
        return;
      }
      for (int64_t i = 0; shifts != nullptr && i < p_.outputs; ++i)
        std::fill_n(out.data + i * columns_, columns_, shifts[i]);
      gemm<T>({.m = p_.outputs,
               .n = columns_,
               .k = rows_,
               .a = {filters, rows_, 1},
               .b = {windows_.data(), columns_, 1},
               .out = out.data,
               .out_row_stride = columns_,
               .accumulate = shifts != nullptr});
    });
  }

  /// windows = weightᵀ output, folded back.
  void to_input(T* input, const T* output, const T* weight) const {
    std::fill_n(input, p_.batch * p_.groups * p_.inputs * input_positions_, T{0});
    for_each_part([&](int64_t sample, int64_t group) {
      gemm<T>({.m = rows_,
               .n = columns_,
               .k = p_.outputs,
               .a = {weight + group * p_.outputs * rows_, 1, rows_},
               .b = part(output, p_.outputs, columns_, sample, group),
               .out = windows_.data(),
               .out_row_stride = columns_});
      for_each_entry(part(input, p_.inputs, input_positions_, sample, group), [](const T& entry, T* element) {
        if (element == nullptr) return;
        if constexpr (std::is_integral_v<T>) {
          __builtin_add_overflow(*element, entry, element);  // It wraps, as the products do.
        } else {
          *element += entry;
        }
      });
    });
  }

  /// weight = the sum over the samples of output windowsᵀ.
  void to_weight(T* weight, const T* output, const T* input) const {
    for_each_part([&](int64_t sample, int64_t group) {
      unfold(part(input, p_.inputs, input_positions_, sample, group));
      gemm<T>({.m = p_.outputs,
               .n = rows_,
               .k = columns_,
               .a = part(output, p_.outputs, columns_, sample, group),
               .b = {windows_.data(), 1, columns_},
               .out = weight + group * p_.outputs * rows_,
               .out_row_stride = rows_,
               .accumulate = sample > 0});
    });
  }

 private:
  int64_t volume(int64_t ConvolutionAxis::* size) const {
    return p_.axes[0].*size * p_.axes[1].*size * p_.axes[2].*size;
  }

  /// One sample and group of the input or the output, as [channels, positions].
  template <class Element>
  Matrix<Element> part(Element* data, int64_t channels, int64_t positions, int64_t sample, int64_t group) const {
    Element* first = data + sample * p_.groups * channels * positions;
    if (p_.channels_last) return {first + group * channels, 1, p_.groups * channels};
    return {first + group * channels * positions, positions, 1};
  }

  void unfold(Matrix<const T> input) const {
    for_each_entry(input, [](T& entry, const T* element) { entry = element != nullptr ? *element : 0; });
  }

  /// Calls `visit(entry of the windows, its element of the input or null)`. A channel stays on one thread.
  template <class Element, class Visit>
  void for_each_entry(Matrix<Element> input, const Visit& visit) const {
    parallel_for(p_.inputs, grain_for(taps_ * columns_), [&](int64_t begin, int64_t end) {
      for (int64_t channel = begin; channel < end; ++channel) {
        for (int64_t tap = 0; tap < taps_; ++tap) {
          const int64_t row = p_.channels_last ? tap * p_.inputs + channel : channel * taps_ + tap;
          visit_row(windows_.data() + row * columns_, input.data + channel * input.row_stride, input.column_stride, tap,
                    visit);
        }
      }
    });
  }

  template <class Element, class Visit>
  void visit_row(T* entry, Element* channel, int64_t step, int64_t tap, const Visit& visit) const {
    const auto& [depth, height, width] = p_.axes;
    const auto position = [](const ConvolutionAxis& axis, int64_t output, int64_t k) {
      const int64_t at = output * axis.stride + k * axis.dilation - axis.padding;
      return at < axis.input ? at : -1;
    };
    const int64_t kx = tap % width.taps, ky = tap / width.taps % height.taps, kz = tap / width.taps / height.taps;
    for (int64_t line = 0; line < depth.output * height.output; ++line) {
      const int64_t z = position(depth, line / height.output, kz), y = position(height, line % height.output, ky);
      for (int64_t column = 0; column < width.output; ++column) {
        const int64_t x = position(width, column, kx);
        const bool inside = z >= 0 && y >= 0 && x >= 0;
        visit(*entry++, inside ? channel + ((z * height.input + y) * width.input + x) * step : nullptr);
      }
    }
  }

  const Convolution& p_;
  int64_t input_positions_ = volume(&ConvolutionAxis::input);
  int64_t taps_ = volume(&ConvolutionAxis::taps);
  int64_t rows_ = p_.inputs * taps_;
  int64_t columns_ = volume(&ConvolutionAxis::output);
  Scratch<T> windows_{rows_ * columns_};
};

}  // namespace pullback::kernels
