// Convolutions through oneDNN's primitives, in versions 2.6 and 3.
#include "pullback/kernels/convolution/onednn.h"

#include <algorithm>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "pullback/base/scratch.h"
#include "pullback/base/thread_team.h"

namespace pullback::kernels {
namespace {

using Dims = dnnl::memory::dims;
using Format = dnnl::memory::format_tag;
using MemoryLayout = dnnl::memory::desc;

constexpr size_t kMostCachedConvolutions = 1024;

/// A `Convolution` in oneDNN's terms.
struct ConvolutionTerms {
  explicit ConvolutionTerms(const Convolution& p)
      : input{p.batch, p.groups * p.inputs}, output{p.batch, p.groups * p.outputs}, weight{p.outputs, p.inputs} {
    if (p.groups > 1) weight.insert(weight.begin(), p.groups);
    for (const ConvolutionAxis& axis : std::span(p.axes).last(p.rank)) {
      input.push_back(axis.input);
      output.push_back(axis.output);
      weight.push_back(axis.taps);
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.padding);
      const int64_t reach = (axis.output - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 - axis.padding;
      after.push_back(std::max<int64_t>(reach - axis.input, 0));
      const bool fits_int = std::in_range<int>(std::max({axis.stride, axis.dilation, axis.padding, reach}));
      expressible = expressible && fits_int && axis.input - reach < axis.stride;
    }
  }

  Dims input, output, weight, strides, gaps, before, after;
  bool expressible = true;  ///< oneDNN counts in `int`, and wants an output for every window that fits.
};

MemoryLayout open_layout(const Dims& sizes) { return {sizes, dnnl::memory::data_type::f32, Format::any}; }

/// The layout of an operand as the caller holds it.
MemoryLayout held_layout(const Dims& sizes, const Convolution& p) {
  const int64_t channel = std::ssize(sizes) - p.rank - 1;
  Dims strides(sizes.size(), 1);
  int64_t stride = p.channels_last ? sizes[channel] : 1;
  for (int64_t axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    if (p.channels_last && axis == channel) continue;
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  return {sizes, dnnl::memory::data_type::f32, strides};
}

/// oneDNN's best implementation of `Primitive`, or an empty one. `hint` is the forward choice, for a backward pass.
template <class Primitive, class... Terms, class... Hint>
typename Primitive::primitive_desc choose_convolution(
    const dnnl::engine& engine, const std::tuple<Terms...>& terms, const Hint&... hint) {
  constexpr bool kAllowEmpty = true;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto choose = [&](const auto&... term) -> typename Primitive::primitive_desc {
#if DNNL_VERSION_MAJOR >= 3
    return {engine, term..., hint..., attributes, kAllowEmpty};
#else
    return {typename Primitive::desc(term...), attributes, engine, hint..., kAllowEmpty};
#endif
  };
  return std::apply(choose, terms);
}

/// An operand in the layout that the primitive chose, which is the caller's memory unless the two layouts differ.
class ReorderedOperand {
 public:
  ReorderedOperand(const MemoryLayout& held, const MemoryLayout& chosen, bool is_result, const dnnl::engine& engine)
      : held_(held, engine, DNNL_MEMORY_NONE), chosen_(chosen, engine, DNNL_MEMORY_NONE), bytes_(chosen.get_size()) {
    if (held != chosen) reorder_ = is_result ? dnnl::reorder(chosen_, held_) : dnnl::reorder(held_, chosen_);
  }

  const dnnl::memory& memory() const { return chosen_; }

  /// The operand is usable for as long as `space` lives.
  void bind(const float* data, std::optional<Scratch<std::byte>>& space) const {
    void* address = const_cast<float*>(data);
    held_.set_data_handle(address);
    chosen_.set_data_handle(reorder_ ? space.emplace(bytes_).data() : address);
  }
  void read(const dnnl::stream& stream) {
    if (reorder_) reorder_.execute(stream, held_, chosen_);
  }
  void write(const dnnl::stream& stream) {
    if (reorder_) reorder_.execute(stream, chosen_, held_);
  }

 private:
  dnnl::memory held_;
  dnnl::memory chosen_;
  size_t bytes_;
  dnnl::reorder reorder_;
};

/// A primitive with its arguments, for all convolutions that differ only in their addresses. It owns no buffers.
class PreparedConvolution {
 public:
  PreparedConvolution(const Convolution& p, ConvolutionTarget target, bool has_bias, const dnnl::engine& engine) {
    const ConvolutionTerms t(p);
    if (!t.expressible) return;
    const MemoryLayout input = held_layout(t.input, p), output = held_layout(t.output, p);
    const MemoryLayout weight = held_layout(t.weight, p);
    const MemoryLayout bias =
        has_bias ? MemoryLayout({t.output[1]}, dnnl::memory::data_type::f32, Format::a) : MemoryLayout();

    // The fast kernels take channels-last activations as they are. Anything else is worth reordering into blocks.
    const MemoryLayout x = p.channels_last ? input : open_layout(t.input);
    const MemoryLayout y = p.channels_last ? output : open_layout(t.output);
    const MemoryLayout w = open_layout(t.weight);
    const auto window = std::tie(t.strides, t.gaps, t.before, t.after);
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;
    const auto forward = choose_convolution<dnnl::convolution_forward>(
        engine, std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training, kDirect, x, w, bias, y), window));
    if (!forward) return;

    const auto backward_terms = std::tuple_cat(std::tuple(kDirect, x, w, y), window);
    if (target == ConvolutionTarget::output) {
      adopt(forward, {{{DNNL_ARG_DST, output}, {DNNL_ARG_SRC, input}, {DNNL_ARG_WEIGHTS, weight}}}, engine);
    } else if (target == ConvolutionTarget::input) {
      adopt(choose_convolution<dnnl::convolution_backward_data>(engine, backward_terms, forward),
            {{{DNNL_ARG_DIFF_SRC, input}, {DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_WEIGHTS, weight}}}, engine);
    } else {
      adopt(choose_convolution<dnnl::convolution_backward_weights>(engine, backward_terms, forward),
            {{{DNNL_ARG_DIFF_WEIGHTS, weight}, {DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_SRC, input}}}, engine);
    }
    if (has_bias) arguments_.emplace(DNNL_ARG_BIAS, dnnl::memory(bias, engine, DNNL_MEMORY_NONE));
  }

