// A trace after every pass, ready to run.
//
// `plan/` lies between capture and the passes. A `Trace` is the recorded calls as a flat list of numbers, so one
// comparison tells whether it has been seen before. `PlanCache` finds the `Plan` of a trace, or makes one by running
// the passes and the code generator. Its `Program` runs it, and `explainer.h` describes plans for `explain`.
#pragma once

#include "pullback/compiler/passes/partition.h"
#include "pullback/compiler/plan/program.h"

namespace pullback::capture {

using detail::Storage;

enum class Effort : uint8_t {
  interpret,  ///< No pass runs, and each node calls its own kernel.
  these_sizes,
  any_sizes,  ///< The machine code will also serve other sizes.
};

/// The name of a pass, and the text of the graph as that pass left it.
using PassListing = std::pair<std::string, std::string>;

/// A compiled trace. A plan is immutable, so threads may share it.
class Plan {
 public:
  /// If `listed`, it keeps the text of the graph after each pass. `exact_products` is needed where a product that is
  /// computed again must have the same bits.
  Plan(graph::Graph traced, graph::Cut cut, Effort effort, bool exact_products, bool listed);

  /// The graph as it was recorded, to which the cut refers.
  const graph::Graph& traced() const { return traced_; }
  const graph::Cut& cut() const { return cut_; }
  /// The graph that runs. Its first values are those of the traced one.
  const graph::Graph& graph() const { return graph_; }
  const std::vector<graph::NodeId>& producers() const { return producers_; }
  /// For each traced value, how many saved views and recomputed nodes read it.
  const std::vector<int32_t>& backward_readers() const { return backward_readers_; }
  /// Whether a recomputed node reads this traced value.
  bool is_source(graph::ValueId value) const { return is_source_[value]; }
  /// The places, among a run's scalars, of those that recomputed nodes read.
  const std::vector<int32_t>& recomputed_scalars() const { return recomputed_scalars_; }

  const std::vector<PassListing>& listings() const { return listings_; }
  /// One for each step that runs generated code.
  const std::vector<codegen::CompiledLoop>& compiled_loops() const { return program_.loops(); }

  /// Runs the steps on the inputs, which it takes. The frame that it returns holds the values that escape and those
  /// that the cut keeps. `lines` are the trace's source lines, for error messages.
  graph::Frame run(std::span<graph::Memory> inputs, std::span<const Scalar> scalars,
                   std::span<const std::string> lines) const;

 private:
  graph::Steps optimize(Effort effort, bool exact_products, bool listed);

  graph::Graph traced_;
  graph::Cut cut_;
  graph::Graph graph_;
  Program program_;
  std::vector<graph::ValueId> input_values_;
  std::vector<graph::NodeId> producers_;
  std::vector<int32_t> backward_readers_;
  std::vector<bool> is_source_;
  std::vector<int32_t> recomputed_scalars_;
  std::vector<PassListing> listings_;
  bool is_long_ = false;
};

}  // namespace pullback::capture
