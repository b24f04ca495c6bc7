#include "pullback/compiler/plan/program.h"

#include <cstring>

#include "pullback/core/op/kernel_support.h"

namespace pullback::capture {
namespace {

using graph::Frame;
using graph::Graph;
using graph::Storage;

void provide_memory(Frame& frame, const graph::Allocation& allocation) {
  const auto bytes = static_cast<size_t>(allocation.bytes);
  if (allocation.donor != graph::kNone) {
    const auto& [storage, offset] = frame.slot(allocation.donor);
    if (storage->use_count() == 1 && !storage->is_borrowed() && storage->bytes() == bytes && offset == 0) {
      frame.slot(allocation.memory).storage = storage;
      return;
    }
  }
  frame.slot(allocation.memory).storage = make_ref<Storage>(bytes);
}

/// Narrow integers wrap, and halves are rounded from float32, as in the eager kernels.
void store_scalar(const Scalar& scalar, DType dtype, std::byte* address) {
  visit_dtype(dtype, [&]<class T>(T) {
    constexpr bool kIsHalf = is_half(dtype_of<T>), kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;
    using Wide = std::conditional_t<kIsHalf, float, std::conditional_t<kIsInteger, int64_t, T>>;
    const auto element = static_cast<T>(scalar.to<Wide>());
    std::memcpy(address, &element, sizeof(T));
  });
}

/// A deferred op throws long after its call has returned, so this adds the op's name and source line to the error.
void run_checked(const graph::Node& node, std::span<const std::string> lines, FunctionRef<void()> run) {
  if (!node.can_fail()) return run();
  const std::string& line = lines[node.line];
  try {
    run();
  } catch (Error& error) {
    // Assigning to the base changes the message, and keeps the type that eager code would throw.
    error = Error(fmt::format(
        "{} (from {} in compiled code{}{})", error.what(), node.op->public_name(), line.empty() ? "" : ", at ", line));
    throw;
  }
}

/// The loop's last two axes are those of one image. If there are several images, they are its first axis.
template <class T>
void convolve_then(const kernels::Convolution& problem, kernels::ConvolutionOperands<T> operands,
                   const codegen::CompiledLoop& loop, std::span<std::byte* const> arrays) {
  const auto run = [&](const kernels::OutputBlock& block) {
    SmallVector<std::byte*, 32> image(arrays.begin(), arrays.end());
    for (size_t i = 0; i < image.size() && block.image > 0; ++i)
      image[i] += block.image * loop.bindings()[i].access.strides[0] * item_size(loop.loop_body().arrays[i].dtype);
    loop.run_block(
        {image.data(), image.size()},
        problem.channels_last ? kernels::ResultBlock{block.position, block.positions, block.channel, block.channels}
                              : kernels::ResultBlock{block.channel, block.channels, block.position, block.positions});
  };
  const kernels::ConvolutionEpilogue epilogue = run;
  operands.epilogue = &epilogue;
  kernels::convolve(problem, kernels::ConvolutionTarget::output, operands);
}

}  // namespace

/// The addresses of a step's arrays. The values of scalars are stored in this object.
class Program::Addresses {
 public:
  Addresses(Frame& frame, std::span<const Array> arrays) {
    scalars_.reserve(arrays.size());
    for (const Array& array : arrays) {
      if (array.is_scalar) {
        addresses_.push_back(reinterpret_cast<std::byte*>(&scalars_.emplace_back()));
        store_scalar(frame.scalar(array.source), array.dtype, addresses_.back());
      } else {
        const graph::Memory& memory = frame.slot(array.source);
        addresses_.push_back(memory.storage->data() + (memory.offset + array.offset) * item_size(array.dtype));
      }
    }
  }

  operator std::span<std::byte* const>() const { return {addresses_.data(), addresses_.size()}; }

