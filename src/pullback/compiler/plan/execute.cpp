// Runs the steps of a plan.
#include <cstring>

#include "pullback/compiler/plan/plan.h"
#include "pullback/core/host.h"
#include "pullback/core/op/kernel_support.h"

namespace pullback::capture {
namespace {

using graph::Frame;
using graph::Graph;

void provide_memory(Frame& frame, const graph::Allocation& allocation) {
  const auto bytes = static_cast<size_t>(allocation.bytes);
  if (allocation.donor != graph::kNone) {
    const auto& [storage, offset] = frame.memory(allocation.donor);
    if (storage->use_count() == 1 && !storage->is_borrowed() && storage->bytes() == bytes && offset == 0) {
      frame.memory(allocation.memory).storage = storage;
      return;
    }
  }
  frame.memory(allocation.memory).storage = make_ref<Storage>(bytes);
}

std::byte* origin_of(Frame& frame, graph::ValueId value, DType dtype) {
  const graph::Memory& memory = frame.memory(value);
  return memory.storage->data() + memory.offset * item_size(dtype);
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

/// The address of each array of a compiled loop. The values of scalars are stored in this object.
class Origins {
 public:
  Origins(const Graph& graph, Frame& frame, const codegen::CompiledLoop& loop) : scalars_(loop.bindings().size()) {
    for (const codegen::Binding& binding : loop.bindings()) {
      const graph::Value& value = graph.values[binding.access.value];
      if (value.kind != graph::Value::Kind::scalar) {
        addresses_.push_back(origin_of(frame, binding.access.value, value.dtype));
        continue;
      }
      addresses_.push_back(reinterpret_cast<std::byte*>(&scalars_[addresses_.size()]));
      store_scalar(frame.scalar(binding.access.value), value.dtype, addresses_.back());
    }
  }

  operator std::span<std::byte* const>() const { return {addresses_.data(), addresses_.size()}; }

 private:
  SmallVector<int64_t, 24> scalars_;
  SmallVector<std::byte*, 24> addresses_;
};

template <class T>
kernels::Product<T> bind_product(Frame& frame, const graph::MatrixProduct& product) {
  const auto floats = [&](graph::ValueId value) { return reinterpret_cast<T*>(origin_of(frame, value, dtype_of<T>)); };
  const auto matrix = [&](const graph::Access& access) {
    return kernels::Matrix<const T>{floats(access.value) + access.offset, access.strides[0], access.strides[1]};
  };
  return {product.m,         product.n,
          product.k,         matrix(product.a),
          matrix(product.b), floats(product.result),
          product.n,         product.bias ? matrix(*product.bias).data : nullptr};
}

void run_product(const Graph& graph, Frame& frame, const graph::MatrixProduct& product,
                 const std::optional<codegen::CompiledLoop>& epilogue) {
  detail::visit_float_or_double(graph.values[product.result].dtype, [&]<class T>(T) {
    if (!epilogue) return kernels::gemm(bind_product<T>(frame, product));
    const Origins origins(graph, frame, *epilogue);
    kernels::gemm_then(bind_product<T>(frame, product), [&](const kernels::ResultBlock& block) {
      epilogue->run_block(origins, block);
    });
  });
}

/// A deferred op throws long after its call has returned, so this adds the op's name and source line to the error.
void run_checked(Frame& frame, const graph::Node& node, const std::string& line) {
  try {
    frame.run(node);
  } catch (Error& error) {
    // Assigning to the base changes the message, and keeps the type that eager code would throw.
    error = Error(fmt::format(
        "{} (from {} in compiled code{}{})", error.what(), node.op->public_name(), line.empty() ? "" : ", at ", line));
    throw;
  }
}

}  // namespace

void Plan::run_steps(Frame& frame, std::span<const std::string> lines) const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    const graph::Step& step = steps_[i];
    const std::optional<codegen::CompiledLoop>& loop = loops_[i];
    for (const graph::Allocation& allocation : step.allocations) provide_memory(frame, allocation);
    if (step.product) {
      run_product(graph_, frame, *step.product, loop);
    } else if (loop) {
      loop->run(Origins(graph_, frame, *loop));
    } else if (const graph::Node& node = graph_.nodes[step.node]; node.can_fail()) {
      run_checked(frame, node, lines[node.line]);
    } else {
      frame.run(node);
    }
    for (const graph::ValueId memory : step.releases) frame.memory(memory).storage = nullptr;
  }
}

void Plan::run(Frame& frame, std::span<const std::string> lines) const {
  if (is_long_) {
    detail::host.run_unlocked([&] { run_steps(frame, lines); });
  } else {
    run_steps(frame, lines);
  }
}

}  // namespace pullback::capture