  bool is_fast() const { return static_cast<bool>(primitive_); }

  /// The result comes first.
  void run(const std::array<const float*, 3>& data, const float* bias, dnnl::stream& stream) {
    std::array<std::optional<Scratch<std::byte>>, 3> spaces;
    for (size_t i = 0; i < data.size(); ++i) operands_[i].bind(data[i], spaces[i]);
    const dnnl::memory& scratchpad = arguments_.at(DNNL_ARG_SCRATCHPAD);
    const Scratch<std::byte> scratch(static_cast<int64_t>(scratchpad.get_desc().get_size()));
    scratchpad.set_data_handle(scratch.data());
    if (bias != nullptr) arguments_.at(DNNL_ARG_BIAS).set_data_handle(const_cast<float*>(bias));

    operands_[1].read(stream);
    operands_[2].read(stream);
    primitive_.execute(stream, arguments_);
    operands_[0].write(stream);
    stream.wait();
  }

 private:
  void adopt(const dnnl::primitive_desc& choice, const std::array<std::pair<int, MemoryLayout>, 3>& held,
             const dnnl::engine& engine) {
    if (!choice || std::string_view(choice.impl_info_str()).starts_with("ref")) return;
    for (const auto& [argument, layout] : held) {
      const MemoryLayout chosen = choice.query_md(dnnl::query::exec_arg_md, argument);
      const bool is_result = operands_.empty();
      arguments_.emplace(argument, operands_.emplace_back(layout, chosen, is_result, engine).memory());
    }
    arguments_.emplace(DNNL_ARG_SCRATCHPAD, dnnl::memory(choice.scratchpad_desc(), engine, DNNL_MEMORY_NONE));
    primitive_ = dnnl::primitive(choice);
  }

  dnnl::primitive primitive_;
  std::vector<ReorderedOperand> operands_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

/// One for each thread, because running a convolution rebinds its arguments.
struct ConvolutionCache {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::map<std::tuple<Convolution, ConvolutionTarget, bool, int>, PreparedConvolution> convolutions;
};

}  // namespace

bool onednn_convolve(const Convolution& problem, ConvolutionTarget target, float* result, const float* first,
                     const float* second, const float* bias) {
  const LentThreads threads;
  thread_local ConvolutionCache cache;
  if (cache.convolutions.size() > kMostCachedConvolutions) cache.convolutions.clear();
  const bool has_bias = bias != nullptr;
  PreparedConvolution& convolution =
      cache.convolutions
          .try_emplace({problem, target, has_bias, threads.count()}, problem, target, has_bias, cache.engine)
          .first->second;
  if (!convolution.is_fast()) return false;
  convolution.run({result, first, second}, bias, cache.stream);
  return true;
}

}  // namespace pullback::kernels