 private:
  SmallVector<int64_t, 32> scalars_;
  SmallVector<std::byte*, 32> addresses_;
};

Program::Program(const Graph& graph, const graph::Steps& steps, bool any_sizes) {
  for (const graph::Step& step : steps) {
    const size_t first_array = arrays_.size();
    if (step.product) add_product(graph, *step.product);
    if (step.is_generated()) {
      for (const codegen::Binding& binding :
           loops_.emplace_back(graph, *step.loop, any_sizes || step.product).bindings())
        add_array(graph, binding.access.value, binding.access.offset);
    }
    allocations_.insert(allocations_.end(), step.allocations.begin(), step.allocations.end());
    releases_.insert(releases_.end(), step.releases.begin(), step.releases.end());
    instructions_.push_back(
        {step.node, step.phase, step.product.has_value(), step.is_generated(),
         static_cast<uint32_t>(step.allocations.size()), static_cast<uint32_t>(arrays_.size() - first_array),
         static_cast<uint32_t>(step.releases.size())});
  }
}

void Program::add_array(const Graph& graph, graph::ValueId value, int64_t offset) {
  const graph::Value& own = graph.values[value];
  const bool is_scalar = own.kind == graph::Value::Kind::scalar;
  arrays_.push_back({is_scalar ? own.source : own.memory, own.dtype, is_scalar, offset});
}

void Program::add_product(const Graph& graph, const graph::MatrixProduct& product) {
  const auto add_whole = [&](graph::ValueId value) {
    add_array(graph, value, graph.memory_of(value).layout.offset.value());
  };
  const graph::Access &a = product.a, &b = product.b;
  add_whole(product.result);
  add_array(graph, a.value, a.offset);
  add_array(graph, b.value, b.offset);
  if (product.bias) add_array(graph, product.bias->value, product.bias->offset);
  if (product.sum != graph::kNone) add_whole(product.sum);
  products_.push_back(
      {product.m,
       product.n,
       product.k,
       {a.strides[0], a.strides[1], b.strides[0], b.strides[1]},
       graph.values[b.value].dtype,
       product.bias.has_value(),
       product.sum != graph::kNone,
       product.convolution ? static_cast<int32_t>(convolutions_.size()) : graph::kNone});
  if (product.convolution) convolutions_.push_back(*product.convolution);
}

template <class T>
void Program::run_product(const Product& product, std::span<std::byte* const> arrays,
                          const codegen::CompiledLoop* epilogue) const {
  size_t taken = 0;
  const auto take = [&] { return reinterpret_cast<T*>(arrays[taken++]); };
  const auto& [m, n, k, strides, b_dtype, has_bias, accumulates, convolution] = product;
  T* const out = take();
  const T* const a = take();
  const void* const b = take();
  const T* const bias = has_bias ? take() : nullptr;
  if (convolution != graph::kNone) {
    return convolve_then<T>(
        convolutions_[convolution], {out, a, static_cast<const T*>(b), bias}, *epilogue, arrays.subspan(taken));
  }
  if (const T* sum = accumulates ? take() : out; sum != out) std::copy_n(sum, m * n, out);
  const auto multiply = [&]<class B>(B) {
    const kernels::Matrix<const B> right{static_cast<const B*>(b), strides[2], strides[3]};
    const kernels::Product<T, B> bound{m, n, k, {a, strides[0], strides[1]}, right, out, n, bias, accumulates};
    if (epilogue == nullptr) return kernels::gemm(bound);
    kernels::gemm_then(
        bound, [&](const kernels::ResultBlock& block) { epilogue->run_block(arrays.subspan(taken), block); });
  };
  if constexpr (std::is_same_v<T, float>) {
    if (b_dtype == DType::bfloat16) return multiply(BFloat16{});
    if (b_dtype == DType::float16) return multiply(Float16{});
  }
  multiply(T{});
}

void Program::run(const Graph& graph, Frame& frame, std::span<const std::string> lines) const {
  const graph::Allocation* allocation = allocations_.data();
  const Array* array = arrays_.data();
  const Product* product = products_.data();
  const codegen::CompiledLoop* next_loop = loops_.data();
  const graph::ValueId* release = releases_.data();
  std::vector<std::function<void()>> waits;
  size_t waits_done = 0;
  for (const Instruction& step : instructions_) {
    for (uint32_t i = 0; i < step.allocations; ++i) provide_memory(frame, *allocation++);
    const codegen::CompiledLoop* loop = step.has_loop ? next_loop++ : nullptr;
    if (step.has_product) {
      const Addresses addresses(frame, {array, step.arrays});
      detail::visit_float_or_double(array->dtype, [&]<class T>(T) { run_product<T>(*product++, addresses, loop); });
    } else if (loop != nullptr) {
      loop->run(Addresses(frame, {array, step.arrays}));
    } else {
      const graph::Node& node = graph.nodes[step.node];
      run_checked(node, lines, [&] {
        switch (step.phase) {
          case graph::Step::Phase::whole: frame.run(node); break;
          case graph::Step::Phase::start: waits.push_back(frame.start(node)); break;
          case graph::Step::Phase::await: std::exchange(waits[waits_done++], nullptr)();
        }
      });
    }
    array += step.arrays;
    for (uint32_t i = 0; i < step.releases; ++i) frame.slot(*release++).storage = nullptr;
  }
}

}  // namespace pullback::capture
