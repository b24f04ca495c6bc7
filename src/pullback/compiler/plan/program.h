// The steps of a plan in the form in which they run.
#pragma once

#include "pullback/compiler/codegen/compiled_loop.h"
#include "pullback/compiler/graph/frame.h"
#include "pullback/compiler/passes/steps.h"

namespace pullback::capture {

/// A run's tensors push all else out of the cache, so a small step costs mostly the misses on its own description. A
/// program therefore keeps that in a few flat lists which are read in order, and looks at the graph only to call an
/// eager kernel.
class Program {
 public:
  Program() = default;
  /// If `any_sizes`, the machine code of the loops will also serve other sizes.
  Program(const graph::Graph& graph, const graph::Steps& steps, bool any_sizes);

  const std::vector<codegen::CompiledLoop>& loops() const { return loops_; }

  /// `lines` are the trace's source lines, for error messages.
  void run(const graph::Graph& graph, graph::Frame& frame, std::span<const std::string> lines) const;

 private:
  /// The first element that a loop or a product uses of a memory, or else one of the run's scalars.
  struct Array {
    int32_t source;  ///< The memory, or the scalar's place.
    DType dtype;
    bool is_scalar;
    int64_t offset;
  };

  /// Its arrays are the result, the two operands, and then the bias and the sum, if it has those.
  struct Product {
    int64_t m;
    int64_t n;
    int64_t k;
    std::array<int64_t, 4> strides;
    DType b_dtype;
    bool has_bias;
    bool accumulates;
    int32_t convolution;  ///< Its place in `convolutions_`, or `kNone`.
  };

  /// A step takes the next entries of each list.
  struct Instruction {
    graph::NodeId node;
    graph::Step::Phase phase;
    bool has_product;
    bool has_loop;
    uint32_t allocations;
    uint32_t arrays;
    uint32_t releases;
  };

  class Addresses;

  void add_product(const graph::Graph& graph, const graph::MatrixProduct& product);
  void add_array(const graph::Graph& graph, graph::ValueId value, int64_t offset);
  template <class T>
  void run_product(const Product& product, std::span<std::byte* const> arrays,
                   const codegen::CompiledLoop* epilogue) const;

  std::vector<Instruction> instructions_;
  std::vector<graph::Allocation> allocations_;
  std::vector<Array> arrays_;
  std::vector<Product> products_;
  std::vector<kernels::Convolution> convolutions_;
  std::vector<codegen::CompiledLoop> loops_;
  std::vector<graph::ValueId> releases_;
};

}  // namespace pullback::capture
